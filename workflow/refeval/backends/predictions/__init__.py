"""The `predictions` backend: answers that were made elsewhere, from files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from refeval.backends.base import Backend
from refeval.benchmarks.split import Split
from refeval.core.config_keys import ConfigError, about, key
from refeval.core.errors import UserError, nearest_hint
from refeval.core.tasks import TASKS
from refeval.families import guess_family
from refeval.files.text import check_encoding

_FILE = {
    "type": "object",
    "additionalProperties": False,
    "required": ["benchmark", "path"],
    "properties": {
        "benchmark": {"type": "string", "description": "A benchmark's label or name."},
        "split": {"type": "string", "description": "Needed where the benchmark lists several."},
        "task": {"type": "string", "enum": list(TASKS)},
        "path": {"type": "string", "format": "path"},
        "encoding": {
            "type": "string",
            "description": "Of a file that is not UTF-8 or UTF-16, such as cp1250.",
        },
    },
}


def _split_of(file: Mapping[str, str], splits: Sequence[Split]) -> Split:
    matches = [split for split in splits if split.entry.shown_name == file["benchmark"]]
    matches = matches or [split for split in splits if split.entry.name == file["benchmark"]]
    matches = [
        s for s in matches if file.get("split", s.name) == s.name and file.get("task", s.task) == s.task
    ]
    if len(matches) != 1:
        wanted = " ".join(file[name] for name in ("benchmark", "split", "task") if name in file)
        problem = "needs `split` and `task` to tell" if matches else "is not among `benchmarks`"
        raise UserError(f"{wanted} {problem}. {nearest_hint(wanted, map(str, splits))}")
    return matches[0]


@dataclass(frozen=True, kw_only=True)
class Predictions(Backend):
    backend: ClassVar[str] = "predictions"

    files: Sequence[Mapping[str, str]] = key(
        "The predictions to import: a list of `{benchmark, split, task, path, encoding}`. `split` and "
        "`task` are needed where the benchmark lists several, and `encoding` where the file is not UTF-8 or "
        "UTF-16.",
        see="files.md#predictions",
        minItems=1,
        items=_FILE,
    )

    def check(self) -> None:
        super().check()
        for number, file in enumerate(self.files):
            if not Path(file["path"]).is_file():
                raise ConfigError(["files", number, "path"], f"{file['path']}: no such file.")
            if "encoding" in file:
                with about("files", number, "encoding"):
                    check_encoding(file["encoding"])

    def encoding_of(self, path: Path) -> str | None:
        """What `files` states for this file."""
        stated = (
            file["encoding"] for file in self.files if "encoding" in file and Path(file["path"]) == path
        )
        return next(stated, None)

    @property
    def guessed_family(self) -> str | None:
        return guess_family(self.model)

    def assignments(self, splits: Sequence[Split]) -> list[tuple[Split, Path | None]]:
        found: dict[str, tuple[Split, Path | None]] = {}
        for number, file in enumerate(self.files):
            with about("files", number):
                split = _split_of(file, splits)
                if str(split) in found:
                    raise UserError(f"{split} already has a file.")
            found[str(split)] = (split, Path(file["path"]))
        return [(split, path) for split, path in found.values() if self.takes(split.task)]

    def method(self, protocol: str) -> str:
        return f"The predictions of {self.name} were imported"
