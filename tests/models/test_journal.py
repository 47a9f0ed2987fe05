import resource
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from refeval import UserError
from refeval.backends.base import Backend
from refeval.core import masks
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.summaries import Weights
from refeval.inference.journal import Journal
from refeval.inference.segmenting import add_masks
from support.asking import ask

SETTINGS = {"backend": "openai", "model": "m"}


def store(journal, *answers):
    before = set(journal.folder.glob("*.jsonl"))
    with journal.appending() as append:
        for answer in answers:
            append(answer)
    (path,) = set(journal.folder.glob("*.jsonl")) - before
    return path


def test_a_segmenter_makes_each_mask_once(tmp_path, monkeypatch):
    made = []

    def segment(shapes):
        made.extend(shapes)
        return masks.from_boxes(shapes, (8, 8))

    sam = SimpleNamespace(look_at=lambda image: None, segment=segment)
    monkeypatch.setitem(sys.modules, "refeval.backends.local.sam", SimpleNamespace(Sam=lambda *_: sam))
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    sample = Sample(id="1", image="a.png", path=str(tmp_path / "a.png"), size=(8, 8))

    def areas(*sides):
        predictions = [Prediction(status="ok", boxes=((0, 0, side, side),)) for side in sides]
        options = {"multi_target": False, "weights": Weights("sam", "1"), "journal_root": tmp_path}
        add_masks(Backend(name="m"), [sample] * len(sides), predictions, **options)
        return [masks.area(prediction.mask) for prediction in predictions]

    assert areas(2, 3, 2) == [4, 9, 4]
    assert areas(4, 3) == [16, 9]
    assert [box[2] for box in made] == [2, 3, 4]


def test_a_file_cut_anywhere_keeps_every_whole_line(tmp_path):
    journal = Journal(tmp_path, SETTINGS)
    answers = {key: Answer(key=key, text=f"é\n{key}") for key in "abc"}
    path = store(journal, *answers.values())
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        whole_lines = max(content[: length + 1].count(b"\n") - 1, 0)
        assert journal.recall("abc") == dict(list(answers.items())[:whole_lines])


def test_a_later_job_writes_its_own_file_and_leaves_a_torn_one_alone(tmp_path):
    journal = Journal(tmp_path, SETTINGS)
    torn = store(journal, Answer(key="a", text="1"), Answer(key="b", text="2"))
    torn.write_bytes(content := torn.read_bytes()[:-5] + bytes(20))
    store(journal, Answer(key="b", text="3"))
    assert {key: answer.text for key, answer in journal.recall("ab").items()} == {"a": "1", "b": "3"}
    assert torn.read_bytes() == content


def test_a_newer_format_is_refused_rather_than_asked_again(tmp_path):
    journal = Journal(tmp_path, SETTINGS)
    store(journal).write_text('{"format": 99}\n')
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        journal.recall("a")


def test_a_full_disk_stops_the_asking_and_loses_only_what_is_in_flight(server, toy, project):
    model = server.entry(concurrency=2)
    code = f"from support.asking import ask; ask({model!r}, {toy!r})"
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        env=project.environment | {"PYTHONPATH": ":".join(sys.path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "cannot be written" in done.stderr
    assert 2 < len(server.asked) < 12
    assert not next(Path("answers").rglob("*.jsonl")).read_bytes().endswith(b"\n")

    assert all(answer.text for answer in ask(model, toy))
    assert len(server.asked) <= 12 + 2
