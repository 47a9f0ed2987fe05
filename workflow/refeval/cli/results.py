"""The commands that read kept runs as a whole: their flags, and what they print."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.core.errors import first_few, one_line
from refeval.core.terminal import shows_styles

if TYPE_CHECKING:
    from refeval.api.overlapping import Overlap

AddCommand = Callable[..., argparse.ArgumentParser]

_WORK_DIR_HELP = "where the runs are kept; by default here"


class _AddsToList(argparse.Action):
    """Given twice, as if given once with a comma. Several words after one flag could be models."""

    def __call__(self, _: object, options: argparse.Namespace, value: object, flag: object = None) -> None:
        setattr(options, self.dest, ",".join(filter(None, (getattr(options, self.dest, None), str(value)))))


def add_json(flags: argparse._ActionsContainer, what: str) -> None:
    flags.add_argument("--json", dest="as_json", action="store_true", help=f"print JSON: {what}")


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--benchmark", action=_AddsToList, help="only runs on these, by name or label: a,b")
    parser.add_argument("--split", action=_AddsToList, help="only runs on these splits")
    parser.add_argument("--task", action=_AddsToList, help="only runs of these tasks")
    parser.add_argument("--work-dir", dest="project", metavar="FOLDER", help=_WORK_DIR_HELP)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--word", action=_AddsToList, help="only expressions with this whole word: left,right"
    )
    parser.add_argument(
        "--exclude", metavar="FILE", help="leave out its samples: a line is benchmark/split/id, or an image"
    )


def _add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--metric", action="append", help="in place of the headline; several with commas")
    parser.add_argument("--group", action="append", help="in place of the whole split, `all`; likewise")


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="the rows; ours=s1,s2,s3 is a mean; by default all"
    )
    parser.add_argument(
        "--format", choices=("text", "md", "tex", "csv"), default="text", help="by default text"
    )
    parser.add_argument("--layout", choices=("splits", "paper"), help="paper: the columns that papers print")
    _add_columns(parser)
    parser.add_argument("--intervals", action="store_true", help="add the 95%% intervals")
    parser.add_argument(
        "--published", nargs="+", action="extend", metavar="NAME", help="add these models' published scores"
    )
    parser.add_argument("--rows", metavar="FILE", help="add rows, laid out like the table's own CSV")
    add_selection(parser)
    add_filters(parser)


def _add_methods(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", metavar="MODEL", help="as for table; by default all")
    parser.add_argument("--format", choices=("text", "tex"), help="by default text")
    add_selection(parser)
    add_filters(parser)


def _add_plot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="as for table, or a series; by default all"
    )
    parser.add_argument("--kind", choices=("bars", "history", "iou"), help="by default bars")
    parser.add_argument("--output", required=True, metavar="FILE", help="ends in .pdf, .svg or .png")
    parser.add_argument("--width", type=float, metavar="INCHES", help="by default 3.25, a paper's column")
    _add_columns(parser)
    add_selection(parser)
    add_filters(parser)


def _add_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", metavar="A", help="a kept model, a mean like ours=s1,s2,s3, or a predictions file"
    )
    parser.add_argument("b", metavar="B", help="likewise")
    parser.add_argument("--metric", help="in place of the headline")
    parser.add_argument("--group", action="append", help="in place of the whole split; several with commas")
    add_selection(parser)
    add_json(parser, "an object for each shared split")
    parser.add_argument("--overall", action="store_true", help="with --json, add the mean of the splits")
    add_filters(parser)


def _add_overlap(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "training_list", metavar="LIST", help="file names or COCO ids: text, Parquet or a folder"
    )
    parser.add_argument("--export", metavar="FILE", help="write the shared images' names, for --exclude")
    add_json(parser, "an object for each split")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--work-dir", dest="project", metavar="FOLDER", help=_WORK_DIR_HELP)
    where.add_argument("--results", metavar="FOLDER", help="check all runs of the project with these results")


def add_commands(command: AddCommand) -> None:
    listing = command("list", "list benchmarks, families, or the runs kept and under way", show_list)
    listing.add_argument("what", choices=("benchmarks", "families", "runs", "history"), help="what to list")
    add_json(listing, "an object for each row")
    add_filters(listing)
    _add_table(command("table", "print the kept runs as a paper's table", table))
    _add_methods(command("methods", "print how the kept runs were made, for a paper", methods))
    _add_plot(command("plot", "draw the kept runs as a paper's figure", plot))
    _add_compare(command("compare", "test the difference between two models", compare))
    bundling = command("bundle", "write one file from which anyone can score the answers again", bundle)
    bundling.add_argument("file", metavar="FILE.zip", help="the bundle")
    bundling.add_argument("models", nargs="*", metavar="MODEL", help="by default all")
    add_filters(bundling)
    verifying = command("verify", "score a bundle again; exits 1 unless every score is reproduced", verify)
    verifying.add_argument("file", metavar="FILE.zip", help="the bundle")
    add_json(verifying, "an object for each row")
    importing = command("import", "verify a bundle, and keep its runs; none is replaced", import_runs)
    importing.add_argument("file", metavar="FILE.zip", help="the bundle")
    add_json(importing, "an object for each row")
    importing.add_argument("--work-dir", dest="project", metavar="FOLDER", help=_WORK_DIR_HELP)
    forgetting = command("forget", "move a model's kept runs to a bin; no answer is lost", forget)
    forgetting.add_argument("model", metavar="MODEL", help="as `refeval list runs` names it")
    add_filters(forgetting)
    summary = "check a training list against the kept runs' images; exits 1 unless all are clear"
    _add_overlap(command("overlap", summary, overlap))


def table(format: str, **options: Any) -> int:
    from refeval.api import tabulating

    is_styled = format == "text" and shows_styles()
    print(tabulating.table(format="ansi" if is_styled else format, **options), end="")
    return 0


def methods(**options: Any) -> int:
    from refeval.api import tabulating

    print(tabulating.methods(**options), end="")
    return 0


def plot(**options: Any) -> int:
    from refeval.api import plotting

    print(f"Wrote {plotting.plot(**options)}.")
    return 0


def compare(a: str, b: str, as_json: bool = False, overall: bool = False, **options: Any) -> int:
    from refeval.api.comparing import as_dict, compared
    from refeval.reports.comparison import comparison_text

    by_split, means = compared(a, b, **options)
    if as_json:
        print(json.dumps([as_dict(row) for row in (*by_split, *(means if overall else ()))]))
    else:
        print(comparison_text(a, b, [*by_split, *means]))
    return 0


def _marked(text: str, is_partial: bool) -> str:
    return f"{text}, partial" if is_partial else text


def _shown_run(run: Mapping[str, Any]) -> dict[str, str]:
    from refeval.reports.formatting import format_cost, format_score

    total = f" of {run['total']:,}" if run["partial"] and run["total"] else ""
    return {name: run[name] or "" for name in ("model", "benchmark", "split", "task", "metric")} | {
        "%": "" if run["value"] is None else format_score(run["value"]),
        "samples": _marked(f"{run['samples']:,}{total}", run["partial"]),
        "state": run["state"],
        "draws": str(run["repeats"]) if (run["repeats"] or 1) > 1 else "",
        "warnings": str(run["warnings"] or ""),
        "notes": run["notes"] or "",
        "cost": "" if run["cost"] is None else format_cost(run["cost"]),
        "ended (UTC)": (run["finished"] or "")[:16].replace("T", " "),
    }


def _shown_version(row: Mapping[str, Any]) -> dict[str, str]:
    from refeval.core.signature import Signature
    from refeval.reports.formatting import format_score

    names = ("series", "version", "date", "benchmark", "split", "task", "metric")
    samples = _marked(f"{row['n']:,}", Signature.parse(row["signature"]).partial)
    return {name: row[name] or "" for name in names} | {"%": format_score(row["value"]), "samples": samples}


def _shown_part(part: Mapping[str, Any]) -> dict[str, str]:
    shown = {name: value for name, value in part.items() if name not in ("models", "partitions")}
    return {
        name: ", ".join(value) if isinstance(value, list) else str(value) for name, value in shown.items()
    }


def show_list(what: str, as_json: bool = False, **options: Any) -> int:
    from refeval.api.listing import listed_rows

    found = listed_rows(what, **options)
    if as_json:
        print(json.dumps(found))
    elif found:
        from refeval.reports.score_tables import plain_table

        rows = list(map({"runs": _shown_run, "history": _shown_version}.get(what, _shown_part), found))
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        print(plain_table(header, ([row[name] for name in header] for row in rows)))
    else:
        print("There is nothing to list here.", file=sys.stderr)
    return 0


def bundle(**options: Any) -> int:
    from refeval.api import bundling

    path = bundling.bundle(**options)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:,.2f} MB). `refeval verify` scores it again.")
    return 0


def _print_verdicts(rows: Sequence[Mapping[str, Any]]) -> None:
    from refeval.reports.formatting import format_score
    from refeval.reports.score_tables import plain_table

    def cells(row: Mapping[str, Any]) -> list[str]:
        scores = ["-" if row[name] is None else format_score(row[name]) for name in ("recorded", "value")]
        split = _marked(f"{row['benchmark']} {row['split']}", row["partial"])
        return [row["model"], split, row["task"], row["metric"], *scores, row["state"]]

    print(plain_table(("model", "split", "task", "metric", "in the bundle", "again", ""), map(cells, rows)))
    for row in rows:
        if said := [*row["problems"], *row["notes"]]:
            print("\n" + one_line("{model} on {benchmark} {split} {task}:".format_map(row)))
            print("\n".join(f"  {one_line(line)}" for line in said))
    if failed := sum(not row["reproduced"] for row in rows):
        print(f"\nNot reproduced: {failed} of {len(rows)} runs.")
    else:
        print(f"\nAll {sum(row['scores'] for row in rows):,} scores are reproduced.")


def verify(file: str, as_json: bool = False) -> int:
    from refeval.api.bundling import verdict_row
    from refeval.store.verifying import verify_bundle

    rows = list(map(verdict_row, verify_bundle(Path(file))))
    if as_json:
        print(json.dumps(rows))
    else:
        _print_verdicts(rows)
    return 0 if all(row["reproduced"] for row in rows) else 1


def import_runs(file: str, as_json: bool = False, project: str = ".") -> int:
    from refeval.api.bundling import imported_row
    from refeval.reports.score_tables import plain_table
    from refeval.store.importing import import_bundle

    rows = list(map(imported_row, import_bundle(Path(file), Path(project))))
    if as_json:
        print(json.dumps(rows))
        return 0
    header = ("model", "benchmark", "split", "task", "state")
    print(plain_table(header, ([row[name] for name in header] for row in rows)))
    for theirs, ours in dict.fromkeys((row["in_bundle"], row["model"]) for row in rows):
        if theirs != ours:
            print(one_line(f"{theirs} is another model here, so the bundle's is named {ours}."))
    return 0


def forget(**options: Any) -> int:
    from refeval.api import listing
    from refeval.store.query import FORGOTTEN

    for run in listing.forget(**options):
        print(f"Deleted {one_line(run)}.")
    print(f"No answer is lost: finished runs go to {FORGOTTEN}/, and count again if moved back to runs/.")
    return 0


def _print_seen_and_unseen(rows: Sequence["Overlap"]) -> None:
    from refeval.reports.formatting import format_score
    from refeval.reports.score_tables import plain_table

    def shown(value: float | None, count: int) -> list[str]:
        return ["-" if value is None else format_score(value), f"{count:,}"]

    lines = [
        [
            s.model,
            f"{row.benchmark} {row.split}",
            s.metric,
            *shown(s.seen, s.n_seen),
            *shown(s.unseen, s.n_unseen),
        ]
        for row in rows
        for s in row.scores
    ]
    if lines:
        print("\n" + plain_table(("model", "split", "metric", "seen", "n", "unseen", "n"), lines))


def overlap(
    training_list: str,
    as_json: bool = False,
    project: str = ".",
    results: str | None = None,
    export: str | None = None,
) -> int:
    from refeval.api.overlapping import overlaps, project_of_results

    found = overlaps(
        Path(training_list), project_of_results(Path(results)) if results else Path(project), export
    )
    if as_json:
        print(json.dumps(list(map(dataclasses.asdict, found))))
    else:
        for row in found:
            name = f"{row.benchmark} {row.split}"
            if sum((other.benchmark, other.split) == (row.benchmark, row.split) for other in found) > 1:
                name += f" ({row.partition})"
            if row.evaluated:
                examples = f": {first_few(row.shared)}" if row.shared else "."
                count = f"{len(row.shared):,} of {row.evaluated:,}"
                print(one_line(f"{name}: {count} evaluated images are in the list{examples}"))
            for run in row.not_checked:
                print(f"{one_line(run)} could not be checked: only its scores were kept. Run it again.")
        _print_seen_and_unseen([row for row in found if row.shared])
        if export:
            print(f"\nWrote {one_line(export)}. `--exclude` with it scores on the unseen images.")
    return 0 if all(row.clear for row in found) else 1
