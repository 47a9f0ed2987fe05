"""Reading a config's files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from refeval.core import limits
from refeval.core.config_keys import ConfigError
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG, DEMO_CONFIG
from refeval.files.text import lines_of, well_formed

# Reading a config file, and finding the line on which a key stands.

_TAG = "tag:yaml.org,2002:"
_CONVERTED_TAGS = {_TAG + kind for kind in ("int", "float", "bool")}
_JSON_TAGS = {_TAG + kind for kind in ("map", "seq", "str", "null")} | _CONVERTED_TAGS
# What stands before a line's value. Pasted from a web page, its spaces may be no-break spaces.
_LEAD = re.compile(r"^[-\s]*(?:[\w-]+:[ \t\xa0]+)?")


def _with_plain_spaces(line: str) -> str:
    """YAML takes neither tabs nor no-break spaces as indentation."""
    return _LEAD.sub(lambda lead: lead[0].replace("\xa0", " ").expandtabs(2), line.rstrip("\r\n\t\x1a"))


def _mistake(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _check_keys(node: yaml.MappingNode, *, ignore_case: bool) -> None:
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _mistake("a key must be a word; put quotes around a text that starts with a brace", key)
        name = key.value.lower() if ignore_case else key.value
        if name in seen:
            raise _mistake("this key is given twice", key)
        seen.add(name)
        if key.value != "<<":
            key.tag = _TAG + "str"  # or the variants `on` and `off` would be True and False
            _check_value(key)


def _check_value(node: yaml.Node) -> None:
    """Settings are sent and stored as JSON, so they hold only what JSON can."""
    if node.tag.endswith(":timestamp"):
        node.tag = _TAG + "str"
    if node.tag not in _JSON_TAGS:
        raise _mistake("only texts, numbers, lists and mappings are read; put this value in quotes", node)
    if isinstance(node, yaml.ScalarNode):
        # JSON spells an emoji as two halves, which PyYAML does not join.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if "\0" in node.value or well_formed(node.value) != node.value:
            raise _mistake("a backslash here spells no character; use single quotes", node)
        if node.tag.endswith(":float") and node.value.lower().endswith((".nan", ".inf")):
            raise _mistake("a number must be finite", node)


def _check_tree(root: yaml.Node) -> None:
    """Walk with aliases expanded, since a few lines of them can stand for billions of values."""
    pending, count = [(root, 1)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        limits.check_limit(count, limits.CONFIG_VALUES, "values in a config")
        limits.check_limit(
            depth - isinstance(node, yaml.ScalarNode), limits.NESTING_DEPTH, "levels of nesting"
        )
        _check_value(node)
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, ignore_case=node is root)
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]


def _as_written(loader: yaml.SafeLoader, node: yaml.Node) -> yaml.Node:
    if isinstance(node, yaml.SequenceNode):
        items = [_as_written(loader, item) for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    if node.tag in _CONVERTED_TAGS and json.dumps(loader.construct_object(node)) != node.value:
        return yaml.ScalarNode(_TAG + "str", node.value, node.start_mark, node.end_mark)
    return node


def _keep_as_written(loader: yaml.SafeLoader, entry: yaml.Node) -> None:
    """YAML would turn `version: 1.10` into 1.1, `revision: 0123` into 83 and `label: no` into False.

    Such values of declared keys stay text, and the validator converts those that are meant as numbers.
    Inside a mapping such as `extra_body` nothing says what is meant, so YAML's rules apply.
    """
    if not isinstance(entry, yaml.MappingNode):
        return
    loader.flatten_mapping(entry)
    for number, (key, value) in enumerate(entry.value):
        if key.value.lower() in ("models", "benchmarks", "files"):
            for inner in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                _keep_as_written(loader, inner)
        elif key.value.lower() == "variants" and isinstance(value, yaml.MappingNode):
            for _, inner in value.value:
                _keep_as_written(loader, inner)
        else:
            entry.value[number] = (key, _as_written(loader, value))


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = "".join(_with_plain_spaces(line) + "\n" for line in lines_of(path))
        try:
            loader = yaml.SafeLoader(self.text)
            self._root = loader.get_single_node()
            if not isinstance(self._root, yaml.MappingNode) or self._root.tag != _TAG + "map":
                raise UserError("a config has keys at its top level, such as `models` and `benchmarks`.")
            _check_tree(self._root)
            _keep_as_written(loader, self._root)
            self.values: dict[str, Any] = loader.construct_document(self._root)
        except yaml.MarkedYAMLError as error:
            # The parser's own text quotes the line, which may hold a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
        except yaml.reader.ReaderError as error:
            line = self.text.count("\n", 0, error.position) + 1
            raise UserError(f"{path}, line {line}: it holds a control character. Remove it.") from None
        except RecursionError:
            raise UserError(
                f"{path}: nested deeper than the limit of {limits.NESTING_DEPTH} levels."
            ) from None
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            raise UserError(
                f"{path}: a value is not what its tag or its escape says. Check each ! and \\."
            ) from None

    def line_of(self, keys: Sequence[str | int]) -> int:
        """The line of the deepest of these keys that the file has."""
        node: Any = self._root
        line = 0
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                named = [pair for pair in node.value if pair[0].value.lower() == str(key).lower()]
                named += [pair for pair in named if pair[0].value == key]
                if not named:
                    break
                name, node = named[-1]  # the keys that `<<` merges in come first
                line = name.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
        return line + 1


# A config's sources, one over another, and which of them a mistake stands in.


def base_config() -> Path:
    """The file that others override: the working folder's, else the demo."""
    return DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else DEMO_CONFIG


class ConfigSources:
    """Later files, and then `overrides`, replace whole top-level keys."""

    def __init__(
        self, paths: Sequence[Path], overrides: Mapping[str, Any], overrides_name: str = "--config"
    ) -> None:
        self._last = paths[-1] if paths else overrides_name
        self._overrides_name = overrides_name
        self.values: dict[str, Any] = {}
        self._files: dict[str, ConfigFile | None] = {}
        for file in map(ConfigFile, paths):
            self._add(file.values, file)
        self._add(overrides, None)

    def _add(self, values: Mapping[str, Any], file: ConfigFile | None) -> None:
        for key, value in values.items():
            self.values[str(key).lower()], self._files[str(key).lower()] = value, file

    def inherited(self, path: Path) -> list[str]:
        """A note on the keys of this file that no later source has replaced."""
        keys = [key for key, file in self._files.items() if file and file.path == path]
        shown = [
            key if isinstance(self.values[key], list | dict) else f"{key}: {self.values[key]}" for key in keys
        ]
        return [f"Kept from {path}: {', '.join(shown)}."] if shown else []

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """Put the file and the line before the message of a mistake that the block finds."""
        try:
            yield
        except ConfigError as error:
            key = str(error.keys[0]) if error.keys else ""
            if key not in self._files:
                raise UserError(f"{self._last}: {error}") from None
            file = self._files[key]
            origin = f"{file.path}, line {file.line_of(error.keys)}" if file else self._overrides_name
            raise UserError(f"{origin}: {error}") from None
        except (UserError, OSError) as error:
            raise UserError(f"{self._last}: {error}") from None
