"""RefSpatial-Bench, Where2Place and Point-Bench."""

import shutil
import unicodedata

import pytest

import refeval
from refeval.benchmarks.prepare import prepare_split
from refeval.core.errors import UserError
from refeval.download.archives import unpack
from refeval.download.images import download_images
from support import made_sources
from support.needs import DATA
from support.oracles import Scored, value_of
from support.scoring import samples_of, split_of, warnings_with
from support.sources import read, write

REFSPATIAL, WHERE2PLACE = DATA / "refspatial-bench", DATA / "where2place"


@pytest.mark.parametrize("split", ["location", "placement", "unseen"])
@pytest.mark.parametrize(
    ("file", "protocol"),
    [
        ("predictions.{}.jsonl", "standard"),
        ("official/{}.jsonl", "standard"),
        ("official/{}.jsonl", "official"),
    ],
)
def test_refspatial_equals_its_authors_script(split, file, protocol):
    expected = read(REFSPATIAL / "expected.json")
    path = REFSPATIAL / file.format(split.title() if "/" in file else split)
    scored = Scored("refspatial-bench", REFSPATIAL / "source", path, split, protocol=protocol)
    theirs = expected["splits"][split]
    assert scored.metrics["Point_share"] == pytest.approx(theirs["accuracy"])
    by_step = {step: scored.groups[f"step:{step}"]["Point_share"] for step in theirs["by_step"]}
    assert by_step == pytest.approx(theirs["by_step"])
    scored.check_samples(
        "Point_share", [r for r in expected["per_sample"] if r["split"] == split], "accuracy"
    )


@pytest.mark.parametrize(
    "quirk", read(REFSPATIAL / "expected.json")["official_parser_quirks"], ids=lambda q: q["why"]
)
def test_refspatial_official_has_its_parsers_quirks(tmp_path, quirk):
    row = {"id": quirk["id"], "answer": quirk["text"]}
    earned = value_of(
        "refspatial-bench", REFSPATIAL / "source", tmp_path, row, "Point_share", protocol="official"
    )
    assert earned == pytest.approx(quirk["accuracy"])


def test_refspatial_standard_keeps_a_row_with_an_inverted_box(tmp_path):
    row = {"id": 12, "answer": "[(0.6, 0.6, 0.1, 0.1)]"}
    assert value_of("refspatial-bench", REFSPATIAL / "source", tmp_path, row, "Point_share") == 0


def test_refspatials_two_layouts_are_one_benchmark(tmp_path):
    shutil.copytree(REFSPATIAL / "source/Unseen", tmp_path / "copy/Unseen")
    parquet, *folders = (
        prepare_split(split_of("refspatial-bench", source, "unseen", cache=tmp_path / "cache"))
        for source in (REFSPATIAL / "source", tmp_path / "copy", tmp_path / "copy/Unseen")
    )
    assert [each.summary.layout for each in (parquet, *folders)] == ["parquet", "folders", "folders"]
    for each in folders:
        assert each.summary.digest == parquet.summary.digest
        assert (tmp_path / "copy/Unseen/image/0.png").samefile(each.samples[0].path)


@pytest.mark.parametrize("protocol", ["standard", "official"])
@pytest.mark.parametrize("file", ["predictions.jsonl", "official_answers.jsonl"])
def test_where2place_equals_its_authors_script(file, protocol):
    expected = read(WHERE2PLACE / "expected.json")
    scored = Scored("where2place", WHERE2PLACE / "source", WHERE2PLACE / file, protocol=protocol)
    # JPEG decoders may differ by one shade.
    assert scored.metrics["Point_share"] == pytest.approx(expected["accuracy"], abs=1e-3)
    scored.check_samples("Point_share", expected["per_sample"], "accuracy", 1.01 / 255)
    assert scored.groups.keys() >= {"seen", "unseen"}


def test_where2place_refuses_a_filtered_copy(tmp_path):
    questions = made_sources.where2place(tmp_path, 4) / "point_questions.jsonl"
    assert len(prepare_split(split_of("where2place", tmp_path)).samples) == 4
    write(questions, read(questions)[::2])
    with pytest.raises(refeval.UserError, match="wrong masks"):
        prepare_split(split_of("where2place", tmp_path))


def test_an_image_name_that_no_disk_could_hold_is_refused(tmp_path):
    questions = made_sources.where2place(tmp_path, 4) / "point_questions.jsonl"
    sample = samples_of("where2place", tmp_path)[0]
    sample.path = str(tmp_path / ("a" * 300))
    with pytest.raises(UserError, match=r"aaa.*name is too long"):
        download_images([sample])
    write(questions, [row | {"image": "a" * 300} for row in read(questions)])
    with pytest.raises(UserError, match=r"aaa.*name is too long"):
        prepare_split(split_of("where2place", tmp_path))


def test_where2place_asks_without_the_authors_request_for_a_format():
    first = samples_of("where2place", WHERE2PLACE / "source")[0]
    assert first.expression == "Locate a few points in the free space left of cup number 0."
    assert first.instruction == read(WHERE2PLACE / "source/point_questions.jsonl")[0]["text"]


@pytest.mark.parametrize("file", ["predictions.jsonl", "answers.pixels.jsonl"])
def test_point_bench_equals_its_authors_script(shared, file):
    folder = shared / "data/more/point-bench"
    expected = read(folder / "expected.json")
    scored = Scored("point-bench", folder / "source", folder / file, family="generic-pixel")
    scored.check_samples("Point_ACC", expected["per_sample"], "success")
    assert scored.result.runs[0].headline == "Point_ACC_category_mean"
    assert scored.metrics == pytest.approx(
        {"Point_ACC_category_mean": expected["category_mean"], "Point_ACC": expected["pooled"]["rate"]}
    )
    wanted = {name: cell["rate"] for name, cell in expected["category"].items()}
    assert {name: scored.groups[name]["Point_ACC"] for name in wanted} == pytest.approx(wanted)
    assert warnings_with(scored.result, "3 rows have a mask of another size")


def test_point_bench_has_its_authors_prompts(shared):
    folder = shared / "data/more/point-bench"
    samples = samples_of("point-bench", folder / "source")
    assert set(read(folder / "expected.json")["official_prompt_examples"].values()) <= {
        s.instruction for s in samples
    }
    assert samples[8].expression.endswith("[86.9, 2.7].\nThe query refers to this existing point.")


@pytest.mark.parametrize(
    ("family", "protocol", "stated"),
    [
        ("generic-pixel", "standard", "at pixel coordinates: [32.0, 12.0]."),
        ("qwen2.5-vl", "standard", "at pixel coordinates: [28.0, 14.0]."),
        ("qwen3-vl", "standard", "normalized to 0-1000: [500.0, 250.0]."),
        ("generic-unit", "standard", "normalized to 0-1: [0.500, 0.250]."),
        ("gemini", "standard", "normalized to 0-1000, as [y, x]: [250.0, 500.0]."),
        ("llava-1.5", "standard", "normalized to 0-1: [0.500, 0.312]."),
        ("molmo", "official", "at pixel coordinates: [32.0, 12.0]."),
        ({"base": "molmo", "seen_size": [32, 24]}, "official", "at pixel coordinates: [16.0, 6.0]."),
        (
            {"base": "generic-pixel", "seen_size": [32, 24]},
            "official",
            "width=32px, height=24px.\nThe image contains an existing original point at pixel coordinates: "
            "[16.0, 6.0].",
        ),
    ],
)
def test_a_steerable_rows_point_is_in_the_frame_that_the_model_sees(tmp_path, family, protocol, stated):
    source = made_sources.point_bench(tmp_path / "source", 3)
    evaluator = refeval.Evaluator("point-bench", source=source, family=family, protocol=protocol)
    assert stated in evaluator.prompt(1)


@pytest.mark.parametrize(
    ("number", "answer", "earned"),
    [
        (0, "[[12, 15], [60, 40]]", 1),
        (0, "[[60, 40], [12, 15]]", 0),
        (2, "[[32, 15], [34, 15]]", 1),
        (2, "[[32, 15], [32, 15]]", 1),
        (2, "[[32, 15]]", 0),
        (2, "[[32, 15], [1, 1]]", 0),
        (2, "They are [[32, 15], [34, 15]], so: [[32, 15], [34, 15]]", 1),
    ],
)
def test_point_bench_counts_the_first_point_unless_it_is_counting(tmp_path, number, answer, earned):
    source, row = made_sources.point_bench(tmp_path / "source", 3), {"id": number, "answer": answer}
    assert value_of("point-bench", source, tmp_path, row, "Point_ACC", family="generic-pixel") == earned


def test_point_bench_unpacked_with_other_spellings_is_the_same(tmp_path):
    source = made_sources.point_bench(tmp_path / "source", 3)
    zipped = samples_of("point-bench", source)
    for archive in list(source.glob("*.zip")):
        unpack(archive, source)
        archive.unlink()
    for file in list(source.glob("selected_*/*/*")):
        decomposed = unicodedata.normalize("NFD", file.name)
        file.rename(
            file.with_name(decomposed if "mask" in file.name else decomposed.encode().decode("cp437"))
        )
    assert samples_of("point-bench", source) == zipped


def test_point_bench_keeps_a_row_without_its_mask_as_wrong(tmp_path):
    source = made_sources.point_bench(tmp_path / "source", 3)
    rows = read(source / "data.json")
    rows[0]["mask_filename"] = "gone.png"
    write(source / "data.json", rows)
    path = write(tmp_path / "rows.jsonl", [{"id": 0, "points": [[12, 15]]}, {"id": 1, "points": [[22, 15]]}])
    result = refeval.score("point-bench", path, source=source)
    assert result.metrics["Point_ACC"] == pytest.approx(1 / 3)
    assert warnings_with(result, "1 row has no mask file")
