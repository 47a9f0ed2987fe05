"""The command line's flags. Each is the config key or Python argument of the same name."""

import argparse
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from refeval.cli import commands, results, viewing
from refeval.cli.examples import EXAMPLES
from refeval.core.geometry import Size
from refeval.core.tasks import TASKS
from refeval.version import __version__

# argparse keeps only the last of a flag that is given twice. Here lists add up, and the rest is refused.


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if option_string and earlier is not self.default:
            if self.nargs in ("+", "*"):
                values = [*earlier, *values]
            elif earlier != values:
                raise argparse.ArgumentError(self, "it is given twice, with different values. Give it once.")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.register("action", None, _Once)
        self.commands: dict[str, Parser] = {}
        self._deferred: list[Callable[[Parser], None]] = []

    def add_when_used(self, add_flags: Callable[["Parser"], None]) -> None:
        """For flags that take a while to make, so that other commands and --help do not wait for them."""
        self._deferred.append(add_flags)

    def _add_deferred(self) -> None:
        while self._deferred:
            self._deferred.pop(0)(self)

    @property
    def flags(self) -> Mapping[str, argparse.Action]:
        self._add_deferred()
        return self._option_string_actions

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:
        self._add_deferred()
        return super().parse_known_args(*arguments, **keywords)


# EvalScope's flags that have no counterpart here: ignored where that changes nothing, else refused.


class _Flag(NamedTuple):
    nargs: int | None = 0
    harmless: tuple[str, ...] = ()  # the values with which a flag that has a remedy changes nothing
    remedy: str | None = None


_FLAGS = {
    **dict.fromkeys(("--no-timestamp", "--rerun-review", "--enable-progress-tracker", "--stream"), _Flag()),
    **dict.fromkeys(("--use-cache", "--dataset-hub", "--dataset-dir"), _Flag(nargs=None)),
    "--eval-type": _Flag(None, ("openai_api", "service"), "for a local model, use --backend transformers"),
    "--ignore-errors": _Flag(remedy="use --allow-failed N, which scores up to N failures as wrong"),
}


class _Foreign(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        flag = _FLAGS[self.option_strings[0]]
        if flag.remedy and values not in flag.harmless:
            raise argparse.ArgumentError(self, flag.remedy)


_OUR_NAMES = {
    "--subset-list": "--splits",
    "--eval-mode": "--task",
    "--eval-batch-size": "--concurrency",
    "--generation-config": "--generation",
}


def _add_evalscope_flags(parser: Parser) -> None:
    group = parser.add_argument_group("EvalScope's flags")
    for name, ours in _OUR_NAMES.items():
        same = {key: getattr(parser.flags[ours], key) for key in ("dest", "nargs", "type", "metavar")}
        group.add_argument(name, help=f"the same as {ours}", **same)
    group.add_argument("--dataset-args", type=_json_object, metavar="JSON", help="as EvalScope takes them")
    for name, flag in _FLAGS.items():
        group.add_argument(name, action=_Foreign, nargs=flag.nargs, help=argparse.SUPPRESS)


# Each command's flags.


def _size(text: str) -> Size:
    match = re.fullmatch(r"([1-9]\d{0,5})[xX]([1-9]\d{0,5})", text.strip())
    if not match:
        raise argparse.ArgumentTypeError("write the width and height as 640x480")
    return (int(match[1]), int(match[2]))


def _family(text: str) -> Any:
    """A name, or a mapping as in the config: {base: qwen3-vl, order: yx}."""
    if not text.lstrip().startswith("{"):
        return text
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError(
            "write a name, or a mapping such as '{base: qwen3-vl, order: yx}'"
        ) from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a JSON object")


_API_KEY_HELP = "the key itself. It is passed on in the environment, and written nowhere."
_TASK_NAMES = ", ".join(TASKS)
# The keys of `eval` that are not among its common flags. A key that is in no group goes with the backends'.
_KEY_GROUPS = {
    "how the model is asked": (
        *("prompt", "system_prompt", "read_as", "generation", "extra_body", "max_pixels", "min_pixels"),
        *("detail", "zoom", "strategy", "ablation", "repeats", "variants"),
    ),
    "scoring": ("protocol", "seed", "allow_failed", "allow_cut_off", "min_score", "segmenter"),
    "stored answers and cost": ("revision", "spot_check", "redo", "price", "max_cost"),
    "the server": ("api_key_header", "requests_per_minute", "retries", "timeout", "max_outage"),
    "results": ("series", "version", "date", "published", "log_to"),
}


def _add_run(parser: argparse.ArgumentParser) -> None:
    """For --help only: Snakemake reads these."""
    parser.description = "Run config/config.yaml. Any other argument of Snakemake works too."
    parser.add_argument("target", nargs="?", help="`download` only fetches data and weights")
    parser.add_argument("--configfile", nargs="+", metavar="FILE", help="overrides config/config.yaml")
    parser.add_argument("--config", nargs="+", metavar="KEY=VALUE", help="overrides a key, as in limit=100")
    parser.add_argument("--estimate", action="store_true", help="count requests and cost; send nothing")
    parser.add_argument("--json", action="store_true", help="print that estimate as JSON")
    parser.add_argument("--dry-run", action="store_true", help="list the jobs that would run")
    parser.add_argument("--cores", metavar="N", help="jobs at once; by default 8")
    parser.add_argument("--workflow-profile", metavar="NAME", help="`slurm` submits the jobs")
    parser.add_argument("--verbose", action="store_true", help="show all of Snakemake's messages")


def _add_eval(parser: Parser) -> None:
    from refeval.cli import key_flags

    parser.usage = "%(prog)s --model MODEL --datasets BENCHMARK [BENCHMARK ...] [options]"
    common = parser.add_argument_group("common flags")
    common.add_argument("--model", required=True, help="the served model's name, or a checkpoint")
    key_flags.add_flags(common, "api_url", "api_key_env", "serve")
    common.add_argument(
        "--datasets", nargs="+", required=True, metavar="BENCHMARK", help="see `refeval list benchmarks`"
    )
    common.add_argument("--splits", nargs="+", metavar="SPLIT", help="by default all")
    common.add_argument(
        "--task", nargs="+", metavar="TASK", help=f"of {_TASK_NAMES}; by default each benchmark's first"
    )
    common.add_argument("--tasks", dest="task", nargs="+", help=argparse.SUPPRESS)
    key_flags.add_flags(common, "limit", "family", "max_tokens", "concurrency")
    common.add_argument("--name", help="the model's name in results; by default --model")
    common.add_argument("--dry-run", action="store_true", help="count requests and cost; send nothing")
    results.add_json(common, "the scores, or the dry run")

    groups = {title: parser.add_argument_group(title) for title in _KEY_GROUPS}
    for title, keys in _KEY_GROUPS.items():
        key_flags.add_flags(groups[title], *keys)
    groups["the server"].add_argument("--api-key", metavar="KEY", help=_API_KEY_HELP)
    groups["results"].add_argument(
        "--work-dir", metavar="FOLDER", help="where results/ and answers/ go; by default here"
    )
    others = parser.add_argument_group("local models and other backends")
    others.add_argument("--backend", help="transformers, detector, python and so on; by default openai")
    key_flags.add_model_flags(others)
    key_flags.add_benchmark_flags(parser.add_argument_group("the benchmark, and your own data"))
    parser.add_argument_group("any key").add_argument(
        "--set",
        dest="assignments",
        nargs="+",
        type=key_flags.key_and_value,
        metavar="KEY=VALUE",
        help="a key above, or a key within one, in YAML: generation.temperature=0.7. "
        "Where the model has a key of the same name, the benchmark's is benchmark.KEY",
    )
    _add_evalscope_flags(parser)


def _add_file_scoring(parser: argparse.ArgumentParser, keys: Sequence[str] = ()) -> None:
    from refeval.cli import key_flags

    group = parser.add_argument_group("scoring a predictions file")
    group.add_argument("--only-predicted", action="store_true", help="leave out samples that the file lacks")
    key_flags.add_flags(group, "family", "read_as", "min_score", "protocol", "seed", "cache", *keys)
    key_flags.add_benchmark_flags(parser.add_argument_group("the benchmark, and your own data"))


def _add_score(parser: Parser) -> None:
    parser.usage = "%(prog)s --benchmark BENCHMARK --predictions FILE [options]"
    parser.add_argument("--benchmark", required=True, help="see `refeval list benchmarks`")
    parser.add_argument(
        "--predictions",
        required=True,
        metavar="FILE",
        help="ours, an official one, or a log of EvalScope or lmms-eval",
    )
    parser.add_argument("--split", help="needed where there are several, unless the file says which")
    parser.add_argument("--task", help=f"one of {_TASK_NAMES}; by default the benchmark's first")
    parser.add_argument("--name", help="keep the run under this name, for table, compare and view")
    parser.add_argument(
        "--work-dir", dest="project", metavar="FOLDER", help="where to keep it; by default here"
    )
    parser.add_argument("--all-groups", action="store_true", help="print every group, however many")
    results.add_json(parser, "all scores")
    _add_file_scoring(parser, ("series", "version", "log_to"))


def _add_probe(parser: Parser) -> None:
    from refeval.cli import key_flags

    group = parser.add_argument_group("the model")
    group.add_argument("--model", required=True, help="the served model's name")
    key_flags.add_flags(group, "api_url", "api_key_env", "family", "concurrency", "generation")
    parser.flags["--api-url"].required = True
    group.add_argument("--api-key", metavar="KEY", help=_API_KEY_HELP)
    results.add_json(parser, "what was found")


def _add_parse(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", type=_family, required=True, help="a name, or a mapping with `base`")
    parser.add_argument("--size", type=_size, required=True, metavar="WxH", help="of the original image")
    parser.add_argument("--task", choices=TASKS, help="by default, whatever the answer holds")
    parser.add_argument("--min-pixels", type=int, metavar="N", help="the least that the model was shown")
    parser.add_argument("--max-pixels", type=int, metavar="N", help="the most that the model was shown")
    parser.add_argument(
        "--seen-size", type=_size, metavar="WxH", help="the size that the model saw, if known"
    )


def build_parser() -> Parser:
    parser = Parser(
        prog="refeval",
        description="Measure how well vision-language models ground referring expressions.",
        epilog="Start with `refeval eval --help`, which ends with examples.",
    )
    parser.add_argument("--version", action="version", version=f"refeval {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, function: Callable[..., int]) -> Parser:
        examples = "".join(f"\n  {line}" for line in EXAMPLES.get(name, ()))
        parser.commands[name] = added = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=examples and f"examples:{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # A flag that is not given is not passed on, so each default stands in one place.
            argument_default=argparse.SUPPRESS,
        )
        added.set_defaults(_name=name, _function=function)
        return added

    command("eval", "evaluate one model without a config file", commands.evaluate).add_when_used(_add_eval)
    command("init", "write a commented config/config.yaml to start from", commands.init)
    _add_run(command("run", "run the config in this folder", commands.run))
    command("score", "score a file of predictions", commands.score).add_when_used(_add_score)
    results.add_commands(command)
    parser.commands["compare"].add_when_used(_add_file_scoring)
    viewing.add_commands(command)
    _add_parse(command("parse", "read one answer from standard input", commands.parse))
    probe = command("probe", "find out how a served model writes coordinates", commands.probe)
    probe.add_when_used(_add_probe)
    return parser
