"""Giving each version of a series its own answers.

A server that is given new weights under its old name looks the same from outside. The first version
to run with some settings owns their answers, and any other gets a `revision` made of its own label.
"""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from refeval.backends.base import Backend, RequestBackend
from refeval.core import journal_keys
from refeval.core.digests import digest_of
from refeval.core.locations import ANSWERS


class _Owner(NamedTuple):
    series: str
    versions: list[str]  # several if the answers are older than these records, and the history has several


def _labels_in_history(series: str, answers: Path) -> set[str]:
    labels = set()
    for path in (answers / "history").glob("*.json"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            if (stored := json.loads(path.read_bytes()))["series"] == series:
                labels.add(stored["version"] or stored["date"])
    return labels


def _write_once(path: Path, text: str) -> None:
    """Of several processes, the first wins. In a read-only folder nobody does."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
        draft.write_text(text, "utf-8")
        try:
            os.link(draft, path)
        finally:
            draft.unlink()


def _training_run(model: Backend) -> str:
    """The series without the suffix that a variant adds to it."""
    return (model.series or "").removesuffix(f":{model.name.rpartition(':')[2]}")


class VersionOwners:
    def __init__(self, protocol: str, project: Path, *, claims: bool) -> None:
        """Without `claims`, as in a dry run, nothing is written."""
        self._protocol, self._answers, self._claims = protocol, project / ANSWERS, claims
        self._owners: dict[Path, _Owner] = {}
        self._series: dict[tuple[Path, str], str] = {}
        self.notes: list[str] = []

    def _owner(self, path: Path, journal: Path, series: str, label: str) -> _Owner:
        if path not in self._owners and not path.exists():
            # Answers from before owners were noted are those of a version in the history, if there is one.
            earlier = _labels_in_history(series, self._answers) if journal.exists() else set()
            self._owners[path] = _Owner(
                series, sorted(earlier) if earlier and label not in earlier else [label]
            )
            if self._claims:
                _write_once(path, json.dumps({"format": 1, **self._owners[path]._asdict()}))
        if not path.exists():
            return self._owners[path]
        stored = json.loads(path.read_bytes())
        return _Owner(stored["series"], stored["versions"])

    def with_own_answers(self, model: Backend) -> Backend:
        label = model.version or model.date
        # A local checkpoint's weights are in the journal's key already.
        if not (isinstance(model, RequestBackend) and model.series and label) or model.checkpoint:
            return model
        settings = model.answer_settings(self._protocol) | model.code_settings()
        path = self._answers / "versions" / f"{digest_of(settings)}.json"
        # Within one config, one version under one served name is one model, whichever series show it.
        series = self._series.setdefault((path, label), _training_run(model))
        owner = self._owner(path, self._answers / journal_keys.folder_name(settings), series, label)
        # A revision that names the version tells it from the others of its own series only.
        is_told_apart = journal_keys.names_version(model.revision, label)
        if owner.series == series and (label in owner.versions or is_told_apart):
            return model
        revision = journal_keys.version_revision(
            model.revision, label if owner.series == series else f"{series}+{label}"
        )
        self.notes.append(
            f"{model.name}: the answers with these settings are those of {owner.series} {owner.versions[0]}, "
            f"so {series} {label} gets its own, as `revision: {revision}`."
        )
        return self.with_own_answers(replace(model, revision=revision))
