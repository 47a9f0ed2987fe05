"""What a Snakemake run shows on the terminal. Snakemake's log file has all of its own messages."""

import atexit
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from refeval.config.plan import Plan
from refeval.core.errors import printable
from refeval.pipeline import command
from refeval.pipeline.logs import SAYS_ERRORS, cause_in, reuse_lines
from refeval.pipeline.startup import Invocation
from refeval.pipeline.triggers import job_output

# Names a file that gets the run's outcome as JSON: the folder of its `results`, or its `errors`.
OUTCOME_VARIABLE = "REFEVAL_OUTCOME"
_WORTH_SHOWING = (
    "has been submitted",
    "Creating conda environment",
    "Terminating processes",
    "Unlocked",
)
_SECONDS_BETWEEN_PROGRESS = 30
_SECONDS_TO_NOTE_FAILURE = 15


class _TerminalFilter(logging.Filter):
    """Lets through what a user needs of Snakemake's messages, and notes why jobs failed."""

    def __init__(self, *, shows_all: bool) -> None:
        super().__init__()
        self._shows_all = shows_all
        self._last_progress = time.monotonic()
        self.has_jobs = False
        self.causes: dict[object, str] = {}  # by job
        self.held_back: list[str] = []  # Snakemake's account of failed jobs

    def _note_failure(self, record: logging.LogRecord) -> None:
        logs = [Path(log) for log in getattr(record, "log", ())]
        where = f" Its log is {logs[0]}." if logs else ""
        unknown = (
            f"A job of the rule {getattr(record, 'rule_name', '?')} ended without a message. It may have "
            f"been killed, or have run out of memory or time.{where}"
        )
        self.causes[getattr(record, "jobid", None)] = next(filter(None, map(cause_in, logs)), unknown)
        # The cause is the run's last line, which the other jobs may put off for hours.
        line = f"A job has failed, and the others go on.{where}"
        notice = threading.Timer(_SECONDS_TO_NOTE_FAILURE, _say, [line])
        notice.daemon = True
        if len(self.causes) == 1:
            notice.start()

    def filter(self, record: logging.LogRecord) -> bool:
        event = str(getattr(record, "event", ""))
        if event == "job_error":
            self._note_failure(record)
        elif event == "job_finished":  # on another attempt
            self.causes.pop(getattr(record, "job_id", None), None)
        if self._shows_all:
            return True
        if event == "progress" and time.monotonic() - self._last_progress > _SECONDS_BETWEEN_PROGRESS:
            self._last_progress = time.monotonic()
            return True
        if record.levelno >= logging.ERROR and self.has_jobs:
            if event != "job_error":
                self.held_back.append(record.getMessage())
            return False
        return record.levelno >= logging.WARNING or any(words in str(record.msg) for words in _WORTH_SHOWING)


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _write_outcome(**outcome: object) -> None:
    if path := os.getenv(OUTCOME_VARIABLE):
        Path(path).write_text(json.dumps(outcome), "utf-8")


class Messages:
    def __init__(
        self,
        invocation: Invocation,
        plan: Plan,
        notes: Sequence[str],
        shards: Sequence[str],
        receipts: Sequence[str],
    ) -> None:
        self._invocation, self._plan, self._notes = invocation, plan, notes
        self._shards, self._receipts = shards, receipts
        self._started = time.time()
        self._terminal = _TerminalFilter(shows_all=invocation.is_dry_run or invocation.is_verbose)
        self._has_failed = False
        self._unmade: set[str] = set()
        self._log: object = None
        if invocation.is_main_process and not invocation.is_module:  # or the terminal is another's
            for handler in logging.getLogger("snakemake.logging").handlers:
                if isinstance(handler, logging.StreamHandler) and not isinstance(
                    handler, logging.FileHandler
                ):
                    handler.addFilter(self._terminal)
            os.environ[SAYS_ERRORS] = "1"
            atexit.register(self._at_exit)

    def start(self) -> None:
        self._terminal.has_jobs = True
        for line in command.opening_lines(self._plan, self._notes):
            _say(line)

    def _reuse_notes(self) -> list[str]:
        """An inference job says itself what it reuses. These are of the jobs that did not run."""
        idle = [
            summary for summary in map(job_output, self._shards) if summary.get("finished", 0) < self._started
        ]
        parts = [
            (line, model, count - sum(failure["model"] == model for failure in summary["failures"]))
            for summary in filter(None, idle)
            for line, (model, count) in zip(summary["reuse_notes"], summary["requests"].items(), strict=True)
        ]
        return reuse_lines(parts)

    def _kept_folders(self) -> list[Path]:
        receipts = [job_output(path) for path in self._receipts if path not in self._unmade]
        return [Path(folder) for receipt in receipts for folder in receipt.get("folders", {}).values()]

    def succeed(self) -> None:
        plan = self._plan
        if not self._invocation.wants("write_report") or not (plan.results / "summary.txt").exists():
            return
        command.mark_as_latest(self._kept_folders())
        for line in self._reuse_notes():
            _say(line)
        command.print_closing_lines(plan, self._kept_folders())
        _write_outcome(results=str(plan.results.absolute()))

    def fail(self, log: object) -> None:
        self._has_failed, self._log = True, log
        self._unmade = self._invocation.unmade_outputs()

    def _say_why(self) -> None:
        for line in command.failure_lines(self._plan, len(self._kept_folders())):
            _say(line)
        if not self._terminal.causes:  # a job's cause is whole, or names its own log
            _say(f"Log: {self._log[0] if isinstance(self._log, list) and self._log else '.snakemake/log'}")
        causes = list(dict.fromkeys(self._terminal.causes.values())) or self._terminal.held_back[:1]
        for cause in causes:
            _say(f"Error: {cause}")
        _write_outcome(errors=causes)

    def _at_exit(self) -> None:
        """A cause comes after all else, and an idle run shows its scores."""
        if self._has_failed or self._terminal.causes:
            self._say_why()
        elif not self._terminal.has_jobs and self._invocation.had_nothing_to_do:
            for line in (*command.opening_lines(self._plan, self._notes), "Nothing to be done."):
                _say(line)
            self.succeed()
