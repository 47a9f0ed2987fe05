"""No result outlives what it was made from, and no answer is shown under another server's name."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import refeval
from refeval.backends.python import PythonFunction
from refeval.config.entries import Config
from refeval.config.plan import Plan
from support import sources
from support.chat_server import serving
from support.sources import write


def plan_of(models, benchmarks):
    return Plan(Config.from_mapping({"models": models, "benchmarks": benchmarks}))


@pytest.mark.slow
def test_every_run_says_whose_answers_it_shows(project, server, toy):
    reused = f"12 stored answers reused (from {server.url}"
    assert reused not in project.configure([server.entry()], [toy]).snakemake().output
    idle = project.snakemake().output
    assert "Nothing to be done" in idle
    assert reused in idle
    assert "ACC@0.5" in idle
    assert "ACC@0.5" not in project.snakemake("--dry-run").output + project.snakemake("download").output
    with serving() as moved:
        assert reused in project.configure([moved.entry()], [toy]).snakemake().output
    provenance = json.loads((project / "results/provenance.json").read_text())
    assert provenance["models"]["served"]["answered_by"] == [server.url]


@pytest.mark.slow
def test_a_lost_snakemake_folder_a_lost_cache_and_an_added_file_are_noticed(project, server):
    whole = sources.lmms_lab(project / "data") / "data/val-00000-of-00001.parquet"
    table = pq.read_table(whole)
    pq.write_table(table[:3], whole)
    benchmarks = [{"name": "refcoco", "source": "data"}]
    project.configure([server.entry()], benchmarks, cache="shared", limit=2).snakemake()

    shutil.rmtree(project / ".snakemake")
    project.configure([server.entry()], benchmarks, cache="shared").snakemake()
    assert len(server.asked) == 6

    shutil.rmtree(project / "shared")
    project.configure([server.entry(revision="2")], benchmarks, cache="shared").snakemake()
    assert len(server.asked) == 12

    pq.write_table(table[3:], whole.with_name("val-00001.parquet"))
    project.snakemake()
    assert refeval.load_results(project / "results").counts["samples"] == 18


@pytest.mark.parametrize(
    ("change", "tasks", "is_refused"),
    [
        ({"prompt": {"bbox": "Describe it."}}, ["bbox_rec"], True),
        ({"prompt": {"bbox": "Describe it."}}, ["bbox"], False),
        ({"family": "internvl"}, ["bbox_rec", "bbox"], True),
        ({"family": "internvl"}, ["bbox_rec"], False),
        ({"read_as": "gemini"}, ["point"], True),
    ],
)
def test_two_servers_are_refused_if_any_of_their_requests_may_be_equal(change, tasks, is_refused):
    first = {"name": "a", "backend": "openai", "model": "m", "api_url": "http://127.0.0.1:1/v1"}
    models = [first, first | change | {"name": "b", "api_url": "http://127.0.0.1:2/v1"}]
    if is_refused:
        with pytest.raises(refeval.UserError, match="its own `revision`"):
            plan_of(models, [{"name": "refcoco", "tasks": tasks}])
    else:
        assert len(plan_of(models, [{"name": "refcoco", "tasks": tasks}]).groups) == 2


@pytest.mark.parametrize(
    ("module", "code", "helper"),
    [
        ("lib/own.py", "import helper", "helper.py"),
        ("lib/own.py", "from helper import BOX", "lib/helper.py"),
        ("own.py", "import sys; sys.path.insert(0, 'lib'); import helper", "lib/helper.py"),
        (
            "lib/own.py",
            "sys.path.append(str(Path(__file__).parent / 'src')); import helper",
            "lib/src/helper.py",
        ),
    ],
)
def test_a_functions_digest_covers_its_helpers(tmp_path, monkeypatch, module, code, helper):
    monkeypatch.chdir(tmp_path)
    Path("lib/src").mkdir(parents=True)
    Path(module).write_text(code)
    digests = set()
    for number in range(2):
        Path(helper).write_text(f"BOX = {number}")
        digests.add(PythonFunction(name="own", model=f"{module}:locate").code_settings()["code"])
    assert len(digests) == 2


def test_one_file_as_two_benchmarks_is_refused(tmp_path):
    source = str(sources.lmms_lab(tmp_path))
    benchmarks = [{"name": name, "source": source} for name in ("refcoco", "refcoco+")]
    with pytest.raises(refeval.UserError, match=r"would be scored as refcoco and as refcoco\+"):
        plan_of([{"name": "floor", "backend": "baseline"}], benchmarks)


def test_no_task_is_dropped_in_silence():
    models, demo = [{"name": "floor", "backend": "baseline"}], {"name": "demo", "tasks": ["point", "mask"]}
    with pytest.raises(refeval.UserError, match="split mini has no task point"):
        plan_of(models, [demo | {"splits": ["mini"]}])
    plan = plan_of(models, [demo | {"splits": ["test", "mini"]}])
    assert plan.notes == ["demo mini has no task point, which runs on the other splits only."]
    assert len(plan.runs) == 3


def test_a_whole_split_of_another_partition_is_refused(shared, tmp_path):
    source, predictions = shared / "data/refcoco/annotations", write(tmp_path / "p.jsonl", [])
    with pytest.raises(refeval.UserError, match="it is `partition='umd'`"):
        refeval.score("refcocog", predictions, split="val", partition="google", source=source)


@pytest.mark.parametrize("added", [{"answer": "I cannot tell"}, {"predicted_box": [0, 0, 1, 1]}])
def test_predictions_that_carry_the_truth_along_are_read_rightly(tmp_path, added):
    source = sources.gseval(tmp_path / "gseval")
    rows = sources.read(next(tmp_path.rglob("GroundingSuite-Eval.jsonl")))
    result = refeval.score(
        "gseval", write(tmp_path / "p.jsonl", [row | added for row in rows]), source=source
    )
    assert result.metrics["ACC@0.5"] == 0
    result = refeval.score("gseval", write(tmp_path / "p.jsonl", rows), source=source)
    assert result.metrics["ACC@0.5"] == 1
