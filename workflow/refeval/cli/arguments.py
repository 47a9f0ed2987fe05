"""The command line's flags. Each is the config key or Python argument of the same name."""

import argparse
import json
import re
from collections.abc import Callable
from typing import Any

from refeval.cli import results, viewing
from refeval.cli.evalscope_flags import add_evalscope_flags
from refeval.cli.repeated_flags import Parser
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import TASKS
from refeval.core.types import Size
from refeval.trackers import TRACKERS
from refeval.version import __version__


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
    parser.add_argument("--api-url", help="such as http://localhost:8000/v1")
    parser.add_argument("--api-key", help="passed on in the environment, and written nowhere")
    parser.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds the key")
    parser.add_argument("--family", type=_family, help="prompt and coordinates; guessed from --model")
    parser.add_argument("--concurrency", "--eval-batch-size", type=int, help="requests in flight")
    parser.add_argument(
        "--generation", "--generation-config", type=_json_object, metavar="JSON", help="such as max_tokens"
    )


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--source", help="a local file or folder instead of the download")
    parser.add_argument("--label", help="the benchmark's name in results, to tell your own data sets apart")
    parser.add_argument("--images", help="the images' folder, where the source has none")
    parser.add_argument("--partition", help="unc, umd, google or lmms-lab")
    parser.add_argument("--protocol", help=f"one of {', '.join(PROTOCOLS)}")
    parser.add_argument("--read-as", type=_family, help="read coordinates as this family does")
    parser.add_argument("--box-format", help="a custom benchmark's boxes: xyxy, xywh, cxcywh or yxyx")
    parser.add_argument("--targets", help="one or any: how many targets a custom benchmark's rows may have")
    parser.add_argument("--normalized", action="store_true", help="a custom benchmark's boxes are fractions")
    parser.add_argument("--box-scale", type=int, metavar="N", help="its boxes run from 0 to N: 100 or 1000")
    parser.add_argument(
        "--columns", type=_json_object, metavar="JSON", help='its own names, such as {"expression": "query"}'
    )
    parser.add_argument("--question", help="the words around {expression} in its questions")
    parser.add_argument("--encoding", help="of text files that are not UTF-8 or UTF-16, such as cp1250")
    parser.add_argument("--subset", help="the configuration of a --source on the hub")
    parser.add_argument(
        "--reviewed-labels", metavar="FOLDER", help="or `download`; adds RefCOCO's group clean"
    )
    parser.add_argument("--language", help="of ScreenSpot-Pro's instructions: en or cn")
    parser.add_argument("--seed", type=int)


def _add_trackers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log-to", nargs="+", action="extend", metavar="TRACKER", help=f"of {', '.join(TRACKERS)}"
    )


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
    parser.add_argument("--unlock", action="store_true", help="remove the lock that a killed run has left")


def _key_and_value(text: str) -> tuple[str, Any]:
    from refeval.config.yaml_file import value_of_key

    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError("write KEY=VALUE, such as generation.temperature=0.7")
    return key.strip(), value_of_key(key.strip(), value)


class _Repeats(argparse.Action):
    """One draw is the default, as it is for EvalScope."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if getattr(namespace, self.dest, values) != values:
            raise argparse.ArgumentError(self, "it is given twice, with different values. Give it once.")
        if values != 1:
            setattr(namespace, self.dest, values)


def _add_eval(parser: argparse.ArgumentParser) -> None:
    _add_server(parser)
    _add_data(parser)
    parser.add_argument("--datasets", nargs="+", required=True, metavar="BENCHMARK")
    parser.add_argument("--splits", "--subset-list", nargs="+", metavar="SPLIT")
    parser.add_argument(
        "--task", "--eval-mode", nargs="+", help=f"of {', '.join(TASKS)}; by default each benchmark's first"
    )
    parser.add_argument("--limit", type=float, help="samples per split, or a fraction")
    parser.add_argument(
        "--serve",
        metavar="ENGINE",
        help="start a server, in place of --api-url: vllm, sglang or transformers",
    )
    parser.add_argument("--backend", help="by default openai")
    parser.add_argument(
        "--revision", help="any word that tells checkpoints apart; under a new one, all requests are new"
    )
    parser.add_argument("--name", help="the model's name in results; by default --model")
    parser.add_argument("--series", help="the training run that the model is a checkpoint of")
    parser.add_argument("--version", metavar="STEP", help="its place in the series")
    parser.add_argument(
        "--set",
        dest="keys",
        nargs="+",
        type=_key_and_value,
        metavar="KEY=VALUE",
        help="any key of the model's entry, in YAML: prompt='Find {expression}.' generation.temperature=0.7",
    )
    parser.add_argument("--repeats", type=int, action=_Repeats, metavar="N", help="independent draws")
    parser.add_argument("--redo", nargs="+", metavar="KIND", help="request empty or cut-off answers again")
    parser.add_argument("--dry-run", action="store_true", help="count requests and cost; send nothing")
    parser.add_argument(
        "--json", dest="as_json", action="store_true", help="print the scores, or the dry run"
    )
    parser.add_argument("--retries", type=int)
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for one request")
    parser.add_argument("--allow-failed", type=int, metavar="N")
    parser.add_argument("--work-dir", help="where results/ and answers/ go; by default here")
    parser.add_argument("--dataset-args", type=_json_object, metavar="JSON", help="as EvalScope takes them")
    _add_trackers(parser)
    add_evalscope_flags(parser)


def _add_file_scoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", type=_family, help="how raw answers write coordinates")
    parser.add_argument("--min-score", type=float, help="drop boxes under this confidence")
    parser.add_argument("--only-predicted", action="store_true", help="leave out samples that the file lacks")
    parser.add_argument("--cache", help="the folder for downloads")
    _add_data(parser)


def _add_score(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--series", help="the training run that the model is a checkpoint of")
    parser.add_argument("--version", metavar="STEP", help="its place in the series")
    _add_trackers(parser)
    parser.add_argument("--json", dest="as_json", action="store_true")
    _add_file_scoring(parser)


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

    def command(name: str, summary: str, function: str | Callable[..., int] = "") -> argparse.ArgumentParser:
        # A flag that is not given is not passed on, so each default stands in one place.
        added = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        added.set_defaults(command=function or name)
        return added

    _add_run(command("run", "run the config in this folder"))
    command("init", "write a commented config/config.yaml to start from")
    _add_eval(command("eval", "evaluate one model without a config file", "evaluate"))
    _add_score(command("score", "score a file of predictions"))
    results.add_commands(command, _add_file_scoring)
    viewing.add_commands(command)
    _add_parse(command("parse", "read one answer from standard input"))
    probe = command("probe", "find out how a served model writes coordinates")
    _add_server(probe)
    probe.add_argument("--json", dest="as_json", action="store_true")
    return parser
