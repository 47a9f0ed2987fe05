"""Advice in the terms that its reader uses: a config's keys, a command's flags, or Python's keywords.

A message names a setting once, as a config has it: `max_tokens`, or `max_tokens: 8192` with a value in YAML.
It is stored so, and is reworded only where it is shown. Another word in backticks must not be a setting's
name: `as_column` writes the name of a file's column.
"""

import contextlib
import functools
import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from refeval.core.config_keys import ConfigError
from refeval.core.errors import UserError, printable

P = ParamSpec("P")
T = TypeVar("T")

# Writes a key, alone or with its value in YAML. It gives None to leave them as they are.
Spelling = Callable[[str, str | None], str | None]

_QUOTED = re.compile(r"`([^`]*)`")
_SETTING = re.compile(r"([a-z][a-z_]*)(?:: (.+))?")
_SETTINGS_AND_COLUMNS = {
    *("date", "images", "label", "language", "model", "name", "prompt", "question", "source", "split"),
    *("subset", "targets", "task", "version"),
}
_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


def as_column(name: str) -> str:
    return f"'{name}'" if name in _SETTINGS_AND_COLUMNS else f"`{name}`"


def as_in_a_config(key: str, value: str | None) -> None:
    return None


def as_keyword(key: str, value: str | None) -> str:
    import yaml

    return key if value is None else f"{key}={yaml.safe_load(value)!r}"


@contextlib.contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def worded(text: str, spelling: Spelling | None = None) -> str:
    """By default for whoever started the work at hand."""
    spell = spelling or _spelling.get() or as_in_a_config

    def reworded(quoted: re.Match[str]) -> str:
        if not (setting := _SETTING.fullmatch(quoted[1])):
            return quoted[0]
        import yaml

        try:
            return f"`{spell(setting[1], setting[2]) or quoted[1]}`"
        except (yaml.YAMLError, ValueError, RecursionError):  # a message may quote a model or a server
            return quoted[0]

    return _QUOTED.sub(reworded, text)


def worded_error(error: Exception, spelling: Spelling) -> str:
    """A mistake in the config that was made of flags or keywords is placed by these."""
    if not isinstance(error, ConfigError) or spelling is as_in_a_config:
        return worded(str(error), spelling)
    keys = error.keys
    if keys[:1] == ["models"]:
        keys = keys[2:] or ["model"]
    elif keys[:1] == ["benchmarks"]:
        keys = ["datasets"] if keys[2:] in ([], ["name"]) else keys[2:]
    name = spelling(str(keys[0]), None) if keys else None
    return worded(str(ConfigError([name, *keys[1:]] if name else keys, error.problem)), spelling)


class MessageFormatter(logging.Formatter):
    """Words a log's advice as the work at hand does, in any thread. Messages also quote servers and files."""

    def __init__(self) -> None:
        super().__init__()
        self._spelling = _spelling.get() or as_in_a_config

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - logging's name
        return printable(worded(super().formatMessage(record), self._spelling))


def for_python(function: Callable[P, T]) -> Callable[P, T]:
    """Its advice is in keywords, unless a command has called it."""

    def spell(key: str, value: str | None) -> str:
        parameters, one = inspect.signature(function).parameters, key.removesuffix("s")
        if key not in parameters and one in parameters:  # `score` takes one `split`
            return as_keyword(one, value and value.strip("[]"))
        return as_keyword(key, value)

    @functools.wraps(function)
    def advising(*arguments: P.args, **keywords: P.kwargs) -> T:
        if _spelling.get():
            return function(*arguments, **keywords)
        with spelled(spell):
            try:
                return function(*arguments, **keywords)
            except UserError as error:
                error.args = (worded_error(error, spell),)
                raise

    return advising
