"""Each command: call the library, print, and give the exit status. Imports wait, so that --help is quick."""

import contextlib
import dataclasses
import json
import os
import shlex
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from refeval.api import evalscope_names
from refeval.core import limits
from refeval.core.advice import worded
from refeval.core.errors import UserError, printable
from refeval.core.geometry import Size
from refeval.core.terminal import shows_styles, unstyled


def run(arguments: Sequence[str]) -> int:  # noqa: RET503 - the process is replaced
    from refeval.api import running

    if "--estimate" in arguments:
        estimate = running.estimate(arguments)
        print(json.dumps(estimate.to_dict()) if "--json" in arguments else estimate)
        return 0
    command = running.snakemake_command(arguments)
    # No process of ours stays between Snakemake and a signal.
    os.execve(command[0], command, running.snakemake_environment(arguments))


def init() -> int:
    from refeval.api import running

    print(f"Wrote {running.init()}. Put your model in it, then `refeval run`.")
    return 0


def evaluate(
    datasets: Sequence[str],
    assignments: Sequence[tuple[str, Any]] = (),
    as_json: bool = False,
    **options: Any,
) -> int:
    from refeval.api import evaluating
    from refeval.cli.key_flags import assign

    if "generation" in options:
        options |= evalscope_names.generation_keys(options["generation"])
    options |= {
        key: evalscope_names.words(options[key]) for key in ("splits", "task", "redo") if key in options
    }
    options["datasets"] = evalscope_names.words(datasets)
    for name, value in assignments:
        assign(options, name, value)
    if not isinstance(benchmark_keys := options.pop("benchmark", {}), dict):
        raise UserError("--set benchmark: write benchmark.KEY=VALUE. Name the benchmarks with --datasets.")
    entries = [{**benchmark_keys, "name": name} for name in options.pop("datasets")]
    if options.pop("dry_run", False):
        estimate = evaluating.evaluate(datasets=entries, dry_run=True, **options)
        print(json.dumps(estimate.to_dict()) if as_json else estimate)
        return 0
    with _stdout_to_stderr() if as_json else contextlib.nullcontext():
        result = evaluating.evaluate(datasets=entries, **options)
    if as_json:
        print(result.table.to_json(orient="records", double_precision=15))
    return 0


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """For a model's own code and its libraries too."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def score(as_json: bool = False, all_groups: bool = False, **options: Any) -> int:
    from refeval.api import scoring

    result = scoring.score(**options)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        from refeval.reports.score_tables import run_table

        table = run_table(result.runs[0], all_groups=all_groups)
        print(table if shows_styles() else unstyled(table), flush=True)
    for warning in result.warnings:
        print(printable(f"Warning: {worded(warning)}"), file=sys.stderr)
    return 0


def parse(family: str | Mapping[str, Any], size: Size, task: str | None = None, **resizing: Any) -> int:
    import msgspec

    from refeval.api import parsing

    limits.check_limit(size[0] * size[1], limits.IMAGE_PIXELS, "--size: pixels in an image")
    parsing.family_with(family, resizing)  # a mistake is told before any input is waited for
    text = sys.stdin.buffer.read(4 * limits.ANSWER_CHARACTERS + 1).decode("utf-8-sig", "replace")
    limits.check_limit(len(text), limits.ANSWER_CHARACTERS, "characters in an answer")
    read = parsing.parse(text, family, size, task, **resizing)
    extras = {key: value for key in ("scores", "mask", "caption", "cut_off") if (value := getattr(read, key))}
    print(
        msgspec.json.encode(
            {"status": read.status, "boxes": read.boxes, "points": read.points, **extras}
        ).decode()
    )
    return 0


def probe(as_json: bool = False, api_key: str | None = None, **options: Any) -> int:
    from refeval.api import probing
    from refeval.api.evaluating import key_in_environment

    with key_in_environment(api_key) as key:
        found = probing.probe(
            **options | key | evalscope_names.generation_keys(options.get("generation", {}))
        )
    tally = f"{found.hits} of {found.pictures} targets found, asked as {found.asked_as}"
    if as_json:
        print(json.dumps(dataclasses.asdict(found)))
    elif found.reading:
        from refeval.scoring.audit import as_yaml

        settings = [line.split(": ", 1) for line in found.config.splitlines()]
        flags = shlex.join(word for key, value in settings for word in (f"--{key.replace('_', '-')}", value))
        print(f"{as_yaml(found.reading)} fits: {tally}. Give `refeval eval` this:\n\n    {flags}\n")
        print(f"Or put this in the model's entry of a config:\n\n{textwrap.indent(found.config, '    ')}")
    else:
        print(
            f"None of the families fits: at best {tally}. One answer was {found.example!r}.\n"
            "The model may be unable to ground, or may need its own prompt: try --family."
        )
    return 0 if found.reading else 1
