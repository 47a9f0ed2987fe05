"""Every benchmark and task through Snakemake, in one run that all of these tests share."""

import pytest
from msgspec.structs import replace

import refeval
from refeval.core.tasks import REFERRING_TASKS
from support import sources
from support.chat_server import serving
from support.project import Project

pytestmark = pytest.mark.slow

# Each benchmark's builder, its folder of images, and what is run of it.
BENCHMARKS = {
    "refcoco": (sources.refer, "train2014", {"splits": ["val"], "tasks": REFERRING_TASKS}),
    "refcoco+": (sources.refer, "train2014", {"splits": ["val"], "tasks": REFERRING_TASKS}),
    "refcocog": (
        lambda folder: sources.refer(folder, "google"),
        "train2014",
        {"partition": "google", "tasks": REFERRING_TASKS},
    ),
    "grefcoco": (sources.grefcoco, "train2014", {"splits": ["val"], "tasks": ["bbox_rec", "mask"]}),
    "refcocom": (sources.refcocom, "images", {}),
    "gseval": (sources.gseval, "unlabeled2017", {"tasks": ["bbox_rec", "mask"]}),
    "humanref": (sources.humanref, "images", {"tasks": ["bbox_rec", "point"]}),
    "clevr-ref+": (
        sources.clevr,
        "images/val",
        {"splits": ["val", "false-premise", "steps"], "tasks": ["bbox_rec", "mask"]},
    ),
    "screenspot": (sources.screenspot, "screenspot_imgs", {"tasks": ["bbox_rec", "point"]}),
    "screenspot-v2": (
        lambda folder: sources.screenspot(folder, 2),
        "screenspotv2_image",
        {"tasks": ["bbox_rec", "point"]},
    ),
}

ONE_BOX = {"IoU", "ACC@0.1", "ACC@0.3", "ACC@0.5", "ACC@0.7", "ACC@0.9", "Center_ACC", "Point_ACC"}
MASK = {"cIoU", "gIoU", "Pr@0.5", "Pr@0.6", "Pr@0.7", "Pr@0.8", "Pr@0.9"}
PEOPLE = {"Precision", "Recall", "DensityF1", "Rejection", "F1@Mean"}
METRICS = {
    **{
        (name, "val", task): metrics
        for name in ("refcoco", "refcoco+", "refcocog")
        for task, metrics in (("bbox_rec", ONE_BOX), ("point", {"Point_ACC"}), ("mask", MASK))
    },
    ("grefcoco", "val", "bbox_rec"): {"Pr@F1=1", "N_acc", "T_acc"},
    ("grefcoco", "val", "mask"): MASK | {"N_acc", "T_acc"},
    ("refcocom", "val", "mask"): MASK,
    ("gseval", "test", "bbox_rec"): ONE_BOX,
    ("gseval", "test", "mask"): MASK,
    ("humanref", "test", "bbox_rec"): PEOPLE | {"Precision@0.5", "Recall@0.5", "DensityF1@0.5"},
    ("humanref", "test", "point"): PEOPLE,
    ("clevr-ref+", "val", "bbox_rec"): ONE_BOX | {"accuracy"},
    ("clevr-ref+", "val", "mask"): MASK,
    ("clevr-ref+", "false-premise", "mask"): {"N_acc"},
    ("screenspot", "test", "bbox_rec"): ONE_BOX | {"Point_ACC_cell_mean"},
    ("screenspot", "test", "point"): {"Point_ACC", "Point_ACC_cell_mean"},
    ("screenspot-v2", "test", "bbox_rec"): ONE_BOX | {"Point_ACC_cell_mean"},
    ("screenspot-v2", "test", "point"): {"Point_ACC", "Point_ACC_cell_mean"},
}
MASK_RUNS = [run for run in METRICS if run[2] == "mask"]


def sloppy(asked):
    """The truth, but for one expression each that is refused, unreadable, or answered beside the mark."""
    for target, answer in (("20", "[]"), ("30", "lorem ipsum"), ("10+11", "[[0.1, 0.2, 0.4, 0.7]]")):
        if f"item:{target};" in asked.prompt:
            return answer
    return sources.truthful(asked)


def imported_masks(folder):
    """RefCOCOm's own PNGs, and a model that is right at every step but `unique`, where it keeps all."""
    pngs = [f"refcocom/masks/{number}.png" for number in sources.THINGS for _ in range(2)]
    steps = []
    for image in sources.IMAGES:
        things = sources.things_in(image)
        for program in sources.CLEVR_PROGRAMS:
            outputs = [range(3) if kind == "unique" else output for kind, _, output in program]
            masks = [sources.rle(sources.pixels_of(*(things[n] for n in output))) for output in outputs]
            steps.append({"id": len(steps), "steps": masks})
    png_rows = [{"id": number, "mask": png} for number, png in enumerate(pngs)]
    return [
        {"benchmark": "refcocom", "path": sources.write(folder / "pngs.jsonl", png_rows)},
        {"benchmark": "clevr-ref+", "split": "steps", "path": sources.write(folder / "steps.jsonl", steps)},
    ]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    benchmarks = [
        {"name": name, "source": build(project / name), "images": project / name / images, **keys}
        for name, (build, images, keys) in BENCHMARKS.items()
    ]
    with serving() as server:
        server.reply = lambda asked: (sloppy if asked.body["model"] == "sloppy" else sources.truthful)(asked)
        models = [
            server.entry(name="truth"),
            server.entry(name="boxes", model="sloppy", segmenter="box", tasks=["mask"]),
            {"name": "imported", "backend": "predictions", "files": imported_masks(project.folder)},
        ]
        project.configure(models, benchmarks).snakemake()
    project.asked = server.asked
    return project


def runs_of(project):
    return refeval.load_results(project / "results").runs


def scores(project, model, run, group="all"):
    benchmark, split, task = run
    return project.scores(group, model=model, benchmark=benchmark, split=split, task=task)


@pytest.mark.parametrize("run", METRICS, ids="-".join)
def test_the_truth_gets_the_perfect_score(finished, run):
    assert scores(finished, "truth", run) == pytest.approx(dict.fromkeys(METRICS[run], 1))


def test_the_truth_is_warned_of_nothing_but_its_short_source(finished):
    warnings = {warning for run in runs_of(finished) if run.model == "truth" for warning in run.warnings}
    assert warnings
    assert all(warning.endswith("so the scores are partial.") for warning in warnings), warnings


@pytest.mark.parametrize(
    ("benchmark", "task", "groups"),
    [
        ("refcoco", "mask", {"size:small", "size:medium", "size:large", "words:1-2", "words:3-5"}),
        ("grefcoco", "bbox_rec", {"no target", "single", "multi"}),
        ("refcocom", "mask", {"part only", "object and part"}),
        ("gseval", "mask", {"stuff", "part", "multi", "single"}),
        ("humanref", "point", {"attribute", "rejection", "3_position_with_mask", "people:1", "people:2-5"}),
        ("clevr-ref+", "mask", {"0-relate", "1-relate", "OR", "same", "attribute:color", "chain", "tree"}),
        ("screenspot", "point", {"mobile", "desktop", "web", "text", "icon", "web icon"}),
    ],
)
def test_groups(finished, benchmark, task, groups):
    table = refeval.load_results(finished / "results").table
    assert groups <= set(table[(table.benchmark == benchmark) & (table.task == task)].group)


def test_the_partition_shows_with_the_score(finished):
    assert finished.scores(benchmark="refcocog", partition="google", task="bbox_rec")["IoU"] == pytest.approx(
        1
    )


def test_prompts_say_how_to_answer_nothing_only_where_targets_may_be_absent(finished):
    templates = {(run.data.benchmark, run.template) for run in runs_of(finished) if run.model == "truth"}
    may_be_absent = {benchmark for benchmark, template in templates if "answer []" in template}
    assert may_be_absent == {"grefcoco", "humanref", "clevr-ref+"}


def test_clevr_masks_are_asked_at_the_size_of_their_truth(finished):
    sizes = {asked.image.size for asked in finished.asked if "(s)" in asked.prompt}
    assert sizes == {(320, 320)}


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (("refcoco", "val", "mask"), {"gIoU": 10 / 12}),
        (("refcocom", "val", "mask"), {"gIoU": 14 / 18}),
        (("gseval", "test", "mask"), {"gIoU": 7 / 9}),
        (("grefcoco", "val", "mask"), {"N_acc": 1, "T_acc": 4 / 6, "Pr@0.9": 3 / 6}),
        (("clevr-ref+", "val", "mask"), {"Pr@0.9": 9 / 12}),
    ],
)
def test_filled_boxes_are_right_where_the_boxes_are(finished, run, expected):
    figures = scores(finished, "boxes", run)
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_imported_png_masks(finished):
    assert scores(finished, "imported", ("refcocom", "val", "mask")) == dict.fromkeys(MASK, 1)


def test_step_by_step_shows_the_drop_at_unique(finished):
    run = ("clevr-ref+", "steps", "mask")
    unique, after_it = (scores(finished, "imported", run, module) for module in ("unique", "relate"))
    areas = (60 * 50, 120 * 160, 246 * 310)
    assert unique["IoU_before"] == 1
    assert unique["IoU_after"] == pytest.approx((areas[0] + areas[1]) / 2 / sum(areas), abs=1e-6)
    assert unique["IoU_change"] == pytest.approx(unique["IoU_after"] - 1, abs=1e-6)
    assert (after_it["IoU_before"], after_it["IoU_after"]) == pytest.approx(
        (areas[0] / sum(areas), 1), abs=1e-6
    )
    assert scores(finished, "imported", run, "scene") == {"IoU_after": 1, "cIoU": 1}


def test_exported_predictions_score_the_same(finished):
    runs = runs_of(finished)
    assert len(runs) == len(METRICS) + len(MASK_RUNS) + 2
    for run in runs:
        data = run.data
        again = refeval.score(
            data.benchmark,
            finished / f"results/exports/predictions/{run.model}/{data.label}.{data.split}.{data.task}.jsonl",
            split=data.split,
            task=data.task,
            source=finished / data.benchmark,
            partition=data.partition,
        )
        # A file of perfect answers is doubted, and a model's are not.
        ours, theirs = ([replace(score, notes=()) for score in each.scores] for each in (run, again.runs[0]))
        assert (theirs, again.counts) == (ours, run.counts), run.signature
