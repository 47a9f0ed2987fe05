"""ReasonSeg."""

import cv2
import pytest

from refeval.core import masks
from support.needs import CHECKOUT, DATA
from support.oracles import Scored, value_of
from support.scoring import samples_of
from support.sources import read

FOLDER = DATA / "reasonseg"
EXPECTED = read(FOLDER / "expected.json")
# Later releases of OpenCV paint a few pixels of an outline differently.
PAINTS_AS_THE_AUTHORS = cv2.__version__.startswith("4.10.")
NO_TARGET = "6087830206_2bb14067bd_o"


def rows_of(split):
    return [row for row in EXPECTED["per_sample"] if row["split"] == split]


@pytest.mark.parametrize("protocol", ["standard", "official"])
@pytest.mark.parametrize("split", ["val", "test"])
def test_it_equals_its_authors_script(split, protocol):
    scored = Scored(
        "reasonseg", FOLDER / "source", FOLDER / f"predictions.{split}.jsonl", split, protocol=protocol
    )
    for group in ("all", "short", "long"):
        ours = scored.metrics if group == "all" else scored.groups[group]
        for metric in ("gIoU", "cIoU"):
            expected = EXPECTED["splits"][split][group][metric]
            assert ours[metric] == pytest.approx(expected, abs=1e-5 if PAINTS_AS_THE_AUTHORS else 2e-3)
    rows = [
        {**row, "iou": row["intersection"] / row["union"] if row["union"] else 1} for row in rows_of(split)
    ]
    scored.check_samples("gIoU", rows, "iou", 1e-9 if PAINTS_AS_THE_AUTHORS else 0.03)


@pytest.mark.skipif(not PAINTS_AS_THE_AUTHORS, reason="needs the OpenCV of constraints.txt")
@pytest.mark.parametrize("split", ["val", "test"])
def test_the_truth_is_the_authors_to_the_pixel(split):
    samples = {sample.id: sample for sample in samples_of("reasonseg", FOLDER / "source" / split)}
    for row in rows_of(split):
        sample = samples[row["id"]]
        painted = (sample.mask.counts, (sample.ignore or masks.empty(sample.size)).counts)
        assert (sample.expression, *painted) == (
            row["text"],
            row["target"]["counts"],
            row["ignore"]["counts"],
        )


@pytest.mark.parametrize(("answer", "standard", "official"), [("There is none.", 1, 1), ("", 0, 1)])
def test_silence_is_right_only_to_the_authors(tmp_path, answer, standard, official):
    row = {"id": NO_TARGET, "answer": answer}
    earned = [
        value_of("reasonseg", FOLDER / "source", tmp_path, row, "gIoU", protocol=protocol)
        for protocol in ("standard", "official")
    ]
    assert earned == [standard, official]


def test_no_other_module_imports_opencv():
    importers = [
        file.parent.name for file in (CHECKOUT / "workflow").rglob("*.py") if "import cv2" in file.read_text()
    ]
    assert importers == ["reasonseg"]
