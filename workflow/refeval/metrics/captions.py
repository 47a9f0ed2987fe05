"""BLEU, METEOR, ROUGE-L and CIDEr over the whole corpus, from pycocoevalcap's per-caption statistics."""

import functools
import subprocess
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor import meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from refeval.core.errors import UserError
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Prediction, Sample
from refeval.metrics import JAVA_ADVICE
from refeval.metrics.measurement import Floats, Measurement, Metric, mean
from refeval.metrics.scorer import ScoringOptions

# METEOR 1.5's parameters for English, and its weights for exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


def _bleu_terms(caption: str, references: list[str]) -> list[float]:
    counts = cook_test(caption, cook_refs(references), eff="closest")
    return [*counts["correct"], *counts["guess"], counts["testlen"], counts["reflen"]]


def _bleu(order: int, sums: Floats) -> Floats:
    """With the two small constants by which pycocoevalcap avoids dividing by zero."""
    precisions = (sums[..., :order] + 1e-15) / (sums[..., 4 : 4 + order] + 1e-9)
    length_ratio = (sums[..., 8] + 1e-15) / (sums[..., 9] + 1e-9)
    result: Floats = precisions.prod(axis=-1) ** (1 / order) * np.exp(np.minimum(1 - 1 / length_ratio, 0))
    return result


def _meteor_terms(captions: list[str], references: list[list[str]]) -> Floats:
    """Per side (caption, reference): weighted matches, weighted length and matches; then the chunks."""
    counts = np.array(meteor_statistics(captions, references))
    lengths, function_words, chunks, matches = counts[:, 0:2], counts[:, 2:4], counts[:, 20], counts[:, 21:23]
    by_stage = counts[:, 4:20].reshape(-1, 4, 2, 2)  # stage, content or function word, side
    weighted_matches = np.einsum("nskd,s,k->nd", by_stage, _STAGE_WEIGHTS, [_DELTA, 1 - _DELTA])
    weighted_lengths = _DELTA * (lengths - function_words) + (1 - _DELTA) * function_words
    is_whole = (matches == lengths).all(axis=1) & (chunks == 1)  # one unbroken match has no penalty
    return np.column_stack([weighted_matches, weighted_lengths, matches, np.where(is_whole, 0, chunks)])


def _meteor(sums: Floats) -> Floats:
    with np.errstate(all="ignore"):
        precision, recall = sums[..., 0] / sums[..., 2], sums[..., 1] / sums[..., 3]
        harmonic_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = sums[..., 6] / sums[..., 4:6].mean(axis=-1)
        result: Floats = np.nan_to_num(harmonic_mean * (1 - _GAMMA * fragmentation**_BETA))
    return result


def _cider(captions: list[str], references: list[list[str]]) -> Floats:
    if not any(text for texts in references for text in texts):
        return np.zeros(len(captions))
    _, scores = Cider().compute_score(
        dict(enumerate(references)), {n: [text] for n, text in enumerate(captions)}
    )
    return np.asarray(scores, float)


def measure_captions(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    texts = [prediction.caption or "" for prediction in predictions]
    tokenized = iter(tokenize([*texts, *(text for sample in samples for text in sample.references)]))
    captions = list(islice(tokenized, len(samples)))
    references = [list(islice(tokenized, len(sample.references))) for sample in samples]

    everyone = np.ones(len(samples), bool)
    bleu_terms = np.array(list(map(_bleu_terms, captions, references)), float)
    rouge = [
        Rouge().calc_score([caption], texts) if caption else 0.0
        for caption, texts in zip(captions, references, strict=True)
    ]
    metrics = [
        *(
            Metric(f"Bleu_{order}", bleu_terms, everyone, functools.partial(_bleu, order))
            for order in range(1, 5)
        ),
        Metric("METEOR", _meteor_terms(captions, references), everyone, _meteor),
        mean("ROUGE_L", rouge),
        mean("CIDEr", _cider(captions, references), is_share=False),
    ]
    notes = ["CIDEr's groups and intervals keep the whole split's document frequencies."]
    if PROTOCOLS[options.protocol].scores_captions_alone:
        alone = {metric.name: metric.combine(metric.terms) for metric in metrics}
        alone["CIDEr"] = np.concatenate([_cider([c], [r]) for c, r in zip(captions, references, strict=True)])
        metrics += [
            mean(f"{name}_sample_mean", values, is_share=name != "CIDEr") for name, values in alone.items()
        ]
        notes.append("EvalScope scores each caption alone (_sample_mean), where CIDEr is 0 by construction.")
    outcomes = ["captioned" if prediction.status == "ok" else prediction.status for prediction in predictions]
    return Measurement(metrics, "CIDEr", outcomes, notes=notes)


# pycocoevalcap's two Java programs, run without its wrappers.
# The wrappers write into site-packages, let a stray line break shift every later caption, and wait for ever
# on a JVM that has died. Here each program gets clean lines and a time limit, and must give back as many
# lines as it was given.

_TOKENIZER_JAR = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
_METEOR_JAR = Path(meteor.__file__).with_name(meteor.METEOR_JAR)
_SECONDS_TO_START = 300
_SECONDS_A_LINE = 0.2


def _through_java(name: str, arguments: Sequence[str], lines: Sequence[str]) -> list[str]:
    command = ["java", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US", *arguments]
    given = "".join(line + "\n" for line in lines).encode(errors="replace")
    limit = _SECONDS_TO_START + _SECONDS_A_LINE * len(lines)
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=limit, check=False)
    except FileNotFoundError:
        raise UserError(JAVA_ADVICE) from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{name} did not finish in {limit:.0f} s, and was stopped. Run again.") from None
    output = done.stdout.decode("utf-8", "replace").split("\n")[:-1]
    if done.returncode or len(output) != len(lines):
        cause = " ".join((done.stderr or done.stdout).decode("utf-8", "replace").split())[:300]
        raise UserError(
            f"{name} gave {len(output):,} lines for {len(lines):,} (exit status {done.returncode}: {cause}). "
            "It needs a working Java and 2 GB of memory."
        )
    return output


def tokenize(texts: Sequence[str]) -> list[str]:
    """Lower-case tokens without punctuation, as in COCO's caption evaluation."""
    one_line_each = [" ".join(text.replace("\0", " ").split()) for text in texts]
    arguments = [
        "-cp",
        str(_TOKENIZER_JAR),
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in ptbtokenizer.PUNCTUATIONS)
        for line in _through_java("The tokenizer", arguments, one_line_each)
    ]


def meteor_statistics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
    """METEOR's counts for each tokenized caption against its best reference."""
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", "") for text in (*texts, caption))])
        for caption, texts in zip(captions, references, strict=True)
    ]
    arguments = ["-Xmx2G", "-jar", str(_METEOR_JAR), "-", "-", "-stdio", "-l", "en", "-norm"]
    return [[float(count) for count in line.split()] for line in _through_java("METEOR", arguments, lines)]
