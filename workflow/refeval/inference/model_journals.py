"""Which journals hold a model's answers."""

from pathlib import Path

from refeval.backends.base import RequestBackend
from refeval.core import journal_keys
from refeval.core.locations import ANSWERS
from refeval.core.summaries import Weights
from refeval.inference.journal import Journal


def journals_of(
    model: RequestBackend, protocol: str, weights: Weights | None, project: Path = Path()
) -> list[Journal]:
    """One for each draw."""
    settings = model.answer_settings(protocol) | model.code_settings()
    settings = journal_keys.with_weights(settings, weights.identity if weights else None)
    return [
        Journal(project / ANSWERS, journal_keys.for_draw(settings, draw)) for draw in range(model.repeats)
    ]
