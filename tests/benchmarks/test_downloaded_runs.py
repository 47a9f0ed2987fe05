"""Benchmarks at their full counts, from a hub and a GitHub on loopback, through one Snakemake run."""

import json

import pytest

import refeval
from refeval.backends.base import FILL_BOXES
from refeval.benchmarks import BENCHMARKS
from support import made_sources, sources
from support.chat_server import serving
from support.file_server import files_in, serving_files
from support.project import Project

pytestmark = pytest.mark.slow

BUILDERS = {
    "screenspot-pro": made_sources.screenspot_pro,
    "osworld-g": made_sources.osworld_g,
    "ui-vision": made_sources.ui_vision,
    "mmbench-gui": made_sources.mmbench_gui,
    "venusbench-gd": made_sources.venusbench_gd,
    "robospatial": made_sources.robospatial,
    "refspatial-bench": made_sources.refspatial,
    "where2place": made_sources.where2place,
    "point-bench": made_sources.point_bench,
    "reasonseg": made_sources.reasonseg,
    "ref-l4": made_sources.ref_l4,
    "ref-adv-s": made_sources.ref_adv,
    "groundingme": made_sources.groundingme,
}
WITH_REJECTIONS = ("osworld-g", "venusbench-gd", "reasonseg", "groundingme")
LIMIT = 15


def first_split(name):
    return next(iter(BENCHMARKS[name].partitions["default"].items()))


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    return {name: build(folder / name, first_split(name)[1].expressions) for name, build in BUILDERS.items()}


@pytest.fixture(scope="module")
def host(copies):
    with serving_files() as server:
        for name, folder in copies.items():
            download = BENCHMARKS[name].downloads["default"]
            if name == "osworld-g":
                for path, content in files_in(folder).items():
                    server.add(f"{download.repository}/{download.commit}/{path}", content)
            elif name != "where2place":
                server.add_repository(download.repository, download.commit, files_in(folder))
        yield server


def online(project, host):
    project.environment |= {
        **host.environment,
        "HF_HOME": str(project / "hf"),
        "REFEVAL_GITHUB_ENDPOINT": host.url,
    }
    return project


@pytest.fixture(scope="module")
def finished(host, copies, tmp_path_factory):
    project = online(Project(tmp_path_factory.mktemp("project")), host)
    for path, content in files_in(copies["where2place"]).items():  # the one that is fetched by hand
        sources.write(project / "data/where2place" / path, content)
    with serving() as server:
        server.reply = lambda asked: "" if asked.body["model"] == "silent" else made_sources.truthful(asked)
        models = [
            server.entry(name=name, model=name, family="generic-pixel", segmenter=FILL_BOXES)
            for name in ("truthful", "silent")
        ]
        benchmarks = [{"name": name, "splits": [first_split(name)[0]]} for name in BUILDERS]
        project.configure(models, benchmarks, limit=LIMIT).snakemake()
    project.fetched = [path for path, _ in host.fetched]
    project.runs = {
        (run.model, run.data.benchmark): run for run in refeval.load_results(project / "results").runs
    }
    return project


@pytest.mark.parametrize("name", BUILDERS)
def test_a_truthful_server_scores_full_marks(finished, name):
    run = finished.runs["truthful", name]
    assert (run.score().value, run.score().n, run.warnings) == (1, LIMIT, [])
    assert run.data.full_size == first_split(name)[1].expressions
    assert bool(run.data.revision) == (name != "where2place")


def test_a_limit_fetches_only_the_images_that_it_needs(finished):
    assert sum("/ui-vision/" in path and path.endswith(".png") for path in finished.fetched) == LIMIT


def test_scoring_fetches_the_images_that_alone_tell_the_sizes(host, project):
    host.fetched.clear()
    sources.write(project / "answers.jsonl", [{"id": "element_grounding:0", "answer": "[470, 420]"}])
    flags = ("--benchmark", "venusbench-gd", "--family", "qwen3-vl", "--predictions", "answers.jsonl")
    printed = online(project, host).refeval("score", *flags, "--only-predicted", "--json").stdout
    assert json.loads(printed)["metrics"]["Point_ACC"] == 1


def test_the_workflow_fetches_them_for_a_model_that_sees_no_image(host, project):
    baseline = {"name": "centre", "backend": "baseline"}
    online(project, host).configure([baseline], [{"name": "venusbench-gd"}], limit=5).snakemake()
    assert 0 < project.scores()["Point_ACC"] <= 1


@pytest.mark.parametrize("name", BUILDERS)
def test_silence_earns_nothing(finished, name):
    run = finished.runs["silent", name]
    assert (run.score().value, run.counts["unparsed"]) == (0, LIMIT)
    if name in WITH_REJECTIONS:
        assert (run.score("N_acc").value, finished.runs["truthful", name].score("N_acc").value) == (0, 1)


@pytest.mark.parametrize("model", ["truthful", "silent"])
@pytest.mark.parametrize("name", BUILDERS)
def test_the_exported_predictions_give_the_same_score(finished, copies, name, model):
    (path,) = (finished / "results/exports/predictions" / model).glob(f"{name}.*")
    again = refeval.score(name, path, source=copies[name], split=first_split(name)[0], only_predicted=True)
    assert again.runs[0].score().value == finished.runs[model, name].score().value
    assert again.counts == finished.runs[model, name].counts


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("ref-l4", lambda document: document, {"id", "pred_bbox", "format"}),
        ("screenspot-pro", lambda document: document["details"], {"id", "pred"}),
        ("groundingme", lambda document: document["detailed_results"], {"id", "pred_bbox"}),
    ],
)
def test_an_export_is_one_document_where_the_authors_have_one(finished, name, rows, columns):
    (path,) = (finished / "results/exports/predictions/truthful").glob(f"{name}.*")
    assert [columns <= row.keys() for row in rows(json.loads(path.read_text()))] == [True] * LIMIT


@pytest.mark.parametrize("name", ["screenspot-pro", "osworld-g", "ref-l4"])
def test_scoring_fetches_no_image(finished, host, project, name):
    host.fetched.clear()
    (answers,) = (finished / "results/exports/predictions/truthful").glob(f"{name}.*")
    flags = ("--benchmark", name, "--split", first_split(name)[0], "--predictions", str(answers))
    online(project, host).refeval("score", *flags)
    assert {file.rpartition(".")[2] for file in host.fetched_names()} in ({"json"}, {"parquet"})
