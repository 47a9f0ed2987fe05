"""One faulty row of a public benchmark is handled as its authors handle it, and the rest is scored."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from refeval.benchmarks.prepare import prepare_split
from refeval.core import masks
from refeval.inference.requests import ImageMaker
from support import made_sources, sources
from support.needs import DATA
from support.scoring import samples_of, score_rows, split_of, warnings_with


def test_a_screenspot_box_of_negative_width_is_missed_by_every_point(tmp_path):
    source = sources.screenspot(tmp_path / "source", 2)
    samples = samples_of("screenspot-v2", source)
    rows = sources.read(source / "screenspot_mobile_v2.json")
    rows[0]["bbox"][2] *= -1
    sources.write(source / "screenspot_mobile_v2.json", rows)
    result = score_rows("screenspot-v2", source, [{"id": s.id, "boxes": s.boxes} for s in samples])
    assert result.metrics["Point_ACC"] == pytest.approx(1 - 1 / len(samples))
    assert warnings_with(result, "1 row has a box of negative")


def test_a_ref_l4_box_of_negative_height_is_missed_by_every_box(tmp_path):
    path = made_sources.ref_l4(tmp_path / "source", 30) / "ref-l4-val.parquet"
    rows = pq.read_table(path).to_pylist()
    rows[0]["bbox"][3] = -5
    sources.write_parquet(path, rows)
    answers = [{"id": n, "boxes": made_sources.box_of(n)} for n in range(30)]
    assert score_rows("ref-l4", path.parent, answers, split="val").metrics["mAcc"] == pytest.approx(29 / 30)


@pytest.mark.parametrize("place", [0, 1])
def test_a_humanref_mask_of_another_size_is_indexed_as_it_is(tmp_path, place):
    whole = samples_of("humanref", DATA / "humanref", task="point")
    rows = sources.read(DATA / "humanref/annotations.jsonl")
    number = next(n for n, sample in enumerate(whole) if len(sample.boxes) > 2)
    rows[number]["answer_segmentations"][place] = sources.rle(np.ones((10, 20)))
    sources.write(tmp_path / "annotations.jsonl", rows)
    prepared = prepare_split(split_of("humanref", tmp_path, task="point"))
    odd = prepared.samples[number]
    assert odd.size == whole[number].size
    assert masks.covers(odd.target_masks[place], [(19, 9), (20, 9)]) == [True, False]
    assert any("1 row has a mask of another size" in warning for warning in prepared.summary.warnings)


def test_a_screenshot_of_another_size_is_sent_at_the_size_of_its_truth(tmp_path):
    source = made_sources.screenspot_pro(tmp_path / "source", 1)
    sources.write(source / "images/app/screen.png", made_sources.photo(size=(128, 96)))
    prepared = prepare_split(split_of("screenspot-pro", source))
    with Image.open(ImageMaker("point", "standard", tmp_path).make(prepared.samples[0]).path) as sent:
        assert sent.size == made_sources.SIZE
    assert any("1 row has an image of another size" in warning for warning in prepared.summary.warnings)
