"""The command line's flags. Each is the config key or Python argument of the same name."""

import argparse
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from refeval.cli import results, viewing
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
        self._deferred: list[Callable[[argparse.ArgumentParser], None]] = []

    def add_when_used(self, add_flags: Callable[[argparse.ArgumentParser], None]) -> None:
        """For flags that take a while to make, so that other commands and --help do not wait for them."""
        self._deferred.append(add_flags)

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:
        while self._deferred:
            self._deferred.pop(0)(self)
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


def add_evalscope_flags(parser: argparse.ArgumentParser) -> None:
    for name, flag in _FLAGS.items():
        parser.add_argument(name, action=_Foreign, nargs=flag.nargs, help=argparse.SUPPRESS)


# The command line's flags. Each is the config key or Python argument of the same name.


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


def _add_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="the served model's name")
    parser.add_argument("--api-key", help="passed on in the environment, and written nowhere")


def _add_run(parser: argparse.ArgumentParser) -> None:
    """For --help only: Snakemake reads these."""
    parser.epilog = "Any other argument of Snakemake works too; `snakemake --help` lists them."
    parser.add_argument("target", nargs="?", help="`download` only fetches data and weights")
    parser.add_argument("--configfile", nargs="+", metavar="FILE", help="overrides config/config.yaml")
    parser.add_argument("--config", nargs="+", metavar="KEY=VALUE", help="overrides a key, as in limit=100")
    parser.add_argument("--estimate", action="store_true", help="count requests and cost; send nothing")
    parser.add_argument("--json", action="store_true", help="print that estimate as JSON")
    parser.add_argument("--dry-run", action="store_true", help="list the jobs that would run")
    parser.add_argument("--cores", metavar="N", help="jobs at once; by default 8")
    parser.add_argument("--workflow-profile", metavar="NAME", help="`slurm` submits the jobs")
    parser.add_argument("--verbose", action="store_true", help="show all of Snakemake's messages")


def _add_eval(parser: argparse.ArgumentParser) -> None:
    from refeval.cli import key_flags

    parser.usage = "%(prog)s --model MODEL --datasets BENCHMARK [BENCHMARK ...] [options]"
    _add_server(parser)
    parser.add_argument("--backend", help="by default openai")
    parser.add_argument("--name", help="the model's name in results; by default --model")
    parser.add_argument("--datasets", nargs="+", required=True, metavar="BENCHMARK")
    parser.add_argument("--splits", "--subset-list", nargs="+", metavar="SPLIT", help="by default all")
    parser.add_argument(
        "--task",
        "--tasks",
        "--eval-mode",
        nargs="+",
        help=f"of {', '.join(TASKS)}; by default each benchmark's first",
    )
    parser.add_argument(
        "--set",
        dest="assignments",
        nargs="+",
        type=key_flags.key_and_value,
        metavar="KEY=VALUE",
        help="any key below, or a key within one, in YAML: generation.temperature=0.7. "
        "Where the model has a key of the same name, the benchmark's is benchmark.KEY",
    )
    parser.add_argument("--dry-run", action="store_true", help="count requests and cost; send nothing")
    parser.add_argument(
        "--json", dest="as_json", action="store_true", help="print the scores, or the dry run"
    )
    parser.add_argument("--work-dir", help="where results/ and answers/ go; by default here")
    parser.add_argument("--dataset-args", type=_json_object, metavar="JSON", help="as EvalScope takes them")
    add_evalscope_flags(parser)
    key_flags.add_setting_flags(parser, ("limit", "protocol", "seed", "allow_failed", "log_to"))
    key_flags.add_model_flags(parser)
    key_flags.add_benchmark_flags(parser)


def _add_file_scoring(
    parser: argparse.ArgumentParser, settings: Sequence[str] = (), model_keys: Sequence[str] = ()
) -> None:
    from refeval.cli import key_flags

    parser.add_argument("--only-predicted", action="store_true", help="leave out samples that the file lacks")
    key_flags.add_setting_flags(parser, ("protocol", "seed", "cache", *settings))
    key_flags.add_model_flags(parser, ("family", "read_as", "min_score", *model_keys))
    key_flags.add_benchmark_flags(parser)


def _defer_file_scoring(parser: argparse.ArgumentParser) -> None:
    assert isinstance(parser, Parser)
    parser.add_when_used(_add_file_scoring)


def _add_score(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --benchmark BENCHMARK --predictions FILE [options]"
    parser.add_argument("--benchmark", required=True)
    parser.add_argument("--split")
    parser.add_argument("--task", help=f"one of {', '.join(TASKS)}")
    parser.add_argument(
        "--predictions",
        required=True,
        metavar="FILE",
        help="ours, an official one, or a log of EvalScope or lmms-eval",
    )
    parser.add_argument("--name", help="keep the run under this name, for table, compare and view")
    parser.add_argument("--json", dest="as_json", action="store_true")
    _add_file_scoring(parser, settings=["log_to"], model_keys=["series", "version"])


def _add_probe(parser: argparse.ArgumentParser) -> None:
    from refeval.cli import key_flags

    _add_server(parser)
    parser.add_argument("--json", dest="as_json", action="store_true")
    key_flags.add_model_flags(parser, ("api_url", "api_key_env", "family", "concurrency", "generation"))


def _add_parse(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", type=_family, required=True)
    parser.add_argument("--size", type=_size, required=True, metavar="WxH", help="of the original image")
    parser.add_argument("--task", choices=TASKS, help="by default, whatever the answer holds")
    parser.add_argument("--min-pixels", type=int)
    parser.add_argument("--max-pixels", type=int)
    parser.add_argument(
        "--seen-size", type=_size, metavar="WxH", help="the size that the model saw, if known"
    )


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="refeval", description="Measure how well vision-language models ground referring expressions."
    )
    parser.add_argument("--version", action="version", version=f"refeval {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, function: str | Callable[..., int] = "") -> Parser:
        # A flag that is not given is not passed on, so each default stands in one place.
        added = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        added.set_defaults(_command=function or name)
        return added

    _add_run(command("run", "run the config in this folder"))
    command("init", "write a commented config/config.yaml to start from")
    command("eval", "evaluate one model without a config file", "evaluate").add_when_used(_add_eval)
    command("score", "score a file of predictions").add_when_used(_add_score)
    results.add_commands(command, _defer_file_scoring)
    viewing.add_commands(command)
    _add_parse(command("parse", "read one answer from standard input"))
    command("probe", "find out how a served model writes coordinates").add_when_used(_add_probe)
    return parser
