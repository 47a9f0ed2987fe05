"""Finding out how a served model writes coordinates, from images whose targets are known."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.backends.base import RequestBackend
from refeval.backends.job import InferenceJob
from refeval.backends.openai import OpenAI
from refeval.config.validation import validated_entry
from refeval.core.advice import for_python
from refeval.core.errors import UserError
from refeval.core.records import Answer
from refeval.families import Spec
from refeval.inference import probe as probing
from refeval.inference.asking import Asking
from refeval.inference.journal import journals_of
from refeval.inference.rounds import Question
from refeval.scoring.audit import as_yaml

_IMAGES = 20


@dataclass(frozen=True)
class Probe:
    family: str | None  # the name of the family that fits, or of the nearest where fields differ
    reading: Spec | None
    asked_as: str
    hits: int
    pictures: int
    config: str  # lines for the model's entry
    readings: dict[str, float]  # each coordinate format's mean fit, best first
    example: str | None


def _trial(entry: RequestBackend) -> probing.Trial:
    """Its answers are not kept: this probe is about what the endpoint does now."""
    job = InferenceJob({})
    with tempfile.TemporaryDirectory() as scratch, job.shared:
        folder = Path(scratch)

        def ask(model: RequestBackend, questions: Sequence[Question]) -> list[Answer]:
            journal = journals_of(model, "standard", None, folder)[0]
            return Asking.quiet(model, job, journal).last_answers(questions)

        return probing.probe(entry, probing.drawn_samples(folder, _IMAGES), folder, ask)


@for_python
def probe(model: str, api_url: str, **model_keys: Any) -> Probe:
    """Ask for a red rectangle in 20 images, and try every coordinate format on the answers.

    If they are in another family's format, that family's own prompt is tried too.

    Args:
        model: The served model's name.
        api_url: An OpenAI-compatible endpoint, such as `http://localhost:8000/v1`.
        **model_keys: Keys of the model's entry, such as `family` or `api_key_env`.

    Returns:
        What was found. `family` is the name of the one that fits, or None; `config` has the lines for the
        model's entry; `readings` has each coordinate format's mean fit.

    Raises:
        UserError: For a mistake in the arguments, or if most requests fail.
    """
    keys: dict[str, Any] = {"name": model, "backend": OpenAI.backend, "model": model, "api_url": api_url}
    keys = validated_entry("models", keys | {"concurrency": 4, "retries": 4, **model_keys})
    entry = OpenAI(**{name: value for name, value in keys.items() if name != "backend"})
    entry.check()
    trial = _trial(entry)
    if trial.failure:
        raise UserError(trial.failure)
    found, lines = trial.reading, [f"family: {as_yaml(trial.asked_as)}"]
    if found and not trial.fits_as_asked:
        lines.append(f"read_as: {as_yaml(found)}")
    return Probe(
        family=str(found["base"]) if isinstance(found, Mapping) else found,
        reading=found,
        asked_as=as_yaml(trial.asked_as),
        hits=trial.hits,
        pictures=len(trial.answers),
        config="\n".join(lines) if found else "",
        readings={as_yaml(spec): round(mean, 3) for spec, mean in trial.readings},
        example=next((answer.text[:200] for answer in trial.answers if answer.text), None),
    )
