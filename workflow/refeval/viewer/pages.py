"""The server's answers to the front end: a page of cards, and one sample in full."""

from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from refeval.core.records import Prediction
from refeval.store.samples import Match, Selection, SplitIndex, positions_by_run
from refeval.viewer.custom_export import reuse_notes
from refeval.viewer.documents import (
    LARGE_MASK,
    SMALL_MASK,
    Document,
    answer_in_full,
    answer_summary,
    sample_document,
)
from refeval.viewer.images import stored_size

_ANSWERS_ON_A_CARD = 3
_CARD_SIDE = 640


def _address(route: str, split: SplitIndex, position: int, **more: object) -> str:
    """Relative, so that the viewer also works behind a notebook server's proxy."""
    return f"{route}?{urlencode({'in': split.name, 'sample': split.samples[position].id, **more})}"


def _with_image(
    split: SplitIndex, position: int, answers: Sequence[Document], longest_mask: int, **options: int
) -> Document:
    size = stored_size(split.samples[position], split.project)
    document = sample_document(split, position, answers, size, longest_mask)
    return document | {"imageUrl": size and _address("image", split, position, **options)}


def card_page(selection: Selection, start: int, count: int) -> Document:
    matches = [m._replace(rows=m.rows[:_ANSWERS_ON_A_CARD]) for m in selection.matches(start, start + count)]
    answers: dict[tuple[SplitIndex, int, int], Document] = {}
    for (split, row), wanted in positions_by_run(matches).items():
        positions = [position for position in wanted if split.outcomes[row, position]]
        stored = split.runs[row].columns("prediction")["prediction"]
        for position, own_row in zip(positions, split.rows_in_run(row, positions), strict=True):
            prediction = msgspec.json.decode(stored[own_row].as_py(), type=Prediction)
            answers[split, row, position] = answer_summary(split, row, position, prediction, SMALL_MASK)

    def card(split: SplitIndex, position: int, rows: list[int]) -> Document:
        shown = [answers[split, row, position] for row in rows if (split, row, position) in answers]
        document = _with_image(split, position, shown, SMALL_MASK, side=_CARD_SIDE)
        return document | {"shown": [answer["model"] for answer in shown]}

    return {
        "total": len(selection),
        "held": len(selection),
        "samples": [card(*match) for match in matches],
        "exportNotes": list(reuse_notes(selection.splits)),
    }


def _key(matches: Sequence[Match]) -> Document | None:
    return {"in": matches[0].split.name, "sample": matches[0].sample.id} if matches else None


def sample_page(selection: Selection, split: SplitIndex, position: int) -> Document:
    """With every model's answer, and its neighbours in the selection."""
    answers = []
    for row, model in enumerate(split.models):
        for case in split.cases(row, [position]).values():
            answer = answer_in_full(split, row, position, case, LARGE_MASK)
            answers.append(answer | {"sentUrl": case.request and _address("sent", split, position, by=model)})
    document = _with_image(split, position, answers, LARGE_MASK)
    if (rank := selection.rank_of(split, position)) is None:
        return {"sample": document | {"shown": split.models[:_ANSWERS_ON_A_CARD]}}
    rows = selection.matches(rank, rank + 1)[0].rows[:_ANSWERS_ON_A_CARD]
    return {
        "sample": document | {"shown": [split.models[row] for row in rows]},
        "rank": rank,
        "held": len(selection),
        "previous": _key(selection.matches(max(rank - 1, 0), rank)),
        "next": _key(selection.matches(rank + 1, rank + 2)),
    }
