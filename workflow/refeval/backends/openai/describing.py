"""What a server says about the model that it serves under a name."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from refeval.backends.base import Description
from refeval.families import guess_family

Get = Callable[[str], Any]  # the JSON at a path that starts at `api_url`, or None

# Replies under these names say nothing of the model. Older llama.cpp always gives the last.
_PLACEHOLDERS = ("mock", "model", "default", "test", "dummy", "unknown", "tgi", "gpt-3.5-turbo")


def _listed(reply: Any, field: str, name_field: str) -> dict[str, Mapping[str, Any]]:
    entries = reply.get(field) if isinstance(reply, dict) else None
    return {
        entry[name_field]: entry
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and isinstance(entry.get(name_field), str)
    }


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _part(entry: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    part = entry.get(name)
    return part if isinstance(part, dict) else {}


def _entry_of(model: str, listed: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
    """Ollama adds a tag to a name, and llama.cpp serves its one model under any."""
    entry = listed.get(model) or listed.get(f"{model}:latest")
    if entry is None and len(listed) == 1 and "meta" in (only := next(iter(listed.values()))):
        return only
    return entry or {}


def describe(model: str, get: Get) -> Description:
    listed = _listed(get("models"), "data", "id")
    entry = _entry_of(model, listed)
    weights = _text(entry.get("root"))  # vLLM and SGLang; for an adapter, its `parent` is the model under it
    parent = listed.get(_text(entry.get("parent")) or "", {})
    names = [weights, _text(parent.get("root")), _text(entry.get("id"))]
    context = entry.get("max_model_len") or parent.get("max_model_len")
    if meta := _part(entry, "meta"):  # llama.cpp
        weights, context = f"{entry['id']} of {meta.get('size')} bytes", meta.get("n_ctx")
    elif entry and not weights:  # perhaps Ollama
        tagged = _entry_of(model, _listed(get("../api/tags"), "models", "name"))
        weights = _text(tagged.get("digest"))
        names.append(_text(_part(tagged, "details").get("family")))
        if weights:  # it states the context only of a model that it has loaded
            context = _listed(get("../api/ps"), "models", "digest").get(weights, {}).get("context_length")
    return Description(
        weights=None if weights == model else weights,
        names=tuple(name for name in dict.fromkeys(names) if name and name != model),
        context=context if type(context) is int and context > 0 else None,
    )


def _words(name: str) -> Sequence[str]:
    """The words of a name's last part, so that a path, a hub name and a file of one model agree."""
    return re.findall(r"[a-z]+|[0-9]+", name.lower().rstrip("/").rpartition("/")[2].removesuffix(":latest"))


def _is_within(short: str, long: str) -> bool:
    return f" {' '.join(_words(short))} " in f" {' '.join(_words(long))} "


def is_another_model(asked: str, replied: str, get: Get) -> bool:
    """A date, a tag or a file's ending beside the name makes no other model, and nor does a listed alias."""
    if replied.lower() in _PLACEHOLDERS or _is_within(asked, replied) or _is_within(replied, asked):
        return False
    listed = _listed(get("models"), "data", "id")
    if asked in listed:
        root = _text(listed[asked].get("root"))
        if root and root in (replied, listed.get(replied, {}).get("root")):
            return False
    elif listed:
        return True
    # A gateway's alias may stand for any model, but a model's own name stands for no other.
    names_a_model = guess_family(replied) or re.search(r"/|\.gguf$|[0-9]b\b", replied, re.IGNORECASE)
    return bool(names_a_model and (guess_family(asked) or asked not in listed))
