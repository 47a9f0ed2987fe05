"""Looking at kept runs: their samples, the viewer and the report."""

import errno
import logging
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from refeval.api.inputs import Names, listed
from refeval.core.advice import for_python
from refeval.core.errors import UserError, check_choice
from refeval.core.locations import HISTORY
from refeval.files.atomic import write_file
from refeval.reports.viewer import coco_export, exports
from refeval.reports.viewer.exports import answer_fields
from refeval.store.query import all_runs, find_runs, members_of, replaced_among
from refeval.store.runs import KeptRun
from refeval.store.samples import Match, Query, SampleIndex, Selection, with_cases, wording
from refeval.store.selection import RunQuery

if TYPE_CHECKING:
    import pandas as pd

    from refeval.reports.viewer.following import Follower
    from refeval.reports.viewer.server import ViewerServer


USUAL_PORT = 8765
_PAGE_MARK = b"<h1>refeval</h1>"
_SAMPLE_COLUMNS = ("id", "image", "expression", "benchmark", "split", "task", "groups", "true_boxes")

log = logging.getLogger(__name__)


def _warn_of_lacking_samples(runs: Sequence[KeptRun]) -> None:
    if lacking := [str(run) for run in runs if not run.has_samples]:
        log.warning("Warning: only the scores of %s were kept, so it has no samples.", ", ".join(lacking))


def _check_is_ours(file: Path, *marks: bytes) -> None:
    """Each of our files of its kind holds one of these."""
    if file.is_file() and (held := file.read_bytes()) and not any(mark in held for mark in marks):
        raise UserError(f"{file} exists, is not refeval's, and is left as it is. Give another name.")


def _check_export(file: Path, export_format: str | None, runs: Sequence[KeptRun]) -> str:
    """Gives the format."""
    export_format = export_format or ("coco" if file.name.lower().endswith("coco.json") else "custom")
    check_choice("export format", export_format, exports.EXPORT_FORMATS)
    endings = (".json",) if export_format == "coco" else (".jsonl", ".json")
    if file.suffix.lower() not in endings:
        raise UserError(f"{file}: the export's name must end in {' or '.join(endings)}, or .html for a page.")
    for run in runs:
        source = run.record.split["entry"].get("source")
        for place in (file, coco_export.folder_of(file)):
            if source and (run.project / source).resolve().is_relative_to(place.resolve()):
                raise UserError(f"{place} is the source of {run.split_name}. Export under another name.")
    _check_is_ours(file, b'"verbatim":true', b"Samples chosen with refeval")
    return export_format


def select_samples(
    models: Names = (),
    *,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
    right: Names = (),
    wrong: Names = (),
    model: str | None = None,
    exclude: str | Path | None = None,
    limit: int | None = None,
    export: str | Path | None = None,
    export_format: str | None = None,
    **conditions: Any,
) -> tuple[int, list[Match]]:
    """How many samples meet the conditions, and those within the limit, which are exported if asked."""
    if limit is not None and limit < 1:
        raise UserError("limit: must be 1 or more.")
    if export_format and export is None:
        raise UserError("export format: name the file too, with `export`.")
    found = RunQuery(benchmark=benchmark, split=split, task=task, exclude=exclude, project=project)
    runs, known = found.whole_runs(listed(models)), {run.result.model for run in found.kept}
    means = dict(members_of(name, known) for name in listed(models))

    def members(names: Names) -> tuple[str, ...]:
        """A sample is right for a mean of models if it is right for each, and likewise wrong."""
        return tuple(each for name in listed(names) for each in means.get(name) or members_of(name, known)[1])

    shown = members(model or ())
    if shown[1:]:
        runs = [run for run in runs if run.result.model in (*shown, *members(right), *members(wrong))]
    conditions |= {
        "right": members(right),
        "wrong": members(wrong),
        "model": shown[0] if len(shown) == 1 else None,
    }
    _warn_of_lacking_samples(runs)
    selection = Selection(SampleIndex(runs), Query(exclusions=found.exclusions, **conditions))
    matches = selection.matches(0, limit)
    if export is not None and Path(export).suffix.lower() in (".html", ".htm") and not export_format:
        from refeval.reports.page import render_selection

        _check_is_ours(Path(export), _PAGE_MARK)
        write_file(Path(export), render_selection(matches))
    elif export is not None:
        file = Path(export)
        for note in exports.save(matches, _check_export(file, export_format, runs), file):
            log.warning("Warning: %s: %s", file, note)
    return len(selection), matches


def sample_records(matches: Sequence[Match]) -> Iterator[dict[str, Any]]:
    for match, cases in with_cases(matches):
        sample, data = match.sample, match.split.data
        values = (sample.id, sample.image, wording(sample), data.label, data.split, data.task)
        record: dict[str, Any] = dict(
            zip(_SAMPLE_COLUMNS, (*values, sample.groups, sample.boxes), strict=True)
        )
        if sample.classes:
            record["true_labels"] = sample.labels
        if data.task == "count":
            record["true_count"] = sample.count
        yield record | {"answers": {model: answer_fields(case) for model, case in cases.items()}}


def samples(
    *models: Names,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    model: str | None = None,
    right: Names = (),
    wrong: Names = (),
    all_wrong: bool = False,
    group: str | None = None,
    word: str | None = None,
    exclude: str | Path | None = None,
    outcome: str | None = None,
    min_iou: float | None = None,
    max_iou: float | None = None,
    search: str | None = None,
    image: str | None = None,
    id: str | int | None = None,
    sort: str | None = None,
    limit: int | None = None,
    export: str | Path | None = None,
    export_format: str | None = None,
    project: str | Path = ".",
) -> "pd.DataFrame":
    """The samples of kept runs that meet all of these conditions.

    `outcome`, the IoU range, a search in the answer and `sort` speak of the answer of `model`, else of a
    `wrong` model, else of a `right` one, else of any model.

    Args:
        models: Only their runs count. By default all do.
        benchmark: Only this benchmark, by its name or label.
        split: Only this split.
        task: Only this task.
        model: Show this model's answers.
        right: Samples that this model, or each of these, gets right.
        wrong: Samples that this model, or each of these, gets wrong. With `right`, a sample for which it
            has no prediction is left out, as in `compare`.
        all_wrong: Samples that no model gets right, baselines aside.
        group: Samples of this group.
        word: Samples with this whole word in the expression, or with any of several: "left,right".
        exclude: A file of samples to leave out: one a line, as `benchmark/split/id`, or an image's name.
        outcome: Such as "hit" or "loose box", or "mistakes" for all that are wrong.
        min_iou: The least IoU, from 0 to 1.
        max_iou: The greatest IoU.
        search: Any text in the expression, the answer or the reasoning, in any case.
        image: An image's name; where none has that name, a part of one.
        id: A sample's id, or several with commas between them.
        sort: "iou" for the lowest first, or "iou-desc".
        limit: Only the first so many.
        export: Also write them to this file: a custom benchmark, COCO JSON, or an .html page with images.
        export_format: "custom" or "coco". By default "coco" for a name that ends in coco.json.
        project: The folder in which the runs are kept.

    Returns:
        A row for each sample. Its `answers` holds each model's outcome, values, answer, reasoning and shapes.
    """
    import pandas as pd

    _, matches = select_samples(
        listed(*models),
        benchmark=benchmark,
        split=split,
        task=task,
        model=model,
        right=right,
        wrong=wrong,
        all_wrong=all_wrong,
        group=group,
        word=word,
        exclude=exclude,
        outcome=outcome,
        min_iou=min_iou,
        max_iou=max_iou,
        search=search,
        image=image,
        id=None if id is None else str(id),
        sort=sort,
        limit=limit,
        export=export,
        export_format=export_format,
        project=project,
    )
    records = list(sample_records(matches))
    of_tasks = [name for name in ("true_labels", "true_count") if any(name in record for record in records)]
    return pd.DataFrame(records, columns=[*_SAMPLE_COLUMNS, *of_tasks, "answers"])


class Viewer:
    """A running viewer. It serves until `close`, the end of a `with` block, or the end of the process."""

    def __init__(self, server: "ViewerServer") -> None:
        self._server, self.url = server, server.url
        self._thread = threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until it is closed."""
        self._thread.join()

    def close(self) -> None:
        """Stop serving."""
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<refeval viewer at {self.url}>"


def _listening(follower: "Follower", port: int | None) -> "ViewerServer":
    from refeval.reports.viewer.server import ViewerServer

    try:
        return ViewerServer(follower, USUAL_PORT if port is None else port)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return ViewerServer(follower, 0)
        raise UserError(
            f"Port {port} cannot be used ({error.strerror}). `port: 0` picks a free one."
        ) from None


def open_browser(url: str) -> None:
    """Not where there is no screen, as over SSH: a text browser would take over the terminal."""
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


@for_python
def view(
    *models: Names,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    port: int | None = None,
    browser: bool = True,
    project: str | Path = ".",
) -> Viewer:
    """Serve the kept runs' scores and samples on 127.0.0.1, in the background, under a random token.

    Args:
        models: Only their runs count. By default all do.
        benchmark: Only this benchmark, by its name or label.
        split: Only this split.
        task: Only this task.
        port: 0 picks a free one. By default 8765, or a free one if that is taken.
        browser: Whether to open the page.
        project: The folder in which the runs are kept.

    Returns:
        The running viewer, with its `url`, `close()` and `wait()`. It can head a `with` block.
    """
    from refeval.reports.page import render_viewer
    from refeval.reports.viewer.following import Follower, Scope

    if port is not None and not 0 <= port <= 65535:
        raise UserError(f"port: {port} is not between 0 and 65535.")
    project = Path(project).absolute()  # the working folder may change while it serves
    scope = Scope(project=project, models=listed(*models), benchmark=benchmark, split=split, task=task)
    follower = Follower(scope, render_viewer)
    scope.check(follower.kept)
    _warn_of_lacking_samples(follower.present_runs())
    follower.present()  # so that a damaged run is an error here
    viewer = Viewer(server := _listening(follower, port))
    if browser:
        open_browser(server.single_use_url())
    return viewer


def report(
    *models: Names,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    output: str | Path = "report.html",
    project: str | Path = ".",
) -> Path:
    """Write the report of any kept runs, as one HTML file that opens offline and holds no local path.

    Args:
        models: Only their runs count, in this order. By default all do, in their present settings.
        benchmark: Only this benchmark, by its name or label.
        split: Only this split.
        task: Only this task.
        output: The file to write.
        project: The folder in which the runs are kept.

    Returns:
        The file's path.
    """
    from refeval.reports import history
    from refeval.reports.page import render_page

    if Path(output).is_dir():
        raise UserError(f"{output} is a folder. Name a file, such as {Path(output, 'report.html')}.")
    _check_is_ours(Path(output), _PAGE_MARK)
    runs = find_runs(listed(*models), benchmark=benchmark, split=split, task=task, project=project)
    replaced = [] if listed(*models) else replaced_among(runs)
    runs = [run for run in runs if run not in replaced]
    left_out = "Runs with a model's earlier settings are left out. `refeval table` lists them."
    folder = Path(project, HISTORY)
    if listed(*models) or benchmark or split or task:
        charts = history.charts_of(runs, folder, in_given_order=bool(listed(*models)))
    else:
        charts = history.charts(folder, runs, all_runs(project))
    write_file(Path(output), render_page(runs, charts, [left_out] if replaced else []))
    return Path(output)
