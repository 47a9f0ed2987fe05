"""Where2Place: one file of questions, and a JPEG mask for each, named by its row's position."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from refeval.benchmarks.point_tuples import without_format_request
from refeval.benchmarks.source import Source, set_mask, stored_values, typed_rows
from refeval.core import masks
from refeval.core.errors import UserError, within
from refeval.core.records import Sample


class _Row(Struct):
    question_id: int | str
    image: str
    text: str
    category: str | None = None


def _check_order(rows: Sequence[_Row], source: Source) -> None:
    numbers = [row.question_id for row in rows if isinstance(row.question_id, int)]
    if numbers and (numbers[0] > 1 or any(later != earlier + 1 for earlier, later in pairwise(numbers))):
        raise UserError(
            f"{source.files[0]}: its ids are not in sequence, but masks are named by a row's position. "
            "Rows that were moved would be scored against the wrong masks. Use the whole file, and `limit`."
        )


def read_where2place(source: Source) -> Iterator[Sample]:
    rows = list(typed_rows(source.files[0], _Row, source.encoding))
    _check_order([row for _, row in rows], source)
    for position, (place, row) in enumerate(rows):
        sample = Sample(
            id=str(row.question_id),
            image=row.image,
            expression=without_format_request(row.text),
            instruction=row.text,
            groups=(row.category,) if row.category else (),
        )
        mask = source.folder / "masks" / f"{position:02d}.jpg"
        source.also_read.add(mask)
        with within(place):
            set_mask(sample, masks.from_array(stored_values(mask)[..., 0] > 127), source)
        sample.grey_mask = mask.read_bytes()
        yield sample
