import getpass
import json
import shutil
import socket
import tracemalloc
import zipfile

import pytest
from PIL import Image

import refeval
from refeval.core.records import Answer
from refeval.parsing.raw_shapes import RawShapes
from support.kept import keep_run, right_when
from support.needs import CHECKOUT, DATA
from support.scoring import split_of
from support.sources import write
from support.toy import sloppy_reply, toy_rows

MOST_RIGHT = right_when(lambda position: position % 4)


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def edited(path, prefix, change):
    """A copy in which `change` has altered a file's JSON: the manifest, or another's list of rows."""
    files = contents(path)
    name = next(name for name in files if name.startswith(prefix))
    is_manifest = name == "manifest.json"
    value = json.loads(files[name]) if is_manifest else list(map(json.loads, files[name].splitlines()))
    change(value)
    files[name] = json.dumps(value) if is_manifest else "\n".join(map(json.dumps, value))
    return zipped(path.with_name("edited.zip"), files)


@pytest.fixture
def elsewhere(tmp_path_factory, monkeypatch):
    """Bundles the working folder's runs, deletes that folder, and goes to an empty one without a network."""

    def go(here, *models):
        folder = tmp_path_factory.mktemp("reviewer")
        refeval.bundle(folder / "runs.zip", *models)
        monkeypatch.chdir(folder)
        shutil.rmtree(here)
        monkeypatch.delattr(socket, "socket")
        return folder / "runs.zip"

    return go


@pytest.fixture
def bundle(forty, here, elsewhere):
    keep_run("ours", forty(), MOST_RIGHT)
    return elsewhere(here)


def test_a_bundle_verifies_and_writes_nothing(bundle, command):
    assert "75.0             75.0     reproduced" in command("verify", bundle)
    assert refeval.verify(bundle).reproduced.all()
    assert list(bundle.parent.iterdir()) == [bundle]


def test_a_changed_answer_names_the_scores_and_the_sample(bundle, command):
    changed = edited(bundle, "answers/", lambda rows: rows[32]["answer"].update(text="[10, 10, 50, 82]"))
    said = command("verify", changed, fails=True)
    assert "ACC@0.5: 75 (n 40) in the bundle, 77.5 (n 40) when scored again" in said
    assert "ACC@0.5 of far: 80 (n 10) in the bundle, 90 (n 10)" in said
    assert "of near" not in said
    assert "read otherwise: '32'" in said
    assert "parser" not in said


def test_a_better_parser_is_named_as_the_cause(forty, here, elsewhere, command, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("refeval.parsing.answers.scan", lambda *_, **__: RawShapes())
        keep_run("ours", forty(), MOST_RIGHT)
        bundle = elsewhere(here)
    assert "the cause is that this release's parser" in refeval.verify(bundle).problems.item()[0]
    assert "ACC@0.5: 0 (n 40) in the bundle, 75 (n 40)" in command("verify", bundle, fails=True)


@pytest.mark.parametrize(
    ("prefix", "change", "words"),
    [
        ("manifest", lambda m: m["runs"][0]["scores"][0].update(value=0.99), "99 (n 40) in the bundle"),
        ("manifest", lambda m: m["runs"][0]["scores"][0].update(ci_low=0.7), "the interval differs"),
        ("manifest", lambda m: m["runs"][0].update(scores=[]), "lacks its headline score"),
        ("manifest", lambda m: m["runs"][0]["split"].update(protocol="official"), "signature does not say"),
        ("manifest", lambda m: m["runs"][0]["split"].update(task=None), "scored as another"),
        ("manifest", lambda m: m["runs"][0]["scored_as"].update(family=3), "cannot be scored"),
        ("manifest", lambda m: m["runs"][0].update(samples_file="../x"), "is missing from the bundle"),
        ("manifest", lambda m: m["runs"][0].update(repeats=10**12), "40 answers for 40 samples"),
        ("manifest", lambda m: m.update(runs=[]), "lists no run"),
        ("manifest", lambda m: m.update(format=2), "newer refeval"),
        ("answers/", lambda rows: rows[0]["answer"].update(reasoning="Hm."), "was changed after"),
        ("answers/", lambda rows: rows.pop(), "39 answers for 40 samples"),
        ("answers/", lambda rows: rows.reverse(), "stands where"),
        ("answers/", lambda rows: rows[3].update(answer=7), "line 4: not as a bundle has it"),
        ("samples/", lambda rows: rows[0].update(size=[10**6, 10**6]), "past the limit"),
        ("samples/", lambda rows: rows[0].update(mask={"size": [100, 200], "counts": "0"}), "do not add up"),
    ],
)
def test_any_other_change_fails_with_its_cause(bundle, command, prefix, change, words):
    assert words in command("verify", edited(bundle, prefix, change), fails=True)


def swap_names(manifest):
    first, *_, second = manifest["runs"]
    first["model"], second["model"] = second["model"], first["model"]
    first["scored_as"]["name"], second["scored_as"]["name"] = first["model"], second["model"]


def drop_a_run(manifest):
    del manifest["sha256"][manifest["runs"].pop()["answers_file"]]


def sign_as(old, new):
    return lambda m: m["runs"][0].update(signature=m["runs"][0]["signature"].replace(old, new))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (swap_names, "as the answers of another run"),
        (drop_a_run, "lists no run for"),
        (sign_as("benchmark:custom", "benchmark:refcoco"), "benchmark:custom, which its signature"),
        (sign_as("family:generic-unit", "family:gemini"), "family:generic-unit, which its signature"),
    ],
)
def test_an_edited_manifest_of_a_released_bundle_fails(here, command, change, words):
    released = shutil.copy(CHECKOUT / "tests/stored/project-1/bundle.zip", here / "released.zip")
    assert words in command("verify", edited(released, "manifest", change), fails=True)


def test_any_edit_of_the_manifest_fails(bundle, command):
    changed = edited(bundle, "manifest", lambda m: m["runs"][0].update(template="Another prompt."))
    assert "manifest.json was changed" in command("verify", changed, fails=True)
    files = {name: content for name, content in contents(changed).items() if name != "manifest.sha256"}
    assert "manifest.json was changed" in command("verify", zipped(changed, files), fails=True)


@pytest.mark.parametrize("prefix", ["answers/", "samples/"])
@pytest.mark.parametrize("is_blank", [True, False])
def test_a_file_that_repeats_itself_is_not_read_into_memory(bundle, prefix, is_blank):
    files = contents(bundle)
    name = next(name for name in files if name.startswith(prefix))
    line = b"\n" if is_blank else files[name].splitlines(keepends=True)[0]
    zipped(bundle, files | {name: line * (10_000_000 // len(line))})
    refeval.verify(CHECKOUT / "tests/stored/bundle-1.zip")  # for its imports
    tracemalloc.start()
    try:
        (state,) = refeval.verify(bundle).state
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (state, peak < 2_000_000) == ("not checked", True)


def test_a_path_in_a_bundle_is_not_opened(bundle, command):
    Image.new("RGB", (200, 100)).save("own.png")
    changed = edited(bundle, "samples/", lambda rows: rows[0].update(size=None, path="own.png"))
    assert "The image 0.png is needed" in command("verify", changed, fails=True)


def test_a_missing_plugin_is_named(bundle, command):
    def from_a_plugin(manifest):
        manifest["runs"][0]["plugins"] = ["refeval-signs 1.0"]
        manifest["runs"][0]["split"]["entry"]["name"] = "signs"

    said = command("verify", edited(bundle, "manifest", from_a_plugin), fails=True)
    assert "'signs' is not installed here. It came from 'refeval-signs 1.0'." in said
    assert "not checked" in said


@pytest.mark.parametrize(
    ("added", "method", "words"),
    [
        ({"../outside": b""}, zipfile.ZIP_DEFLATED, "leads out of the archive"),
        ({"/absolute": b""}, zipfile.ZIP_DEFLATED, "leads out of the archive"),
        ({"zeros": 40_000_000}, zipfile.ZIP_DEFLATED, "past the limit"),
        ({}, zipfile.ZIP_BZIP2, "another method"),
        ({"manifest.json": b"[" * 100_000}, zipfile.ZIP_DEFLATED, "not as a bundle has it"),
    ],
)
def test_an_archive_is_foreign_input(bundle, command, added, method, words):
    files = contents(bundle) | {name: bytes(content) for name, content in added.items()}
    assert words in command("verify", zipped(bundle, files, method), fails=True)
    assert list(bundle.parent.iterdir()) == [bundle]


def test_a_file_that_is_cut_short_or_no_bundle(bundle, command):
    bundle.write_bytes(bundle.read_bytes()[:-100])
    assert "cut short" in command("verify", bundle, fails=True)
    assert "not a bundle" in command("verify", zipped(bundle, {"a": b""}), fails=True)


def test_a_bundle_that_was_unpacked_and_zipped_again_verifies(bundle, command):
    files = {f"runs/{name}": content for name, content in contents(bundle).items()}
    command("verify", zipped(bundle, files | {"__MACOSX/runs/._manifest.json": b"\0"}))


def test_nothing_of_the_machine_is_in_it_and_sizes_come_from_the_images(here, elsewhere, command):
    rows = [row | {"image": str(here / "toy" / row["image"])} for row in toy_rows(here / "toy", 8)]
    split = split_of("custom", write(here / "toy/test.jsonl", rows))
    url = "https://gpu7.example.org:8000/v1"

    def answer(position, sample):
        if position == 0:
            return Answer(error=f"Cannot connect to {url}")
        return Answer(text="[0, 0, 0.3, 0.7]", url=url, served_model=f"{here}/a/last", key="journal-key")

    entry = {"api_url": url, "extra_body": {"user": "secret-token", "top_k": 5}, "api_key_env": "OUR_KEY"}
    for name in (f"{here}/a/last", f"{here}/b/last"):
        keep_run(name, split, answer, family="generic-unit", model=name, **entry)
    bundle = elsewhere(here)

    text = "".join(name + content.decode() for name, content in contents(bundle).items())
    for private in (
        here.name,
        here.parts[1] + "/",
        "gpu7",
        "secret-token",
        "OUR_KEY",
        f"/{getpass.getuser()}",
    ):
        assert private not in text
    assert '"top_k": 5' in text
    verdicts = json.loads(command("verify", bundle, "--json"))
    assert [verdict["model"] for verdict in verdicts] == ["last", "last (2)"]


def test_repeats_missing_answers_and_imported_geometry(forty, here, elsewhere, command):
    keep_run("sampled", forty(), MOST_RIGHT, right_when(lambda n: n % 2), lambda *_: None)
    write(here / "file.jsonl", [{"id": n, "boxes": [[50, 100, 250, 500 + 10 * n]]} for n in range(25)])
    scoring = {"source": "forty.jsonl", "read_as": "qwen3-vl", "only_predicted": True}
    refeval.score("custom", "file.jsonl", name="imported", **scoring)
    keep_run("private", forty(), MOST_RIGHT)
    bundle = elsewhere(here, "sampled", "imported")
    verdicts = json.loads(command("verify", bundle, "--json"))
    assert [(v["model"], v["value"], v["partial"]) for v in verdicts] == [
        ("sampled", pytest.approx((0.75 + 0.5) / 3), False),
        ("imported", 1, True),
    ]
    changed = edited(bundle, "answers/1", lambda rows: rows[41].pop("answer"))
    assert "sd 38.18813) in the bundle" in command("verify", changed, fails=True)


@pytest.mark.slow
def test_a_segmenters_masks_travel_with_the_answers(project, toy, server, elsewhere, command):
    server.reply = sloppy_reply
    rows = list(map(json.loads, (project / toy["source"]).read_text().splitlines()))
    for row in rows:
        x1, y1, x2, y2 = row["boxes"][0]
        row["mask"] = [[x1, y1, x2, y1, x2, y2, x1, y2]]
    write(project / toy["source"], rows)
    project.configure([server.entry(segmenter="box")], [toy | {"tasks": ["mask"]}]).snakemake()
    expected = project.scores()["cIoU"]
    bundle = elsewhere(project.folder)
    assert "127.0.0.1" not in str(contents(bundle))
    assert 0 < refeval.verify(bundle).value.item() == expected
    changed = edited(bundle, "answers/", lambda rows: rows[0]["answer"].update(text="[0, 0, 1, 1]"))
    assert "read otherwise: '0'" in command("verify", changed, fails=True)


@pytest.mark.slow
def test_captions_need_java(java, forty, here, elsewhere, command, monkeypatch):
    keep_run("teller", forty(task="bbox"), lambda n, _: Answer(text=f"a thing {n // 2}"))
    bundle = elsewhere(here)
    monkeypatch.undo()
    command("verify", bundle)
    monkeypatch.setenv("PATH", "")
    said = command("verify", bundle, fails=True)
    assert "not checked" in said
    assert "Java" in said


@pytest.mark.parametrize(
    ("benchmark", "source", "predictions", "keys"),
    [
        ("reasonseg", "source", "predictions.val.jsonl", {"split": "val"}),
        ("groundingme", "source", "answers.pixels.jsonl", {"family": "generic-pixel"}),
        ("where2place", "source", "official_answers.jsonl", {}),
        ("humanref", "annotations.jsonl", "pred_points.jsonl", {"task": "point"}),
        ("grefcoco", ".", "pred_masks.jsonl", {"task": "mask", "split": "val"}),
    ],
)
def test_every_kind_of_truth_travels(here, elsewhere, command, benchmark, source, predictions, keys):
    files = {"source": DATA / benchmark / source, "predictions": DATA / benchmark / predictions}
    (run,) = refeval.score(benchmark, name="ours", protocol="official", **files, **keys).runs
    bundle = elsewhere(here)
    assert str(CHECKOUT) not in str(contents(bundle))
    (verdict,) = json.loads(command("verify", bundle, "--json"))
    assert verdict["value"] == run.score().value > 0


def test_the_name_of_the_file_cannot_be_forgotten(forty, command):
    keep_run("ours", forty(), MOST_RIGHT)
    assert "ends in .zip" in command("bundle", "ours", fails=True)


def test_the_real_answers_of_qwen(shared, here, elsewhere, command):
    data = shared / "data/refcoco"
    answers = data / "answers/qwen2.5-vl-7b.refcoco_val.jsonl"
    scoring = {"split": "val", "source": data / "annotations", "family": "qwen2.5-vl", "only_predicted": True}
    refeval.score("refcoco", answers, name="qwen", **scoring)
    bundle = elsewhere(here)
    (verdict,) = json.loads(command("verify", bundle, "--json"))
    assert verdict["value"] == 0.899
    changed = edited(bundle, "answers/", lambda rows: rows[0]["answer"].update(text="[0, 0, 1, 1]"))
    said = command("verify", changed, fails=True)
    assert "ACC@0.5: 89.9 (n 2,000) in the bundle, 89.85 (n 2,000) when scored again" in said


def test_a_bundle_of_format_1_still_verifies(command):
    """Never make the file again: if this fails, so will the bundles that users have sent out."""
    (verdict,) = json.loads(command("verify", CHECKOUT / "tests/stored/bundle-1.zip", "--json"))
    assert (verdict["model"], verdict["value"]) == ("ours", 0.625)
