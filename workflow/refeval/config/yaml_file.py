"""Reading a config file, and finding the line on which a key stands."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from refeval.core import limits
from refeval.core.errors import UserError
from refeval.files.text import lines_of

KeyPath = Sequence[str | int]

# YAML would turn `version: 1.10` into 1.1 and `revision: 0123` into 83.
_KEPT_AS_WRITTEN = ("name", "label", "model", "revision", "series", "version", "date", "published")


def _text_of(path: Path) -> str:
    lines = (re.sub(r"^[ \t]+", lambda indent: indent[0].expandtabs(2), line) for line in lines_of(path))
    return "".join(line.rstrip("\r\n\t\x1a") + "\n" for line in lines)


def _check_nesting(text: str) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        limits.check_limit(depth, limits.NESTING_DEPTH, "levels of nesting")
        limits.check_limit(count, limits.CONFIG_VALUES, "values in a config")


def _check_keys(node: yaml.MappingNode, depth: int) -> None:
    seen = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in seen:
            raise yaml.MarkedYAMLError(
                problem="this key is given twice, or is no word", problem_mark=key.start_mark
            )
        seen.add(key.value)
        is_word = isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null")
        if is_word and (value.tag.endswith(":timestamp") or (depth == 3 and key.value in _KEPT_AS_WRITTEN)):
            value.tag = "tag:yaml.org,2002:str"


def _check_tree(root: yaml.Node) -> None:
    """Walk with aliases expanded, since a few lines of them can stand for billions of values."""
    pending, count = [(root, 1)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        limits.check_limit(count, limits.CONFIG_VALUES, "values in a config")
        limits.check_limit(depth, limits.NESTING_DEPTH + 1, "levels of nesting")
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, depth)
            pending += [(value, depth + 1) for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = _text_of(path)
        try:
            _check_nesting(text)
            loader = yaml.SafeLoader(text)
            self._root = loader.get_single_node()
            if not isinstance(self._root, yaml.MappingNode):
                raise UserError("a config has keys at its top level, such as `models` and `benchmarks`.")
            _check_tree(self._root)
            self.values: dict[str, Any] = loader.construct_document(self._root)
            if not isinstance(self.values, dict):
                raise UserError("a config has keys at its top level, such as `models` and `benchmarks`.")
        except yaml.MarkedYAMLError as error:
            # The parser's own text quotes the line, which may hold a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
        except (UserError, yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
            raise UserError(f"{path}: {error}") from None

    def line_of(self, keys: KeyPath) -> int:
        """The line of the deepest of these keys that the file has."""
        node: Any = self._root
        line = 0
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                named = [pair for pair in node.value if pair[0].value.lower() == str(key).lower()]
                if not named:
                    break
                line, node = named[0][0].start_mark.line, named[0][1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
        return line + 1
