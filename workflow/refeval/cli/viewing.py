"""The commands that look at samples: their flags, and what they print."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from refeval.cli.results import AddCommand, add_filters, add_json, add_selection
from refeval.core.errors import one_line

if TYPE_CHECKING:
    from refeval.core.summaries import Case
    from refeval.store.samples import Match

_LINES_IN_A_TERMINAL = 40
_MOST_CLASSES = 4
_MOST_MODEL_COLUMNS = 3
_LONGEST_EXPRESSION = 60


def _add_runs(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="only their runs count; by default all")
    add_filters(parser)
    return parser


def _add_samples(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--right", action="append", metavar="MODEL", help="right for it; may be repeated")
    parser.add_argument("--wrong", action="append", metavar="MODEL", help="wrong for it; may be repeated")
    parser.add_argument("--all-wrong", action="store_true", help="wrong for every model, baselines aside")
    parser.add_argument("--model", help="whose answers are shown, filtered and sorted")
    parser.add_argument("--outcome", help="such as hit or 'loose box'; mistakes is all that are wrong")
    parser.add_argument("--min-iou", type=float, metavar="X", help="only answers with at least this IoU")
    parser.add_argument("--max-iou", type=float, metavar="X", help="only answers with at most this IoU")
    parser.add_argument("--search", metavar="TEXT", help="any text in the expression, answer or reasoning")
    parser.add_argument("--group", help="only this group's samples")
    add_selection(parser)
    parser.add_argument("--image", metavar="NAME", help="an image's name, or a part of it")
    parser.add_argument("--id", help="only the samples with these ids: 4,7")
    parser.add_argument("--sort", metavar="ORDER", help="iou for the lowest first, or iou-desc")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N")
    parser.add_argument("--export", metavar="FILE", help="as a custom benchmark, COCO JSON, or an .html page")
    parser.add_argument(
        "--export-format", choices=("custom", "coco"), help="by default coco only for a name like x.coco.json"
    )
    add_json(parser, "an object for each sample")


def add_commands(command: AddCommand) -> None:
    _add_samples(_add_runs(command("samples", "list or export the kept runs' samples", samples)))
    viewing = _add_runs(command("view", "browse the kept runs' scores and samples", view))
    viewing.add_argument("--port", type=int, metavar="N", help="0 picks a free one; by default 8765")
    viewing.add_argument("--no-browser", dest="browser", action="store_false", help="only print the URL")
    reporting = _add_runs(command("report", "write the kept runs' report as one offline file", report))
    reporting.add_argument("--output", metavar="FILE", help="by default report.html")


def _by_class(case: "Case") -> str:
    """Such as " (cat 2 matched, 1 false; dog 1 missed)"."""
    from refeval.metrics.detection import boxes_by_class

    parts = []
    for label, kinds in boxes_by_class(case.sample, case.prediction).items():
        if counts := [f"{len(boxes)} {kind}" for kind, boxes in kinds.items() if boxes]:
            parts.append(f"{label or 'no label'} {', '.join(counts)}")
    if len(parts) > _MOST_CLASSES:
        parts[_MOST_CLASSES:] = [f"{len(parts) - _MOST_CLASSES} more"]
    return f" ({'; '.join(parts)})" if parts else ""


def _line(match: "Match", cases: dict[str, "Case"]) -> dict[str, str]:
    from refeval.store.samples import wording

    (split, position, rows), words = match, wording(match.sample)
    line = {
        "split": split.name,
        "id": match.sample.id,
        "image": match.sample.image,
        "expression": words
        if len(words) <= _LONGEST_EXPRESSION
        else words[: _LONGEST_EXPRESSION - 3] + "...",
    }
    if len(rows) > _MOST_MODEL_COLUMNS:
        hits, mistakes = (flags[:, position].sum() for flags in (split.hits, split.mistakes))
        return line | {"right for": f"{hits} of {hits + mistakes}" if hits + mistakes else ""}
    for row in rows:
        iou = split.ious[row, position]
        outcome = split.outcome_names[split.outcomes[row, position]]
        line[f"{split.models[row]}:"] = outcome + (f", IoU {iou:.3f}" if iou >= 0 else "")
        if match.sample.classes and (case := cases.get(split.models[row])):
            line[f"{split.models[row]}:"] += _by_class(case)
    return line


def _print_table(matches: Sequence["Match"]) -> None:
    from refeval.reports.score_tables import plain_table
    from refeval.store.samples import with_cases

    needs_cases = any(match.sample.classes for match in matches)
    lines = [_line(*pair) for pair in with_cases(matches)] if needs_cases else [_line(m, {}) for m in matches]
    header = list(dict.fromkeys(name for line in lines for name in line))
    rows = ([line.get(name, "") for name in header] for line in lines)
    print(plain_table([one_line(name).removesuffix(":") for name in header], rows))


def _print_json(matches: Sequence["Match"]) -> None:
    """One by one, since all answers of all models need not fit in memory."""
    import json

    from refeval.api.viewing import sample_records

    print("[", end="")
    for number, record in enumerate(sample_records(matches)):
        if number:
            print(",")
        print(json.dumps(record), end="")
    print("]")


def samples(as_json: bool = False, **options: Any) -> int:
    from refeval.api.viewing import select_samples

    total, matches = select_samples(**options)
    noun = "sample" if total == 1 else "samples"
    if as_json:
        _print_json(matches)
    elif "export" in options:
        print(f"Wrote {len(matches):,} of {total:,} {noun} to {options['export']}.")
    else:
        if sys.stdout.isatty() and "limit" not in options:
            matches = matches[:_LINES_IN_A_TERMINAL]
        if matches:
            _print_table(matches)
        part = f"{len(matches):,} of {total:,} {noun}; --limit shows more."
        print(part if len(matches) < total else f"{total:,} {noun}.")
    return 0


def view(models: Sequence[str] = (), **options: Any) -> int:
    from refeval.api import viewing

    with viewing.view(*models, **options) as viewer:
        port = urlsplit(viewer.url).port
        print(viewer.url, flush=True)
        print(f"Ctrl-C stops it. From another machine: ssh -L {port}:127.0.0.1:{port} HOST", file=sys.stderr)
        viewer.wait()
    return 0


def report(models: Sequence[str] = (), **options: Any) -> int:
    from refeval.api import viewing

    print(f"Wrote {viewing.report(*models, **options)}.")
    return 0
