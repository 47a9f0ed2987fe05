"""Caption metrics against pycocoevalcap's own classes, and its traps."""

import random
from pathlib import Path

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from refeval import UserError
from refeval.core.records import Prediction, Sample
from refeval.metrics import SCORERS, captions
from refeval.metrics.captions import measure_captions, tokenize
from refeval.metrics.scorer import ScoringOptions
from support import sources
from support.scoring import imported, samples_of, split_of
from support.sources import write

WORDS = [
    "the",
    "a",
    "on",
    "left",
    "man",
    "men",
    "guy",
    "red",
    "car",
    "automobile",
    "sitting",
    "sits",
    "next to",
]


def phrase(draw):
    return " ".join(draw.choices(WORDS, k=draw.randint(1, 7)))


@pytest.mark.parametrize("with_meteor", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_figures_equal_pycocoevalcaps(java, monkeypatch, with_meteor):
    if not with_meteor:  # it takes ten seconds to start, and the real captions' test runs it anyway
        monkeypatch.setattr("refeval.metrics.captions.meteor_statistics", lambda *_: [[0] * 23] * 60)
    draw = random.Random(0)
    references = [[phrase(draw) for _ in range(draw.randint(1, 3))] for _ in range(60)]
    captions = [texts[0] if draw.random() < 0.2 else phrase(draw) for texts in references]
    captions[:4] = ["", "...", "man ||| car\r\n(red)", "café 男人 😀"]
    samples = [Sample(id="", image="", references=tuple(texts)) for texts in references]
    predictions = [Prediction(status="ok" if text else "unparsed", caption=text or None) for text in captions]
    measured = measure_captions(
        samples, predictions, ScoringOptions(SCORERS["captions"], "bbox", protocol="evalscope")
    )

    corpus = dict(enumerate(references)), {n: [text] for n, text in enumerate(tokenize(captions))}
    theirs = {f"Bleu_{n}": pair for n, pair in enumerate(zip(*Bleu().compute_score(*corpus), strict=True), 1)}
    theirs["ROUGE_L"] = Rouge().compute_score(*corpus)
    if with_meteor:
        theirs["METEOR"] = Meteor().compute_score(*corpus)
    expected = {name: whole for name, (whole, _) in theirs.items()}
    expected |= {f"{name}_sample_mean": sum(each) / 60 for name, (_, each) in theirs.items()}
    expected |= {"CIDEr": Cider().compute_score(*corpus)[0], "CIDEr_sample_mean": 0}
    assert {
        metric.name: metric.value for metric in measured.metrics if metric.name in expected
    } == pytest.approx(expected)


def test_no_text_shifts_the_captions_after_it(java):
    breaks = ["\r", "\r\n", "\n", "\u2028", "\u2029", "\x0b", "\x0c", "\x85", "\x1c", "\0", " \ud800 "]
    texts = [text for mark in breaks for text in (f"Red{mark}car{mark}", "The man's hat.")]
    assert tokenize(["", *texts, ""]) == ["", *["red car", "the man 's hat"] * len(breaks), ""]


def test_nothing_is_written_into_site_packages(java):
    folder = Path(ptbtokenizer.__file__).parent
    before = folder.stat().st_mtime_ns  # it changes even for a file that is deleted again
    assert tokenize(["A cup."]) == ["a cup"]
    assert folder.stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "Java"),
        ("echo no memory >&2; exit 3", "gave 0 lines for 2 .exit status 3: no memory"),
        ("echo one", "gave 1 lines for 2"),
    ],
)
def test_a_missing_or_dying_java_is_reported(tmp_path, monkeypatch, script, message):
    if script:
        write(tmp_path / "java", f"#!/bin/sh\n{script}\n".encode()).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=message):
        tokenize(["one", "two"])


def test_a_java_that_hangs_is_stopped(tmp_path, monkeypatch):
    write(tmp_path / "java", b"#!/bin/sh\nwhile :; do :; done\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(captions, "_SECONDS_TO_START", 0)
    with pytest.raises(UserError, match="did not finish"):
        tokenize(["one"])


@pytest.mark.parametrize(
    "line",
    [
        {
            "doc_id": 1,
            "filtered_resps": ["a ball"],
            "input": "Describe.",
            "m": {"answer": ["x"], "ann_id": "11"},
        },
        {
            "index": 1,
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Describe."}]}],
            "model_output": {"choices": [{"message": {"content": "<think>Hm.</think>a ball"}}]},
            "metadata": {"question_id": "11"},
        },
    ],
    ids=["lmms-eval", "evalscope"],
)
def test_a_peers_caption_falls_on_its_object(tmp_path, line):
    split = split_of("refcoco", sources.lmms_lab(tmp_path), task="bbox")
    log = write(tmp_path / "log.jsonl", [line])
    parsed = imported(split, log, samples_of("refcoco", tmp_path, task="bbox"))
    assert {p.id: p.caption for p in parsed.predictions if p.status == "ok"} == {"11": "a ball"}
