"""The viewer follows the kept runs. A page belongs to one state of them, and is answered from no other."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE
from refeval.files.watch import file_state
from refeval.metrics.statistics import forget_weights
from refeval.reports.formatting import format_score
from refeval.reports.main_table import MainTable, main_table
from refeval.reports.viewer.documents import Document
from refeval.store.query import all_runs, runs_among
from refeval.store.runs import KeptRun
from refeval.store.samples import SampleIndex, Selection
from refeval.store.terms import is_sum_over_samples

if TYPE_CHECKING:  # it loads the parser, which the first page need not wait for
    from refeval.store.under_way import RunUnderWay

_CHANGED = "The kept runs have changed since this page was loaded."
_REST = 10  # progress is worked out from the journals, and not again for this many times as long as that took
_SECONDS_TO_SERVE_PAGE = 0.1  # reading the answers ahead would hold it up

Render = Callable[[Sequence[KeptRun], SampleIndex, Document, MainTable, bool], str]  # as `page.render_viewer`


class OutdatedError(Exception):
    """The state that a page was made from is no longer there."""


def _each(names: str | None) -> Sequence[str | None]:
    return [None] if names is None else [names, *(name.strip() for name in names.split(","))]


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The runs that `refeval view` was asked for."""

    project: Path
    models: Sequence[str] = ()
    benchmark: str | None = None
    split: str | None = None
    task: str | None = None

    def check(self, kept: Sequence[KeptRun]) -> None:
        """A name that matches nothing is an error, unless a run that is meant is under way."""
        try:
            runs_among(
                kept,
                self.models,
                benchmark=self.benchmark,
                split=self.split,
                task=self.task,
                project=self.project,
            )
        except UserError:
            if not self.runs_under_way():
                raise

    def among(self, kept: Sequence[KeptRun]) -> list[KeptRun]:
        """Name by name, since a model may have been forgotten, or a split not be kept yet."""
        found: list[KeptRun] = []
        for models in [[model] for model in self.models] or [[]]:
            own = set[KeptRun]()
            for benchmark, split, task in itertools.product(
                *map(_each, (self.benchmark, self.split, self.task))
            ):
                with contextlib.suppress(UserError):
                    own.update(
                        runs_among(
                            kept, models, benchmark=benchmark, split=split, task=task, project=self.project
                        )
                    )
            found += (run for run in kept if run in own)
        return list(dict.fromkeys(found))

    def runs_under_way(self) -> list["RunUnderWay"]:
        from refeval.store.under_way import runs_under_way

        def is_meant(run: "RunUnderWay") -> bool:
            filters = ((self.benchmark, run.benchmark), (self.split, run.split), (self.task, run.task))
            is_named = not self.models or run.model in self.models
            return is_named and all(names is None or own in _each(names) for names, own in filters)

        return list(filter(is_meant, runs_under_way(self.project)))


def _state_of(runs: Sequence[KeptRun]) -> str:
    return digest_of(
        [[str(run), run.folder.name, run.record.finished, run.record.answers_sha256] for run in runs]
    )


class Snapshot:
    """One state of the runs. Their outcomes are held here, and their answers are read on demand."""

    def __init__(self, runs: Sequence[KeptRun], scope: Scope, render: Render) -> None:
        self.runs, self.state = runs, _state_of(runs)
        self._answers = [run.folder / ANSWERS_FILE for run in runs]
        self._as_read = list(map(file_state, self._answers))
        # A test of AP takes a minute on COCO, so there the scores are shown first, and the tests follow.
        self._is_tested = all(is_sum_over_samples(run) for run in runs if run.has_samples)
        with ThreadPoolExecutor(1) as pool:  # files are read while the tests resample
            index = pool.submit(SampleIndex, runs)
            table = main_table(runs, tested=self._is_tested)
        self.index = index.result()
        self.select = functools.lru_cache(maxsize=4)(functools.partial(Selection, self.index))
        facts: Document = {
            "state": self.state,
            "isOfSomeModels": bool(scope.models),
            "isOfSomeSplits": any((scope.benchmark, scope.split, scope.task)),
        }
        self._lock = threading.Lock()
        self._render = functools.partial(render, runs, self.index, facts)
        self.page = self._render(table, self._is_tested)
        self._preparing = threading.Timer(_SECONDS_TO_SERVE_PAGE, self._prepare_search)
        self._preparing.daemon = True
        if self._is_tested:
            self._preparing.start()

    def tested_page(self) -> str:
        with self._lock:
            if not self._is_tested:
                self.page = self._render(main_table(self.runs), True)
                self._is_tested = True
                self._preparing.start()
        return self.page

    def _prepare_search(self) -> None:
        forget_weights()
        with contextlib.suppress(OSError):  # a run was forgotten meanwhile
            self.index.prepare_search()

    @property
    def is_whole(self) -> bool:
        """None of its runs has been written over or forgotten."""
        return self._as_read == list(map(file_state, self._answers))

    def check(self) -> None:
        if not self.is_whole:
            raise OutdatedError(_CHANGED)


def _progress(run: "RunUnderWay") -> Document:
    return {
        "name": f"{run.model} on {run.benchmark} {run.split} {run.task}",
        "answered": run.answered,
        "total": run.total,
        "soFar": None if run.value is None else f"{run.metric} {format_score(run.value)} so far",
        "isRunning": run.state == "running",
    }


class Follower:
    """It holds the snapshot of the page that was loaded last, which serves for as long as it is whole."""

    def __init__(self, scope: Scope, render: Render) -> None:
        self._scope, self._render, self._lock = scope, render, threading.RLock()
        self._records: object = None
        self._runs: list[KeptRun] = []
        self.kept: list[KeptRun] = []  # all of the project's
        self._snapshot: Snapshot | None = None
        self._under_way: list[Document] = []
        self._rests_until = 0.0
        self.present_runs()

    def present_runs(self) -> list[KeptRun]:
        """They are opened again only when a record has come, gone or changed."""
        with self._lock:
            paths = (self._scope.project / KEPT_RUNS).glob(f"runs/*/*/{RECORD_FILE}")
            if (records := {path: file_state(path) for path in paths}) != self._records:
                self.kept = all_runs(self._scope.project)
                self._runs, self._records = self._scope.among(self.kept), records
            return self._runs

    def present(self) -> Snapshot:
        with self._lock:
            runs = self.present_runs()
            if not (self._snapshot and self._snapshot.state == _state_of(runs) and self._snapshot.is_whole):
                if self._snapshot and not self._snapshot.is_whole:
                    self._records = None  # answers are written before their record
                self._snapshot = None  # or two would be in memory at once
                self._snapshot = Snapshot(self.present_runs(), self._scope, self._render)
            return self._snapshot

    def of(self, state: str | None) -> Snapshot:
        """The snapshot that a page names, or else the present one."""
        snapshot = self._snapshot
        if not (snapshot and snapshot.state == state and snapshot.is_whole):
            if state is not None and state != _state_of(self.present_runs()):
                raise OutdatedError(_CHANGED)
            snapshot = self.present()
        if state not in (None, snapshot.state):
            raise OutdatedError(_CHANGED)
        return snapshot

    def news(self, state: str | None) -> Document:
        if (started := time.monotonic()) >= self._rests_until:
            self._under_way = list(map(_progress, self._scope.runs_under_way()))
            self._rests_until = started + _REST * (time.monotonic() - started)
        is_present = state == _state_of(self.present_runs())
        return {"news": "" if is_present else _CHANGED, "underWay": self._under_way}
