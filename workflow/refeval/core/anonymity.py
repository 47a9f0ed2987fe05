"""Removing what tells of the machine or its user, so that a report, a table or a bundle can be passed on."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

_LOCATION = re.compile(r"[/\\~]|\.[^/\\]*[/\\]|[A-Za-z]:[/\\]|.*://")
_NAME = r"[\w.@+=~%-]+"
# In a text. Not the path of a URL, a closing tag or a choice such as RefCOCO/+/g.
_ABSOLUTE = rf"(?<![\w/.<>)\]}}+-])(?:(?:~|\.\.)?(?:/{_NAME})+/|[A-Za-z]:[\\/](?:{_NAME}[\\/])+)(?={_NAME})"
# Any other key is left out, so that one which a plugin or a later release adds cannot leak.
_SHARED_KEYS = ("backend", "revision", "family", "read_as", "min_score", "prompt", "system_prompt", "dtype")
_SHARED_OPTIONS = ("generation", "extra_body", "processor")
# Their texts are one of a few words, which a paper has to state.
_PUBLIC_OPTIONS = ("reasoning_effort", "effort", "verbosity", "thinking_level", "media_resolution", "detail")
_FINE_TUNE = re.compile(r"(ft:[^:]+):.*|(.+?[:.]ft)-.*")  # the rest names an organisation, or a job
_VERSION = r"[-:@](?:\d{4}-\d\d-\d\d|\d{3,8}|latest)"
_PUBLIC_MODEL = re.compile(rf"(?:gpt|o\d|claude|gemini|grok)(?:[-.](?:\d+o?|[a-z]{{3,7}}))*{_VERSION}")
_ADDRESS = re.compile(
    r"\b[a-z][a-z0-9+]{1,15}://[^\s\"'<>]*[^\s\"'<>.,;:)]"  # a URL
    r"|\b[\w.+-]{1,64}@[a-zA-Z][\w-]*(?:\.[\w-]+)+"  # e-mail
    r"|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b"
)
# What follows is in a server's own words, where any word may be a host's name.
_QUOTED_ERROR = re.compile(r" One cause: .*", re.DOTALL)
_SERVED_NAMES = re.compile(r"(several served models[^:]*): .*", re.DOTALL)
HIDDEN = "..."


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


def short_label(name: str, project: Path) -> str:
    """As `short_name`, but a path inside the project is cut too. A name such as `ours w/o RL` stays."""
    if fine_tune := _FINE_TUNE.fullmatch(name):
        return short_name(fine_tune[1] or fine_tune[2])
    first, slash, _ = name.partition("/")
    # Unlike Path's, this isdir takes any text.
    return _last_part(name) if slash and os.path.isdir(project / first) else short_name(name)  # noqa: PTH112


def short_checkpoint(name: str, project: Path) -> str:
    """As `short_label`, but any path or cloud resource is cut too. A hub's `owner/model` stays."""
    return _last_part(name) if name.count("/") > 1 or name.startswith("arn:") else short_label(name, project)


def shared_served_names(names: Iterable[str], stated: Collection[str], project: Path) -> dict[str, str]:
    """A server's name for its model may be anything. It stays if it only adds a version to a known one."""
    shared, hidden = {}, 0
    for name in sorted(set(names)):
        if name in stated or _PUBLIC_MODEL.fullmatch(name):
            shared[name] = name
        elif any(re.fullmatch(re.escape(each) + _VERSION, name) for each in stated):
            shared[name] = short_checkpoint(name, project)
        else:
            hidden += 1
            shared[name] = f"(private name {hidden})"
    return shared


def distinct_short_names(names: Iterable[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Each name's short form. Equal ones are numbered, since two folders may end alike."""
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
    """New names for images or samples, if any is a path. They sort alike, so resampling is unchanged."""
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


class Scrubber:
    """Called on a text, it cuts each path down to its last part."""

    def __init__(self, folders: Iterable[str]) -> None:
        """Only in these `folders` can it find a path that is relative, or holds spaces."""
        longest_first = sorted(set(folders) - {"", ".", "/"}, key=len, reverse=True)
        known = [rf"(?<![\w/]){re.escape(folder)}/" for folder in longest_first]
        self._folders = re.compile("|".join([*known, _ABSOLUTE]))

    def __call__(self, text: str) -> str:
        return self._folders.sub("", text) if "/" in text or "\\" in text else text

    def message(self, text: str) -> str:
        """Scrub one of refeval's messages, which may quote an address too."""
        return self(_ADDRESS.sub(HIDDEN, text))

    def warning(self, text: str, served: Mapping[str, str]) -> str:
        """`served` is what `shared_served_names` gives."""
        text = _SERVED_NAMES.sub(r"\1.", _QUOTED_ERROR.sub("", text))
        for name in sorted(served, key=len, reverse=True):
            if served[name] != name and not name.isalpha():  # a plain word is more likely one of ours
                text = re.sub(rf"(?<![\w-]){re.escape(name)}(?![\w-])", HIDDEN, text)
        return self.message(text)


def _without_texts(value: Any, name: str = "") -> Any:
    """Options keep their numbers and switches. A text among them may be a token, a user or a path."""
    if isinstance(value, Mapping):
        return {key: _without_texts(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_texts, value))
    is_private = (isinstance(value, str) and name not in _PUBLIC_OPTIONS) or name == "user"
    return HIDDEN if is_private else value


def shared_answer_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings for the methods paragraph. Of a server's command line only the flags stay."""
    shared = dict(settings) | {
        key: _without_texts(settings[key]) for key in _SHARED_OPTIONS if key in settings
    }
    if "serve" in settings:
        program, *words = map(str, settings["serve"])
        is_plain = re.compile(r"--?[\w-]+(=[\d.]+)?|\d+(\.\d+)?|\{\w+\}").fullmatch
        shared["serve"] = [_last_part(program), *(word if is_plain(word) else HIDDEN for word in words)]
    return shared


def shared_family(family: Any) -> Any:
    if isinstance(family, Mapping) and "extra_body" in family:
        return {**family, "extra_body": _without_texts(family["extra_body"])}
    return family


def shared_settings(entry: Mapping[str, Any], project: Path) -> dict[str, Any]:
    """The keys of a model's entry that may be passed on."""
    settings = {key: shared_family(entry[key]) for key in _SHARED_KEYS if key in entry}
    settings |= {key: _without_texts(entry[key]) for key in _SHARED_OPTIONS if key in entry}
    names = (key for key in ("model", "revision", "adapter", "segmenter") if entry.get(key))
    return settings | {key: short_checkpoint(str(entry[key]), project) for key in names}
