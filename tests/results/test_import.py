"""`refeval import`."""

import contextlib
import hashlib
import json
import zipfile
from pathlib import Path

import pytest

import refeval
from refeval.store.query import all_runs
from support.kept import keep_run, right_when
from support.needs import CHECKOUT
from support.scoring import split_of
from support.sources import read, write


def first(count):
    return right_when(lambda position: position < count)


def scores():
    return {str(run): run.result.score().value for run in all_runs() if run.state == "finished"}


def kept_files():
    return {path: path.read_bytes() for path in Path("kept-runs").rglob("*") if path.is_file()}


@pytest.fixture
def colleague(forty, here, tmp_path_factory):
    """Gives a bundle of models, each right on so many samples, that was made in another project."""

    def bundle(rows=None, split="test", **counts):
        folder = tmp_path_factory.mktemp("colleague")
        write(folder / "forty.jsonl", rows or read(here / "forty.jsonl"))
        with contextlib.chdir(folder):
            for name, count in counts.items():
                keep_run(name, split_of("custom", "forty.jsonl", split), first(count))
            return refeval.bundle(folder / "runs.zip")

    return bundle


def forged(path, change):
    """With a manifest that `change` has altered, and a digest to match."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files["manifest.json"])
    change(manifest["runs"][-1])
    files["manifest.json"] = json.dumps(manifest).encode()
    files["manifest.sha256"] = hashlib.sha256(files["manifest.json"]).hexdigest()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_imported_runs_serve_tables_comparisons_and_bundles(forty, colleague):
    keep_run("ours", forty(), first(30))
    assert list(refeval.import_runs(colleague(theirs=10)).state) == ["imported"]
    assert list(refeval.table().iloc[:, 1]) == [75, 25]
    row = refeval.compare("ours", "theirs").iloc[0]
    assert (row["n"], row["difference"], row["only_a"]) == (40, 0.5, 20)
    assert len(refeval.samples(right="ours", wrong="theirs")) == 20
    assert "theirs was run elsewhere" in refeval.report().read_text("utf-8")
    assert refeval.verify(refeval.bundle("again.zip")).reproduced.all()


@pytest.mark.parametrize("limit", [None, 8], ids=["a whole run", "a trial"])
def test_a_name_that_is_taken_stays_with_its_runs(forty, colleague, limit):
    keep_run("ours", forty(limit=limit), first(40))
    before = kept_files()
    (name,) = refeval.import_runs(colleague(ours=10)).model
    assert name.startswith("ours@")
    assert scores() == {"ours on custom test bbox_rec": 1, f"{name} on custom test bbox_rec": 0.25}
    assert before.items() <= kept_files().items()


def test_a_later_bundle_adds_splits_to_a_model_but_supersedes_none(colleague):
    refeval.import_runs(colleague(theirs=10))
    assert list(refeval.import_runs(colleague(split="val", theirs=20)).model) == ["theirs"]
    (name,) = refeval.import_runs(colleague(theirs=30)).model
    assert scores() == {
        "theirs on custom test bbox_rec": 0.25,
        "theirs on custom val bbox_rec": 0.5,
        f"{name} on custom test bbox_rec": 0.75,
    }


def test_runs_that_are_kept_already_are_not_kept_twice(forty, colleague):
    keep_run("ours", forty(), first(30))
    bundles = [refeval.bundle("own.zip"), colleague(ours=10, theirs=20)]
    refeval.import_runs(bundles[1])
    before = kept_files()
    for bundle in bundles:
        assert set(refeval.import_runs(bundle).state) == {"kept already"}
    assert kept_files() == before


def test_a_label_stays_with_its_data(forty, colleague):
    keep_run("ours", forty(), first(30))
    (label,) = refeval.import_runs(colleague(read(Path("forty.jsonl"))[:20], theirs=10)).benchmark
    assert label.startswith("custom@")
    assert scores() == {"ours on custom test bbox_rec": 0.75, f"theirs on {label} test bbox_rec": 0.5}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run["scores"][0].update(value=0.99), "1 of its 2 runs are not reproduced"),
        (lambda run: run["settings"].update(generation=[1]), "its settings are not"),
        (lambda run: run["data"].update(label=""), "cannot be a name"),
    ],
)
def test_nothing_is_kept_of_a_bundle_with_a_bad_run(colleague, change, message):
    with pytest.raises(refeval.UserError, match=message):
        refeval.import_runs(forged(colleague(a=10, b=20), change))
    assert not kept_files()


def test_other_truth_cannot_pass_for_the_data_that_is_kept_here(forty, colleague):
    digest = keep_run("ours", forty(), first(30)).result.data.digest
    easier = [row | {"boxes": [[0, 0, 150, 90]]} for row in read(Path("forty.jsonl"))]

    def claim(run):
        run["signature"] = run["signature"].replace(run["data"]["digest"], digest)
        run["data"]["digest"] = digest

    with pytest.raises(refeval.UserError, match="another expression or truth"):
        refeval.import_runs(forged(colleague(easier, theirs=40), claim))


def test_a_bundle_names_no_file_and_no_series_here(colleague, here):
    def reach_out(run):
        run["split"]["entry"]["source"] = "private.jsonl"
        run["settings"] |= {"series": "ours", "version": "9"}
        run["data"]["label"] = "../../outside"

    refeval.import_runs(forged(colleague(theirs=10), reach_out))
    (run,) = all_runs()
    assert run.folder.resolve().parents[1] == here.resolve() / "kept-runs/runs"
    assert "series" not in run.entry
    assert not run.record.split["entry"].get("source")


def test_the_first_releases_bundle_is_imported(here):
    bundle = CHECKOUT / "tests/stored/bundle-1.zip"
    refeval.import_runs(bundle)
    assert sorted(scores().values()) == pytest.approx(sorted(refeval.verify(bundle).recorded))
