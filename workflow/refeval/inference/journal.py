"""The journal: every answer, kept as it arrives and never deleted.

A folder holds the answers to one set of settings. Each job appends to a new file of its own, which
is safe on a network file system. A file is a header line and then an answer a line.
"""

import contextlib
import fcntl
import functools
import logging
import os
import time
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from refeval.backends.base import RequestBackend
from refeval.core import journal_keys
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import ANSWERS
from refeval.core.records import Answer
from refeval.core.summaries import Weights
from refeval.files.atomic import is_locked, locked

FORMAT = 1
_CLAIMS = ".claims"
_SECONDS_BETWEEN_SYNCS = 1.0


log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    format: int
    settings: dict[str, Any] = {}


class Journal:
    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        self.settings = dict(settings)
        self.folder = root / journal_keys.folder_name(settings)

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.jsonl"))

    def __iter__(self) -> Iterator[Answer]:
        for path in self.files:
            yield from (answer for answer, _ in answers_after(path, 0))

    def recall(self, keys: Container[str]) -> dict[str, Answer]:
        """The stored answers to these keys. Of two the earlier counts, unless the later was a redo."""
        answers: dict[str, Answer] = {}
        for answer in self:
            if answer.key in keys and answer.redo > answers.setdefault(answer.key, answer).redo:
                answers[answer.key] = answer
        return answers

    def of_same_backend(self) -> Iterator["Journal"]:
        """The stored journals of this one's backend."""
        root = self.folder.parent
        for folder in sorted(root.glob(f"{self.settings['backend']}-*")):
            headers = (_header(path).settings for path in folder.glob("*.jsonl"))
            if settings := next(filter(None, headers), None):
                yield Journal(root, settings)

    @property
    def claims(self) -> int:
        """How many jobs are sending requests for it."""
        return len(list((self.folder / _CLAIMS).glob("*.claim")))

    def _with_lower_token_limits(self) -> Iterator["Journal"]:
        own = digest_of(journal_keys.without_token_limit(self.settings))
        for journal in self.of_same_backend() if "generation" in self.settings else ():
            is_lower = journal_keys.token_limit(journal.settings) < journal_keys.token_limit(self.settings)
            if is_lower and digest_of(journal_keys.without_token_limit(journal.settings)) == own:
                yield journal

    def finished_within_lower_limit(self, keys: Collection[str]) -> dict[str, Answer]:
        """Answers that ended by themselves under a lower `max_tokens`, and so would under this one."""
        found: dict[str, Answer] = {}
        own_limit = journal_keys.token_limit(self.settings)
        for journal in self._with_lower_token_limits():
            lower_limit = journal_keys.token_limit(journal.settings)
            with_room = (journal_keys.retry_key(key, "room") for key in keys)
            for answer in journal.recall({*keys, *with_room}).values():
                has_ended = answer.finish_reason or answer.completion_tokens is not None
                fits = (answer.completion_tokens or 0) < (own_limit if answer.more_room else lower_limit)
                if has_ended and fits and not (answer.is_cut_off or answer.is_empty):
                    key = journal_keys.first_try(answer.key)
                    found.setdefault(key, msgspec.structs.replace(answer, key=key, more_room=False))
        return found

    @contextlib.contextmanager
    def appending(self) -> Iterator[Callable[[Answer], None]]:
        """Give a function that has stored an answer when it returns."""
        path = self.folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}.jsonl"
        encoder = msgspec.json.Encoder()
        synced = time.monotonic()

        def write(record: object) -> None:
            nonlocal synced
            with _explaining_disk_errors(path):
                line = encoder.encode(record) + b"\n"
                while line:
                    line = line[file.write(line) :]
                # The write alone outlives a kill; the sync outlives the node.
                if time.monotonic() - synced > _SECONDS_BETWEEN_SYNCS:
                    os.fsync(file.fileno())
                    synced = time.monotonic()

        with _explaining_disk_errors(path):
            self.folder.mkdir(parents=True, exist_ok=True)
            file = path.open("xb", buffering=0)
        with file:
            write(_Header(FORMAT, self.settings))  # proves that answers can be kept before one is paid for
            yield write


@contextlib.contextmanager
def _explaining_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{path}: cannot be written ({error.strerror}). The answers so far are kept; "
            "make room and run again."
        ) from None


def _header(path: Path) -> _Header:
    with path.open("rb") as file:
        try:
            header = msgspec.json.decode(file.readline(), type=_Header)
        except (msgspec.DecodeError, UnicodeError):
            return _Header(FORMAT)
    if header.format > FORMAT:
        raise UserError(f"{path}: written in journal format {header.format} by a newer refeval. Upgrade.")
    return header


@functools.cache
def _warn_of_damage(path: Path) -> None:
    log.warning("Warning: %s has damaged lines. Their requests count as not yet answered.", path)


def answers_after(path: Path, offset: int) -> Iterator[tuple[Answer, int]]:
    """A file's answers from this byte on, each with where its line ends.

    A last line that a kill or a full disk tore is ignored, and its request is sent again.
    """
    _header(path)
    decoder = msgspec.json.Decoder(Answer)
    with path.open("rb") as file:
        end = file.seek(offset) or len(file.readline())
        for line in file:
            end += len(line)
            try:
                yield decoder.decode(line), end
            except (msgspec.DecodeError, UnicodeError):
                if line.endswith(b"\n") and line.strip():
                    _warn_of_damage(path)


def journals_of(
    model: RequestBackend, protocol: str, weights: Weights | None, project: Path = Path()
) -> list[Journal]:
    """One for each draw."""
    settings = model.answer_settings(protocol) | model.code_settings()
    settings = journal_keys.with_found_revision(settings, model.found.revision)
    settings = journal_keys.with_weights(settings, weights.identity if weights else None)
    return [
        Journal(project / ANSWERS, journal_keys.for_draw(settings, draw)) for draw in range(model.repeats)
    ]


# Keeping two jobs from sending the same request at the same time.
# A job lists the keys that it is about to send in a file beside the journal, and holds a lock on that file.
# This only saves requests, so a file system without locks goes on without it.


@dataclass
class Claim:
    keys: list[str]  # those that this job is to send
    rivals: list[Path] = field(default_factory=list)  # the claims that hold the others

    def wait_for_rivals(self) -> None:
        for path in self.rivals:
            with contextlib.suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)


def _without_claimed(folder: Path, keys: Sequence[str]) -> Claim:
    claim = Claim(list(keys))
    for path in folder.glob("*.claim"):
        with contextlib.suppress(FileNotFoundError):  # its job has just ended
            if not is_locked(path):
                path.unlink()  # its job was killed
            elif not (taken := set(path.read_text().split())).isdisjoint(claim.keys):
                claim = Claim([key for key in claim.keys if key not in taken], [*claim.rivals, path])
    return claim


@contextlib.contextmanager
def claiming(journal_folder: Path, keys: Sequence[str]) -> Iterator[Claim]:
    folder = journal_folder / _CLAIMS
    claim = Claim(list(keys))
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError), locked(folder / "lock"):
            claim = _without_claimed(folder, keys)
            own = folder / f"{os.urandom(8).hex()}.claim"
            held.enter_context(locked(own))
            held.callback(own.unlink, missing_ok=True)
            own.write_text("\n".join(claim.keys))
        yield claim
