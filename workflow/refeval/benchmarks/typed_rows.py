"""A benchmark's rows, each checked against the fields that its reader needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from refeval.core.errors import UserError, within
from refeval.files.json_files import convert
from refeval.files.rows import read_rows

Side = Annotated[int, Meta(gt=0)]  # of an image
Fields = TypeVar("Fields", bound=Struct)


def typed_rows(path: Path, shape: type[Fields], encoding: str | None) -> Iterator[tuple[str, Fields]]:
    """Each row with its place. An empty file is refused, since the rows of other files would hide it."""
    lines = list(read_rows(path, shape.__struct_fields__, encoding=encoding))
    if not lines:
        raise UserError(f"{path}: it holds no row. Fetch it again.")
    for line in lines:
        with within(line.place):
            row = convert(line.fields, shape)
        yield line.place, row
