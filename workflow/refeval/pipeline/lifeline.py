"""Ending a process when the one that started it is gone, so that a killed command stops paying.

The starter holds a lock on a file of this machine, which the system frees however it ends.
"""

import contextlib
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from refeval.files.atomic import locked

_VARIABLE = "REFEVAL_LIFELINE"


@contextlib.contextmanager
def lifeline() -> Iterator[dict[str, str]]:
    """Gives the environment for processes that are to end with this block, or with this process."""
    descriptor, name = tempfile.mkstemp(prefix="refeval-")
    os.close(descriptor)
    with contextlib.ExitStack() as held:
        held.callback(Path(name).unlink, missing_ok=True)
        try:
            held.enter_context(locked(Path(name)))
        except OSError:  # a file system without locks
            name = ""
        yield {_VARIABLE: name}


def end_with_starter(ending: signal.Signals) -> None:
    """This process gets that signal as soon as its starter's lifeline ends."""

    def wait(path: Path) -> None:
        with locked(path, shared=True):
            with contextlib.suppress(OSError):
                path.unlink()
            os.kill(os.getpid(), ending)

    if name := os.environ.pop(_VARIABLE, ""):
        threading.Thread(target=wait, args=(Path(name),), daemon=True).start()
