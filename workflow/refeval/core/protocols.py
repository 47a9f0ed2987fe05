"""The protocols: whose prompts, images, parser and rules for missing answers apply.

Prompts, pens and encodings enter the journal's keys, so those of a released protocol must not change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Pen = tuple[str, int]  # colour, width

MOST_TOKENS = 32_768  # the room for an answer that the default limit has cut off


@dataclass(frozen=True, kw_only=True)
class Protocol:
    method: str  # its sentence in the methods paragraph
    counterpart: str | None = None  # the protocol whose scores are shown where they differ
    follows_authors: bool = False  # each benchmark's own script decides what counts
    generation: Mapping[str, Any] = field(default_factory=lambda: {"temperature": 0, "max_tokens": 1024})

    # The rest is for a protocol that follows another tool.
    follows_tool: bool = False  # the tool's prompts and parser apply, and `limit` takes the first rows
    box_prompt: str | None = None
    caption_prompt: str | None = None
    pens: Mapping[str, Pen] = field(default_factory=dict)  # by caption task
    box_encoding: str | None = None  # of the image; by default the stored file is sent where it will do
    caption_encoding: str | None = None
    evalscope_style: bool = False  # the text comes first, and the image is wrapped as EvalScope wraps it
    limit_counts_objects: bool = False
    scores_captions_alone: bool = False


PROTOCOLS = {
    "standard": Protocol(
        method="Unreadable, failed and missing answers count as wrong, and never as a correct rejection.",
        counterpart="official",
    ),
    "official": Protocol(
        method="Unreadable, missing and empty answers count as they do in each benchmark's own script.",
        counterpart="standard",
        follows_authors=True,
    ),
    # The prompts are word for word what these tools send.
    "evalscope": Protocol(
        method="Prompts, images and parsing follow EvalScope; unreadable answers count as wrong.",
        generation={"temperature": 0},
        follows_tool=True,
        box_prompt="\nBounding box coordinates are specified in the format (top-left x, top-left y, "
        "bottom-right x, bottom-right y).\nThe values must be normalized according to the length and width "
        "of the image as required above. All values are floating point numbers bounded between 0 and 1. The "
        "content you return must only be in the format of [a, b, c, d], without any other content.\nThis "
        "rule must be strictly followed. Please provide the bounding box coordinate of the region this "
        "sentence describes:\n{expression}",
        caption_prompt="Please carefully observe the area circled in the image and come up with a caption "
        "for the area.\nAnswer the question using a single word or phrase.",
        box_encoding="jpeg75",
        caption_encoding="jpeg75",
        evalscope_style=True,
        limit_counts_objects=True,
        scores_captions_alone=True,
    ),
    "lmms-eval": Protocol(
        method="Prompts, images and parsing follow lmms-eval; unreadable answers count as wrong.",
        follows_tool=True,
        box_prompt="Bounding box coordinates are specified in the format (top-left x, top-left y, "
        "bottom-right x, bottom-right y). All values are floating point numbers bounded between 0 and 1. "
        "Please provide the bounding box coordinate of the region this sentence describes: {expression}",
        caption_prompt="Provide a short description for this region.",
        pens={"bbox": ("red", 1), "seg": ("white", 1)},
        box_encoding="jpeg75-twice-png",
        caption_encoding="png",
    ),
}
