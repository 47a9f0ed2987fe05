"""What `refeval compare` prints."""

from collections.abc import Sequence

from refeval.core.errors import one_line
from refeval.metrics.statistics import format_p
from refeval.reporting.comparison import Difference
from refeval.reporting.formatting import format_score
from refeval.reporting.table_formats import paragraph
from refeval.reporting.tables import plain_table

_HEADER = ("split", "metric", "A", "B", "A - B", "95% interval", "p", "verdict", "only A", "only B", "n")
_LEGEND = (
    "In percent, on the samples that both answered. p is from a paired test over images, each row by itself. "
    "only A: right for A and wrong for B; for captions or another metric than the headline, higher for A."
)


_WIDE_INTERVAL = (
    "An interval can hold 0 where p is small. With few images it allows for an unseen one that goes wholly "
    "the other way. Trust p for which is higher, and the interval for how little the size is known."
)


def _is_different_but_holds_zero(row: Difference) -> bool:
    return row.verdict == "different" and (row.ci_low or 0) < 0 < (row.ci_high or 0)


def _signed(value: float, unit: str) -> str:
    text = format_score(abs(value), unit)
    if not text.strip("0."):
        return text
    return f"-{text}" if value < 0 else f"+{text}"


def _cells(row: Difference, place: str) -> list[str]:
    scores = ["-" if value is None else format_score(value, row.unit) for value in (row.a, row.b)]
    if row.difference is None or row.p is None:
        return [place, row.metric, *scores, "", "", "", row.verdict, "", "", ""]
    ends = [_signed(end, row.unit) for end in (row.ci_low, row.ci_high) if end is not None]
    verdict: str = row.verdict
    if verdict == "different":
        verdict = "B is higher" if row.difference < 0 else "A is higher"
    test = (
        _signed(row.difference, row.unit),
        f"[{', '.join(ends)}]" if ends else "",
        format_p(row.p),
        verdict,
    )
    counts = (f"{row.only_a:,}", f"{row.only_b:,}", f"{row.n:,}, partial" if row.partial else f"{row.n:,}")
    return [place, row.metric, *scores, *test, *counts]


def comparison_text(a: str, b: str, rows: Sequence[Difference]) -> str:
    places = [f"{row.benchmark} {row.split}" for row in rows]
    if len({row.task for row in rows}) > 1:
        places = [f"{row.benchmark} {row.split} {row.task}" for row in rows]
    moved = [
        f"  {one_line(place)}: "
        + ", ".join(f"{one_line(g.group)} {_signed(g.a - g.b, row.unit)} (n {g.n:,})" for g in row.groups)
        for place, row in zip(places, rows, strict=True)
        if row.groups
    ]
    noted: dict[str, list[str]] = {}
    for place, row in zip(places, rows, strict=True):
        for note in row.notes:
            noted.setdefault(note, []).append(place)
    legend = [_LEGEND]
    if any(map(_is_different_but_holds_zero, rows)):
        legend.append(_WIDE_INTERVAL)
    blocks = (
        f"A: {one_line(a)}\nB: {one_line(b)}",
        plain_table(_HEADER, map(_cells, rows, places)),
        "\n".join(["Groups that moved most (A - B, not tested):", *moved]) if moved else "",
        "\n".join(paragraph([f"{', '.join(where)}: {note}."]) for note, where in noted.items()),
        paragraph(legend),
    )
    return "\n\n".join(filter(None, blocks))
