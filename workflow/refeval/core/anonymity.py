"""Removing what tells of the machine or its user, so that a report or a bundle can be passed on."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_LOCATION = re.compile(r"[/\\~]|\.[^/\\]*[/\\]|[A-Za-z]:[/\\]|.*://")
_NAME = r"[\w.@+=~%-]+"
# In a text. Not the path of a URL, a closing tag or a choice such as RefCOCO/+/g.
_ABSOLUTE = rf"(?<![\w/.<>)\]}}+-])(?:(?:~|\.\.)?(?:/{_NAME})+/|[A-Za-z]:[\\/](?:{_NAME}[\\/])+)(?={_NAME})"
# Any other key is left out, so that one which a plugin or a later release adds cannot leak.
_SHARED_KEYS = ("backend", "revision", "family", "read_as", "min_score", "prompt", "system_prompt", "dtype")
_SHARED_OPTIONS = ("generation", "extra_body", "processor")


def is_location(name: str) -> bool:
    """Whether it is a URL, or a path by its very start."""
    return bool(_LOCATION.match(name))


def _last_part(location: str) -> str:
    if "://" in location:
        location = re.split("[?#]", location.partition("://")[2].partition("/")[2])[0]
    return re.split(r"[/\\]", location.rstrip("/\\"))[-1].lstrip("~") or "unnamed"


def short_name(name: str) -> str:
    """A location becomes its last part. Any other name stays, such as the image `val/1.jpg`."""
    return _last_part(name) if is_location(name) else name


def short_checkpoint(name: str, project: Path) -> str:
    """So does a relative path here. A hub's `owner/model` stays, unless it is a folder of the project."""
    first, slash, rest = name.partition("/")
    # Unlike Path's, this isdir takes any text.
    if slash and ("/" in rest or os.path.isdir(project / first)):  # noqa: PTH112
        return _last_part(name)
    return short_name(name)


def distinct_short_names(names: Iterable[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """By each name. Those that would meet are numbered, since two folders may end alike."""
    short_names = {name: shorten(name) for name in names}
    taken = {name for name, short in short_names.items() if short == name}
    counts = Counter[str]()
    for name, short in short_names.items():
        if short != name:
            while short_names[name] in taken:
                counts[short] += 1
                short_names[name] = f"{short} ({counts[short] + 1})"
            taken.add(short_names[name])
    return short_names


def stand_ins(names: Iterable[str]) -> dict[str, str]:
    """For the names of images or samples, if any is a location. Their order stays, and so each resampling."""
    distinct = sorted(set(names))
    if not any(map(is_location, distinct)):
        return {}
    return {name: f"{number:07}-{_last_part(name)}" for number, name in enumerate(distinct)}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)


def named_folders(settings: object, project: Path) -> Iterator[str]:
    """The project's, and those that lead to the files in these settings."""
    yield str(project.absolute())
    for text in _texts(settings):
        if "/" in text and (text.startswith("/") or os.path.exists(project / text)):  # noqa: PTH110 - as above
            yield text.rstrip("/").rpartition("/")[0]


class PathRemover:
    """Cuts each path in a text down to its last part."""

    def __init__(self, folders: Iterable[str]) -> None:
        """Only in these `folders` can it find a path that is relative, or holds spaces."""
        longest_first = sorted(set(folders) - {"", ".", "/"}, key=len, reverse=True)
        known = [rf"(?<![\w/]){re.escape(folder)}/" for folder in longest_first]
        self._folders = re.compile("|".join([*known, _ABSOLUTE]))

    def __call__(self, text: str) -> str:
        return self._folders.sub("", text) if "/" in text or "\\" in text else text


def _without_texts(value: Any) -> Any:
    """Options keep their numbers and switches. A text among them may be a token, a user or a path."""
    if isinstance(value, Mapping):
        return {name: _without_texts(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_texts, value))
    return "..." if isinstance(value, str) else value


def shared_family(family: Any) -> Any:
    if isinstance(family, Mapping) and "extra_body" in family:
        return {**family, "extra_body": _without_texts(family["extra_body"])}
    return family


def shared_settings(entry: Mapping[str, Any], project: Path) -> dict[str, Any]:
    """Those of a model's entry that may be passed on."""
    settings = {key: shared_family(entry[key]) for key in _SHARED_KEYS if key in entry}
    settings |= {key: _without_texts(entry[key]) for key in _SHARED_OPTIONS if key in entry}
    names = (key for key in ("model", "revision", "adapter", "segmenter") if entry.get(key))
    return settings | {key: short_checkpoint(str(entry[key]), project) for key in names}
