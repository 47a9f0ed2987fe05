"""Kept runs made in process, from answers that a test gives."""

from refeval.benchmarks.prepare import prepare_split
from refeval.core.digests import digest_of
from refeval.core.records import Answer, Round
from refeval.families import DEFAULT_FAMILY, family_over
from refeval.scoring.predictions import parse_rounds
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import score_run
from refeval.store.keeping import keep
from refeval.store.runs import KeptModel, KeptRun
from support.scoring import split_of
from support.sources import write

EIGHT_SPLITS = [
    *((name, split) for name in ("refcoco", "refcoco+") for split in ("val", "testA", "testB")),
    *(("refcocog", split) for split in ("val", "test")),
]


def right_when(is_right):
    """Answers in pixels, right for the positions that `is_right` takes."""

    def answer(position, sample):
        x1, y1, x2, y2 = sample.boxes[0] if is_right(position) else (0, 0, 1, 1)
        return Answer(text=str([x1, y1, x2 + 1, y2]))  # the very truth would get a warning

    return answer


def keep_run(name, split, *draws, family="generic-pixel", requests=None, **entry):
    """In the working folder. Each draw gives an Answer, or None, from a sample's position and the sample."""
    model = ScoredModel(name=name, family=family_over(DEFAULT_FAMILY, family), writes_text=True)
    prepared = prepare_split(split)
    samples, strategy = (
        prepared.samples,
        model.strategy_for(split, multi_target=prepared.summary.multi_target),
    )
    asked = list(requests(prepared)) if requests else [None] * len(samples)
    rounds = [[Round(asked[n], draw(n, s) or None)] for draw in draws for n, s in enumerate(samples)]
    scored = score_run(model, split, prepared.summary, samples, parse_rounds(strategy, samples, rounds))
    kept = KeptModel(
        id=digest_of([family, split.protocol, entry], 12),
        entry={"name": name, **entry},
        method=f"{name} was run",
    )
    return KeptRun.open(keep(kept, model, split.settings(), scored.result, samples, scored.cases()))


def eight_splits(folder, images):
    """Those of RefCOCO, RefCOCO+ and RefCOCOg, with a sample an image. There are no image files."""
    for place, (name, split) in enumerate(EIGHT_SPLITS):
        rows = [
            {"img_id": f"COCO_train2014_{place * images + n:012}_{n}", "sents": f"thing {n}"}
            | {"bbox": [60, 50, 30 + n, 40], "width": 200, "height": 100}
            for n in range(images)
        ]
        write(folder / f"{name}_{split}.json", rows)
    return [split_of(name, folder, split) for name, split in EIGHT_SPLITS]
