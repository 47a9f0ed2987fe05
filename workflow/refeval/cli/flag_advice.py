"""Settings as flags that can be pasted into a shell. core/advice.py finds them in a message."""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from refeval.cli.arguments import Parser
from refeval.core.advice import Spelling
from refeval.core.locations import DEFAULT_RESULTS, REPORT_STAMP


def _word(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _words(parser: Parser, flag: str, action: argparse.Action, written: str) -> list[str]:
    import yaml

    from refeval.cli.key_flags import SHORT_FORMS

    if action.nargs == 0:
        return [flag if written == "true" else flag.replace("--", "--no-", 1)]
    value = yaml.load(written, yaml.BaseLoader)  # all is text, so that the split 007 stays as it is
    if isinstance(value, list) and (action.nargs or len(value) == 1):
        return [flag, *map(_word, value)]
    # Fields to go with a flag that is there already, as in `--serve vllm`.
    short_form = SHORT_FORMS.get(action.dest)
    if isinstance(value, dict) and short_form and short_form not in value and "--set" in parser.flags:
        return ["--set", *(f"{action.dest}.{name}={_word(inner)}" for name, inner in value.items())]
    return [flag, value if isinstance(value, str) else written]


def as_flags_of(parser: Parser) -> Spelling:
    def spell(key: str, value: str | None) -> str | None:
        name = "--work-dir" if key == "project" else "--" + key.replace("_", "-")
        for flag in (name, name.removesuffix("s")):  # `score` has one --split
            if action := parser.flags.get(flag):
                return flag if value is None else shlex.join(_words(parser, flag, action, value))
        return None

    return spell


def as_last_run_in(project: str, eval_parser: Parser) -> Spelling:
    """For the warnings of kept runs, which may have been made from a config or by `refeval eval`."""

    def spell(key: str, value: str | None) -> str | None:
        if Path(project, DEFAULT_RESULTS, REPORT_STAMP).exists():
            return None
        return as_flags_of(eval_parser)(key, value)

    return spell
