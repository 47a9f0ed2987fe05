"""The audit finds formats that no table lists, and is quiet on answers that are read rightly."""

import json
import re

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from perf import audit as simulation

from refeval.core.records import Answer, Sample
from refeval.families import coordinate_formats, get_family, sent_size
from refeval.parsing.parser import Parser
from refeval.scoring.format_fitting import Shapes, estimate_formats
from support.scoring import score_rows
from support.sources import write

SIZES = st.tuples(st.integers(50, 5000), st.integers(50, 5000))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(coordinate_formats(get_family("ferret"))), SIZES, st.sampled_from([None, "claude"]))
def test_the_quick_reading_agrees_with_the_parser(spec, size, sent_as):
    parser = Parser(family=get_family(spec), task="bbox_rec", sent_as=sent_as and get_family(sent_as))
    sent = sent_size(parser.sent_as, size) if sent_as else size
    text = simulation.written(
        (0.3 * sent[0], 0.2 * sent[1], 0.6 * sent[0], 0.9 * sent[1]), parser.family, sent, ""
    )
    sample = Sample(id="0", image="a", size=size)
    sample.boxes = parser.read(Answer(text=text), sample).boxes
    shapes = Shapes([sample], [[tuple(json.loads(text))]], [size], [sent], are_points=False)
    assert shapes.fit(parser.family).closeness == pytest.approx([1])


NUMBERS = st.sampled_from([0, -5, 1e-9, 0.5, 1, 40, 640, 1e6, 1e300])


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(SIZES, st.tuples(*[NUMBERS] * 4), st.integers(0, 50)), min_size=1, max_size=6),
    st.booleans(),
)
def test_absurd_numbers_and_empty_targets_leave_the_estimates_finite(rows, are_points):
    sizes, boxes, sides = zip(*rows, strict=True)
    samples = [Sample(id="0", image="a", boxes=((9, 9, 9 + side, 9 + side),)) for side in sides]
    shapes = Shapes(samples, [[box] for box in boxes], sizes, sizes, are_points=are_points)
    assert all(0 <= estimate.fit <= 1 for estimate in estimate_formats(shapes, 0, {}))


def test_rightly_read_runs_stay_as_they_are():
    assert not any(simulation.false_alarm(seed, most_samples=100) for seed in range(20))


def test_a_wrong_scale_or_axis_order_is_named():
    assert all(map(simulation.is_named, range(6)))


@pytest.mark.slow
def test_the_rates_of_false_alarms_and_of_finds():
    assert sum(map(simulation.false_alarm, range(210))) <= 1
    assert sum(map(simulation.is_named, range(60))) >= 57


@pytest.mark.parametrize("seed", [1, 19])
def test_a_pixel_limit_near_a_usual_one_is_no_bias(seed):
    assert simulation.shortfall(seed) == pytest.approx(0, abs=0.005)


def test_one_repeated_miss_is_no_scale():
    samples = [
        Sample(id=str(n), image=str(n), size=(640, 480), boxes=((80 + n, 70, 150, 130),)) for n in range(20)
    ]
    assert (
        simulation.Run("point", samples, [(500, 400, 518, 418)] * 20, "generic-pixel").inferred(
            "generic-pixel"
        )
        is None
    )


def advice(result):
    (line,) = re.findall("`(read_as: .*?)`", " ".join(result.warnings))
    return yaml.safe_load(line)


def inferred_score(source, rows, **options):
    """Stating the format that was inferred must give the same scores."""
    inferred = score_rows("custom", source, rows, **options)
    stated = score_rows("custom", source, rows, **options, **advice(inferred))
    headline = inferred.runs[0].score()
    assert f"{headline.metric} {headline.value:.1%} against" in " ".join(inferred.warnings)
    assert (stated.metrics, "read_as" in " ".join(stated.warnings)) == (inferred.metrics, False)
    return headline.value


def rows_of(samples):
    return [
        {"image": s.image, "expression": s.id, "width": s.size[0], "height": s.size[1], "boxes": s.boxes}
        for s in samples
    ]


@pytest.mark.parametrize(
    "writes",
    [
        {"base": "qwen2.5-vl", "max_pixels": 2_345_678},
        {"base": "qwen2.5-vl", "min_pixels": 2_500_000, "max_pixels": 5_000_000, "order": "yx"},
        {"base": "claude", "max_edge": 1_900, "max_pixels": 2_200_000},
        {"base": "generic-pixel", "seen_size": [1280, 720]},
        {"scale": 448, "frame": "padded"},
        {"scale": 336, "frame": "cropped", "order": "yx"},
    ],
    ids=str,
)
def test_the_inferred_format_gives_the_right_score(tmp_path, writes):
    run = simulation.simulated(np.random.default_rng(1), 250, writes, screens=True)
    source = write(tmp_path / "test.jsonl", rows_of(run.samples))
    rows = [
        {"id": s.id, "answer": simulation.written(aim, get_family(writes), s.size, run.task)}
        for s, aim in zip(run.samples, run.aims, strict=True)
    ]
    options = {"task": run.task, "family": "qwen2.5-vl"}
    assert inferred_score(source, rows, **options) == pytest.approx(run.score(writes), abs=0.005)


@pytest.mark.parametrize("task", ["bbox_rec", "point"])
@pytest.mark.parametrize(("targets", "most"), [("one_or_none", 1), ("any", 3)])
def test_splits_without_a_target_or_with_several_are_audited(tmp_path, task, targets, most):
    generator, family, samples, rows = np.random.default_rng(0), get_family({"scale": 512}), [], []
    for number in range(40):
        corners = [
            (200 * n + generator.uniform(0, 90), generator.uniform(0, 300))
            for n in range(number % (most + 1))
        ]
        boxes = [(x, y, x + 60, y + 80) for x, y in corners][::-1]
        samples.append(Sample(id=str(number), image=f"{number}.png", size=(640, 400), boxes=boxes[::-1]))
        shapes = [
            simulation.written(np.add(box, generator.normal(0, 2, 4)), family, (640, 400), task)
            for box in boxes
        ]
        rows.append({"id": number, "answer": f"[{', '.join(shapes)}]"})
    source = write(tmp_path / "test.jsonl", rows_of(samples))
    assert inferred_score(source, rows, task=task, family="qwen3-vl", targets=targets) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "task", "family", "score"),
    [
        ("gta1-7b.screenspot-pro", "point", "qwen2.5-vl", 0.4972),
        ("gta1-7b.screenspot-pro", "point", {"base": "qwen2.5-vl", "max_pixels": 1_003_520}, 0.4972),
        ("llava-1.5-7b-rebuilt.refcoco_testA", "bbox_rec", "llava-1.5", 0.5215),
    ],
)
def test_real_runs_get_their_frame(shared, tmp_path, file, task, family, score):
    truth = list(map(json.loads, (shared / f"data/runs/{file}.jsonl").read_text().splitlines()))
    rows = [{"id": row["id"], "answer": row.pop("answer")} for row in truth]
    source = write(tmp_path / "test.jsonl", truth)
    assert inferred_score(source, rows, task=task, family=family) == pytest.approx(score, abs=0.002)
