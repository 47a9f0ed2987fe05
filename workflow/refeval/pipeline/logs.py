"""The stages' messages, which go to the terminal and to a log, and a job's one message when it fails."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from refeval.core.advice import MessageFormatter
from refeval.core.errors import UserError
from refeval.core.lazy import collect_garbage_rarely
from refeval.core.names import first_names
from refeval.core.terminal import quiet_the_hub
from refeval.pipeline.lifeline import end_with_starter

_ERROR = "Error: "
# Set by a main process that reads the cause of a job's failure from its log, and prints it itself.
SAYS_ERRORS = "REFEVAL_SAYS_ERRORS"

_logger = logging.getLogger("refeval")


def reuse_lines(parts: Sequence[tuple[str, str, int]]) -> list[str]:
    """One line for all that needed no request. A part is its own line, its model and a count of answers."""
    if len(parts) < 2:
        return [line for line, _, _ in parts]
    models, reused = first_names(model for _, model, _ in parts), sum(count for _, _, count in parts)
    return [f"{models}: {reused:,} stored answers reused, with 0 requests to make for them."]


class _Terminal(logging.Filter):
    """Says a status line once, however many splits or benchmarks it holds for."""

    def __init__(self, held: list[str] | None) -> None:
        super().__init__()
        self._held, self._said = held, set[str]()
        self.reused: list[tuple[str, str, int]] = []  # the lines of work that needed no request

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            return not os.getenv(SAYS_ERRORS)
        if record.levelno > logging.INFO:
            return True
        line = record.getMessage()
        if reused := getattr(record, "reused", None):
            model, count = reused
            self.reused.append((line, model, count))
            return False
        is_new = line not in self._said
        self._said.add(line)
        if is_new and self._held is not None:
            self._held.append(line)
        return is_new and self._held is None


@contextmanager
def logging_to(log_file: Path, held: list[str] | None = None) -> Iterator[None]:
    """The caller's own logging is as it was afterwards. With `held`, status lines go there unshown."""
    log_file.parent.mkdir(parents=True, exist_ok=True)
    terminal, file = logging.StreamHandler(), logging.FileHandler(log_file, "w", "utf-8", errors="replace")
    terminal.setLevel(logging.INFO)
    terminal.addFilter(lines := _Terminal(held))
    shows_messages = _logger.propagate  # or another thread, or the caller's own handler, shows them
    level = _logger.level
    for handler in (terminal, file) if shows_messages else (file,):
        handler.setFormatter(MessageFormatter())
        _logger.addHandler(handler)
    _logger.propagate = False
    _logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        for line in reuse_lines(lines.reused):
            terminal.emit(logging.makeLogRecord({"msg": line}))
        for handler in (terminal, file):
            _logger.removeHandler(handler)
        with suppress(OSError):  # a full disk
            file.close()
        if shows_messages:
            _logger.propagate = True
            _logger.setLevel(level)


@contextmanager
def logged(log_file: str) -> Iterator[None]:
    """Around a job's imports and work. A failure ends the process, with its cause as the log's last line."""
    collect_garbage_rarely()
    end_with_starter(signal.SIGKILL)
    quiet_the_hub()
    logging.raiseExceptions = False  # a full disk must not bury the message that says so
    with logging_to(Path(log_file)):
        try:
            yield
        except (UserError, OSError) as error:
            _logger.error("%s%s", _ERROR, error)
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            _logger.debug("The traceback:", exc_info=True)
            _logger.error("%s%r. This is a fault in refeval; %s has the traceback.", _ERROR, error, log_file)
            sys.exit(1)


def cause_in(log_file: Path) -> str | None:
    """The message with which a job failed, to be the last thing that the run prints."""
    with suppress(OSError, IndexError):
        last = log_file.read_text("utf-8", "replace").splitlines()[-1]
        return last.removeprefix(_ERROR) if last.startswith(_ERROR) else None
    return None
