"""The `refeval` command."""

import argparse
import codecs
import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence

from refeval.cli import commands
from refeval.cli.arguments import build_parser
from refeval.cli.flag_advice import as_flags_of, as_last_run_in
from refeval.core import advice
from refeval.core.errors import UserError, printable
from refeval.core.lazy import collect_garbage_rarely
from refeval.core.notes import ScoreWarning
from refeval.core.terminal import quiet_the_hub

_HANDED_OVER = "REFEVAL_KEY_FROM_FLAG"
_MAKING_RUNS = ("eval", "score", "probe")  # the others' warnings are those of kept runs


def _let_stdout_take_any_text() -> None:
    """Expressions and names come in any script, and a cluster's locale is often not UTF-8."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    encoding = codecs.lookup(sys.stdout.encoding).name
    if encoding == "ascii":
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    elif encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")  # "?", since a backslash would be a command in LaTeX


def _own_arguments() -> list[str]:
    """Every user can read a command line. So with a key on it, start again with that in the environment."""
    arguments = sys.argv[1:]
    if (key := os.environ.pop(_HANDED_OVER, None)) is not None:
        return [*arguments, f"--api-key={key}"]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--api-key", nargs="?")
    found, others = parser.parse_known_args(arguments)
    if found.api_key and sys.orig_argv[-len(arguments) :] == arguments:
        command = [sys.executable, *sys.orig_argv[1 : -len(arguments)], *others]
        os.execve(sys.executable, command, os.environ | {_HANDED_OVER: found.api_key})
    return arguments


@contextlib.contextmanager
def _messages_shown(spelling: advice.Spelling) -> Iterator[None]:
    with advice.spelled(spelling):
        handler, root = logging.StreamHandler(), logging.getLogger()
        handler.setFormatter(advice.MessageFormatter())
        root.addHandler(handler)
        try:
            yield
        finally:
            root.removeHandler(handler)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = _own_arguments()
        collect_garbage_rarely()
    arguments = list(arguments)
    warnings.simplefilter("ignore", ScoreWarning)  # each command prints these itself
    _let_stdout_take_any_text()
    quiet_the_hub()
    spelling: advice.Spelling = advice.as_in_a_config
    try:
        if arguments[:1] == ["run"] and not {"-h", "--help"}.intersection(arguments):
            with _messages_shown(spelling):
                return commands.run(arguments[1:])  # nearly all are Snakemake's
        parser = build_parser()
        options = vars(parser.parse_args(arguments))
        name, function = options.pop("_name"), options.pop("_function")
        spelling = as_flags_of(parser.commands[name])
        of_kept_runs = as_last_run_in(options.get("project", "."), parser.commands["eval"])
        with _messages_shown(spelling if name in _MAKING_RUNS else of_kept_runs):
            return int(function(**options))
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush it again
        return 141
    except (UserError, OSError) as error:
        print(printable(f"Error: {advice.worded_error(error, spelling)}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
