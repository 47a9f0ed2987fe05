"""run.json: what is kept of a run as a whole. Stored, so fields may only be added."""

from typing import Any

from msgspec import Struct

from refeval.core.summaries import RunResult

KEPT_FORMAT = 1
RECORD_FILE = "run.json"
ANSWERS_FILE = "answers.parquet"


class KeptModel(Struct, kw_only=True):
    """How the answers came about."""

    id: str  # a digest of all settings that can change its scores, whatever the split; not of its name
    entry: dict[str, Any]  # as a config would state it
    method: str  # the start of its sentence in the methods paragraph
    answer_settings: dict[str, Any] = {}
    weights: dict[str, str] = {}  # the identity of each checkpoint, by its name
    sends_requests: bool = False
    has_own_prompt: bool = False  # the config replaced or added to its family's prompt


class KeptRecord(Struct, kw_only=True):
    format: int = KEPT_FORMAT
    finished: str  # ISO time, in UTC
    repeated: str | None = None  # when a later command last came to this same result
    model: KeptModel
    split: dict[str, Any]  # as `Split.settings` gives them
    scored_as: dict[str, Any] | None  # the fields of `ScoredModel`, with which it can be parsed again
    samples_file: str | None  # in splits/. None, like `scored_as`, if only an old run's scores were left
    packages: dict[str, str] = {}
    result: RunResult

    @property
    def last_run(self) -> str:
        """A name stands for the settings that it last ran with, even if nothing was left to do."""
        return self.repeated or self.finished
