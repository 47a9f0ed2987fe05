"""Keeping two jobs from sending the same request at the same time.

A job lists the keys that it is about to send in a file beside the journal, and holds a lock on that file.
This only saves requests, so a file system without locks goes on without it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from refeval.files.atomic import is_locked, locked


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
    folder = journal_folder / ".claims"
    claim = Claim(list(keys))
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError), locked(folder / "lock"):
            claim = _without_claimed(folder, keys)
            own = folder / f"{os.urandom(8).hex()}.claim"
            held.enter_context(locked(own))
            held.callback(own.unlink, missing_ok=True)
            own.write_text("\n".join(claim.keys))
        yield claim
