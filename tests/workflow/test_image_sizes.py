"""The image that a model sees: limits that an entry states, and those on the model's side."""

import json
import math
import random
import zlib
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import refeval
from refeval.cli import main
from refeval.families import FAMILIES, get_family, seen_size
from refeval.inference.frames import with_written_limits
from refeval.pipeline import stages
from refeval.reports.methods import methods_paragraph
from refeval.store.runs import KeptRun
from support.asking import plan_of
from support.chat_server import completion, error
from support.sources import write
from support.toy import find_colour

QWEN = "Qwen/Qwen2.5-VL-7B-Instruct"
SIZES = [(640, 480), (427, 640), (500, 333), (640, 360), (612, 612), (333, 500), (640, 427), (560, 640)]
# Every image has its target here, so that a stand-in knows the truth in any frame.
TARGET = (0.6, 0.55, 0.9, 0.85)


def target_in(size):
    return [round(share * side) for share, side in zip(TARGET, size * 2, strict=True)]


def outline(box):
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def benchmark(sizes):
    draw, rows = random.Random(0), []
    for number, size in enumerate(sizes):
        image, box = Image.new("RGB", size, (255, 255, number)), target_in(size)
        ImageDraw.Draw(image).rectangle(box, "red")
        Path("data").mkdir(exist_ok=True)
        image.save(f"data/{number}.jpg")
        words = "the red one" + " there" * draw.randrange(6)
        rows.append({"image": f"{number}.jpg", "expression": words, "boxes": [box], "mask": [outline(box)]})
    write(Path("data/test.jsonl"), rows)
    return {"name": "custom", "source": "data/test.jsonl"}


def qwen(counts=None, find=None, **limits):
    """A server that resizes by these limits. `counts` gives an image's tokens, by default one a cell."""

    def reply(asked):
        seen = seen_size(get_family({"base": "qwen2.5-vl", **limits}), asked.image.size)
        box = find(asked.image.resize(seen)) if find else target_in(seen)
        shape = {"polygon": outline(box)} if "polygon" in asked.prompt else {"bbox_2d": box}
        given = completion(json.dumps([shape]))
        image_tokens = counts(asked) if counts else math.prod(seen) // 28**2
        given.body["model"] = asked.body["model"]
        given.body["usage"]["prompt_tokens"] = image_tokens and image_tokens + 14 + len(asked.prompt.split())
        return given

    return reply


def run(server, sizes, model=QWEN, **keys):
    (result,) = refeval.evaluate(model, server.url, [benchmark(sizes)], **keys).runs
    return result


def measuring(server):
    return [asked for asked in server.asked if asked.body.get("max_tokens") == 1]


def methods():
    return methods_paragraph([KeptRun.open(folder) for folder in Path("kept-runs/runs").glob("*/*")])


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_gives_three_resolutions(server):
    def reply(asked):
        given = completion(json.dumps([{"bbox_2d": target_in((1000, 1000))}]))
        given.body["model"] = asked.body["model"]
        return given

    server.reply = reply
    variants = {
        "plain": {},
        "low": {"max_pixels": 100_352},
        "high": {"family": {"base": "qwen3-vl", "min_pixels": 1_003_520}},
    }
    result = refeval.evaluate(
        "Qwen/Qwen3-VL-8B-Instruct", server.url, [benchmark(SIZES[:1])], name="m", variants=variants
    )
    assert {asked.image.size for asked in server.asked} == {(640, 480), (365, 274), (1157, 868)}
    assert [each.score("ACC@0.9").value for each in result.runs] == [1, 1, 1]
    signatures = {each.model: each.signature for each in result.runs}
    assert "|max_pixels:100352|" in signatures["m:low"]
    assert "|min_pixels:1003520|" in signatures["m:high"]
    assert "_pixels" not in signatures["m:plain"]
    assert "m:low, images were first fitted to at most 100,352 pixels" in methods()


@pytest.mark.parametrize(
    ("task", "protocol"), [("point", "standard"), ("bbox", "standard"), ("bbox_rec", "lmms-eval")]
)
def test_every_family_is_sent_an_image_within_its_limits(task, protocol):
    data = benchmark([(640, 480)]) | {"tasks": [task]}
    for limits, least, most in (
        ({"max_pixels": 60_000}, 48_000, 60_000),
        ({"min_pixels": 400_000}, 400_000, 440_000),
    ):
        entry = {
            "backend": "openai",
            "model": "m",
            "api_url": "http://127.0.0.1:1/v1",
            "tasks": [task],
            **limits,
        }
        plan = plan_of(
            [{**entry, "name": name, "family": name} for name in FAMILIES], [data], protocol=protocol
        )
        prepared = stages.prepare(plan.runs[0].split, None)
        assert len(plan.runs) == len(list(FAMILIES))
        for each in plan.runs:
            (request,) = stages.render(each.model, each.split, prepared)
            assert least <= math.prod(request.size) <= most, each.model.name


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"family": "generic-pixel"}, "{box}"),
        ({"protocol": "evalscope"}, "{box}"),
        ({"family": "claude"}, "{box}"),
        ({"family": "qwen2.5-vl"}, '[{{"bbox_2d": {box}}}]'),
    ],
)
def test_pixels_of_the_sent_image_are_mapped_back(keys, text):
    def model(image, prompt):
        assert math.prod(image.size) <= 100_000
        return text.format(box=target_in(image.size))

    result = refeval.evaluate(model, datasets=[benchmark(SIZES[:2])], max_pixels=100_000, **keys)
    assert result.metrics["ACC@0.9"] == 1


def locate(image, expression, task):
    assert math.prod(image.size) <= 100_000
    if task != "mask":
        return target_in(image.size)
    mask = Image.new("1", image.size)
    ImageDraw.Draw(mask).rectangle(target_in(image.size), 1)
    return {"mask": mask}


@pytest.mark.parametrize(("task", "metric"), [("bbox_rec", "ACC@0.9"), ("mask", "gIoU")])
@pytest.mark.parametrize("model", [locate, f"{__file__}:locate"])
def test_a_functions_shapes_are_of_the_image_that_it_got(model, task, metric):
    keys = {} if callable(model) else {"backend": "python", "name": "function"}
    result = refeval.evaluate(model, datasets=[benchmark(SIZES[:2])], task=task, max_pixels=100_000, **keys)
    assert result.metrics[metric] > 0.95


def test_parse_takes_the_limit_for_any_family_in_pixels():
    read = refeval.parse("[0, 0, 100, 50]", "generic-pixel", (400, 400), max_pixels=200 * 200)
    assert read.boxes == ((0, 0, 200, 100),)


@pytest.mark.parametrize(
    ("count", "task", "metric", "limits"),
    [
        (1, "bbox_rec", "ACC@0.9", {"max_pixels": 100_352}),
        (5, "mask", "gIoU", {"max_pixels": 200_704}),
        (2, "bbox_rec", "ACC@0.9", {"min_pixels": 802_816}),
    ],
)
def test_a_server_that_resizes_is_measured_once(server, count, task, metric, limits):
    server.reply = qwen(**limits)
    result = run(server, SIZES[:count], task=task)
    assert result.score(metric).value > 0.97
    assert not result.doubts or result.doubts == ("baseline-level",)
    assert "according to the token counts" in methods()
    assert len(measuring(server)) == 6
    assert run(server, SIZES[:count], task=task).scores == result.scores
    assert len(measuring(server)) == 6


def test_a_frame_that_was_not_measured_is_doubted_and_then_measured(server):
    server.reply = qwen(max_pixels=100_352)
    assert "doubtful-frame" in run(server, SIZES[:3], spot_check=0).doubts
    assert not measuring(server)
    result = run(server, SIZES[:3])
    assert result.score("ACC@0.9").value == 1
    assert "doubtful-frame" not in result.doubts


def test_a_runs_own_counts_show_the_frame(server):
    server.reply = qwen(max_pixels=200_704)
    result = run(server, SIZES * 2, task="mask", spot_check=0)
    assert result.score("gIoU").value > 0.97
    assert "max_pixels=200704" in result.signature
    assert len(server.asked) == 16


@pytest.mark.parametrize("limits", [{}, {"min_pixels": 802_816}, {"max_pixels": 200_704}])
@pytest.mark.parametrize("name", ["qwen2.5vl:7b", "qwen2.5vl"])
def test_ollama_is_read_as_it_counts(server, name, limits):
    server.reply = qwen(**limits)
    assert from_the_plain_command(server, name, [(644, 476)]) == 1


@pytest.mark.parametrize(
    "counts",
    [
        lambda asked: 0,
        lambda asked: 117,
        lambda asked: math.prod(asked.image.size) // 3000,
        lambda asked: 100 + zlib.crc32(asked.image_bytes) % 40,
    ],
    ids=["absent", "constant", "another rule", "noisy"],
)
def test_counts_that_do_not_fit_change_nothing(server, counts):
    server.reply = qwen(counts)
    result = run(server, SIZES)
    assert result.score("ACC@0.9").value == 1
    assert "max_pixels=12845056" in result.signature


def test_a_server_that_fails_the_measurement_is_still_scored(server):
    answer = qwen()
    server.reply = lambda asked: answer(asked) if "red" in asked.prompt else error(500)
    assert run(server, SIZES[:2]).score("ACC@0.9").value == 1
    assert len(measuring(server)) == 2  # one more try


def test_a_stated_reading_is_kept(server):
    server.reply = qwen(max_pixels=100_352)
    assert run(server, SIZES[:1], read_as="qwen2.5-vl").score("ACC@0.9").value == 0
    assert not measuring(server)


def test_a_log_with_token_counts_is_read_in_its_frame():
    data, rows = benchmark(SIZES * 2), []
    evaluator = refeval.Evaluator("custom", source=data["source"])
    for sample in evaluator.samples:
        seen = seen_size(
            get_family({"base": "qwen2.5-vl", "max_pixels": 200_704}), Image.open(sample.path).size
        )
        usage = {"prompt_tokens": math.prod(seen) // 28**2 + 30 + len(sample.expression.split())}
        body = {
            "choices": [{"message": {"content": json.dumps([{"polygon": outline(target_in(seen))}])}}],
            "usage": usage,
        }
        rows.append({"custom_id": sample.id, "response": {"status_code": 200, "body": body}})
    write(Path("batch.jsonl"), rows)
    result = refeval.score("custom", "batch.jsonl", source=data["source"], task="mask", family="qwen2.5-vl")
    assert result.metrics["gIoU"] > 0.97


def saved(name, **files):
    for file, content in files.items():
        Path(name).mkdir(parents=True, exist_ok=True)
        Path(name, f"{file}.json").write_text(json.dumps(content))
    return name


def test_a_checkpoints_saved_limit_is_read(server):
    folder = saved(
        "out/ckpt", config={"model_type": "qwen2_5_vl"}, preprocessor_config={"max_pixels": 200_704}
    )
    server.reply = qwen(lambda asked: 0, max_pixels=200_704)
    assert from_the_plain_command(server, folder, SIZES[:5]) == 1
    assert {asked.image.size for asked in server.asked} == set(SIZES[:5])
    assert "at most 200,704 pixels, according to the checkpoint's preprocessor_config.json" in methods()


def from_the_plain_command(server, model, sizes):
    command = ["eval", "--model", model, "--api-url", server.url, "--datasets", "custom"]
    assert main([*command, "--source", benchmark(sizes)["source"]]) == 0
    return refeval.load_results().runs[0].score("ACC@0.9").value


@pytest.mark.parametrize("needs_own_prompt", [False, True])
def test_a_fine_tune_that_only_a_probe_can_place_is_read_behind_a_shrinking_server(server, needs_own_prompt):
    answer = qwen(find=lambda image: find_colour(image, "the red one") or (0, 0, 1, 1), max_pixels=100_352)
    server.reply = lambda asked: "No." if needs_own_prompt and "0 and 1" in asked.prompt else answer(asked)
    assert from_the_plain_command(server, "out/checkpoint-500", SIZES[:3]) == 1


def test_token_counts_overrule_a_saved_limit(server):
    folder = saved("qwen2.5-vl-tuned", preprocessor_config={"max_pixels": 50_176})
    server.reply = qwen()
    assert run(server, SIZES[:2], folder).score("ACC@0.9").value == 1


def test_thumbnails_are_told_of(server, caplog):
    caplog.set_level("INFO", "refeval")
    folder = saved(
        "qwen3-vl-tuned", preprocessor_config={"size": {"shortest_edge": 784, "longest_edge": 50_176}}
    )
    server.reply = qwen()
    run(server, SIZES[:1], folder)
    assert "shrunk to at most 50,176 pixels" in methods()
    assert "shrunk to at most 50,176 pixels" in Path("results/logs/eval.log").read_text()


@pytest.mark.parametrize(
    ("files", "keys", "found"),
    [
        ({"preprocessor_config": {"min_pixels": 784, "max_pixels": 5e4}}, {}, (784, 50_000)),
        ({"preprocessor_config": {"size": {"min_pixels": 784, "max_pixels": 50_000}}}, {}, (784, 50_000)),
        (
            {"preprocessor_config": {"max_pixels": 40_000, "size": {"longest_edge": 50_000}}},
            {},
            (None, 40_000),
        ),
        ({"preprocessor_config": {"max_pixels": None, "size": {"longest_edge": 50_000}}}, {}, (None, 50_000)),
        ({"processor_config": {"image_processor": {"size": {"longest_edge": 50_000}}}}, {}, (None, 50_000)),
        ({"preprocessor_config": {"size": {"longest_edge": 2048, "shortest_edge": 336}}}, {}, (None, None)),
        ({"preprocessor_config": [1], "processor_config": {"size": 224}}, {}, (None, None)),
        ({"preprocessor_config": {"max_pixels": 50_000}}, {"max_pixels": 90_000}, (None, None)),
        (
            {"preprocessor_config": {"max_pixels": 50_000}},
            {"args": ["--mm-processor-kwargs", '{"max_pixels": 7e4}']},
            (None, 70_000),
        ),
        ({}, {"args": ["--mm_processor_kwargs.min_pixels=900", "--x"]}, (900, None)),
        ({}, {"args": ["--mm-process-config", '{"image": {"max_pixels": 70000}}']}, (None, 70_000)),
        ({}, {"args": ["--image-min-tokens", "1024"]}, (802_816, None)),
    ],
)
def test_every_spelling_of_a_limit(files, keys, found):
    keys = dict(keys)
    entry = {
        "name": "m",
        "backend": "openai",
        "model": QWEN,
        "serve": {"engine": "vllm", "args": keys.pop("args", [])},
    }
    model = plan_of([entry | keys], [{"name": "demo"}]).runs[0].model
    limits = with_written_limits(model, [saved("folder", **files)]).found
    assert (limits.min_pixels, limits.max_pixels) == found


@pytest.mark.parametrize(("cap", "is_told"), [(400, True), (10**6, False)])
def test_tokens_that_stop_growing_are_told_of(server, cap, is_told):
    server.reply = qwen(lambda asked: min(cap, math.prod(asked.image.size) // 1024))
    result = run(server, [(320, 240), (800, 600), (1400, 900)], "Qwen3-VL-8B")
    assert any("tokens stop growing" in warning for warning in result.warnings) is is_told
