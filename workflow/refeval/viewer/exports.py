"""A selection of samples as a file: a custom benchmark, or COCO JSON."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from refeval.core.errors import UserError
from refeval.store.samples import Match
from refeval.viewer.coco_export import coco_document
from refeval.viewer.custom_export import custom_rows, image_notes, reuse_notes

EXPORT_FORMATS = ("custom", "coco")


class Exported(NamedTuple):
    content: bytes
    notes: list[str]  # what the user must know before evaluating it


def export(matches: Sequence[Match], export_format: str, file: Path | None = None) -> Exported:
    """`file` is where it will be saved, if that is known."""
    if not matches:
        raise UserError("No sample is selected, so there is nothing to export.")
    if export_format == "coco":
        return Exported(msgspec.json.encode(coco_document(matches)), [])
    rows = list(custom_rows(matches, file and file.parent))
    is_list = file is not None and file.suffix.lower() == ".json"
    content = msgspec.json.encode(rows) if is_list else msgspec.json.Encoder().encode_lines(rows)
    splits = list(dict.fromkeys(match.split for match in matches))
    return Exported(content, [*reuse_notes(splits), *image_notes(matches)])
