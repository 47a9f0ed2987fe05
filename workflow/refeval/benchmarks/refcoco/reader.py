"""Reading the copies of RefCOCO, RefCOCO+ and RefCOCOg whose images lie in a folder."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec

from refeval.benchmarks.coco import CocoFile, Ref, image_name, is_coco_file, object_samples, referred
from refeval.benchmarks.conventions import BoxFormat
from refeval.benchmarks.questions import expression_in
from refeval.benchmarks.source import Source
from refeval.core.errors import UserError, within
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.numbers import to_id
from refeval.files.rows import Row, read_rows
from refeval.files.shapes import stated_size, structured, to_numbers

# RefCOCO, RefCOCO+ and RefCOCOg in the `refer` layout, whose refs are a pickle.


class _PlainDataUnpickler(pickle.Unpickler):
    """Lists, dicts, strings and numbers need no class. Naming one is how a pickle runs code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise UserError(f"the pickle names the class or function {module}.{name}; only plain data is read.")


def _read_pickle(path: Path) -> list[Ref]:
    with within(path), path.open("rb") as file:
        try:
            content = _PlainDataUnpickler(file, encoding="utf-8", errors="replace").load()
        except UserError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise UserError(f"not a whole pickle ({error!r}). If it is cut off, fetch it again.") from None
        return convert(content, list[Ref])


def read_refer(source: Source) -> Iterator[Sample]:
    for place, ref, name, size, targets in referred(source, _read_pickle(source.files[0])):
        with within(place):
            if len(targets) != 1:
                raise UserError(f"{len(targets)} objects where one is needed. Is this gRefCOCO?")
            base = Sample(id="", image=name, size=size, object_id=str(ref.ref_id))
            expressions = [(sentence.sent_id, sentence.sent) for sentence in ref.sentences]
            segmentation = msgspec.json.decode(targets[0].segmentation)
            yield from object_samples(
                base, source.task, source.box(targets[0].bbox), segmentation, expressions
            )


# RefCOCO/+/g with one row an expression, as MiniGPT-v2, InternVL, VLM-R1 and MDETR ship them.


class _Columns(NamedTuple):
    image: str
    expression: str
    box: str
    box_format: BoxFormat
    id: str | None = None


_MINIGPT = _Columns("img_id", "sents", "bbox", "xywh")
_MDETR = _Columns("file_name", "caption", "bbox", "xywh", "id")
_KNOWN = (
    _MINIGPT,
    _Columns("image", "sent", "bbox", "xyxy"),  # Qwen-VL and InternVL
    _Columns("image", "normal_caption", "solution", "xyxy", "id"),  # VLM-R1
    _Columns("image", "problem", "solution", "xyxy", "id"),
)


def _mdetr_rows(source: Source) -> Iterator[Row]:
    """An entry of `images` for each expression, with one annotation."""
    path = source.files[0]
    for number, (fields, annotations) in enumerate(CocoFile(path, source.encoding).images(), 1):
        row = Row(path, number, fields, unit="image")
        if len(annotations) != 1:
            raise UserError(f"{row.place}: {len(annotations)} objects where one is needed. Is this gRefCOCO?")
        row.fields["bbox"] = annotations[0][1].get("bbox")
        yield row


def _expression(row: Row, column: str) -> str:
    text = row.text(column)
    if column != "problem":
        return text
    if expression := expression_in(text):
        return expression
    raise UserError(
        "`problem` is not worded as VLM-R1 words it. Put the bare expression in `normal_caption`."
    )


def read_flat(source: Source) -> Iterator[Sample]:
    path = source.files[0]
    if source.task in ("mask", "seg"):
        raise UserError(
            f"{path}: a flat list has no outlines, which {source.task} needs. "
            "Leave `source` out, or use the refer layout."
        )
    columns = _MDETR if is_coco_file(path, source.encoding) else None
    names = dict.fromkeys((*(name for known in _KNOWN for name in known[:3]), "width", "height"))
    first_ids: dict[object, str] = {}
    rows = _mdetr_rows(source) if columns else read_rows(path, names, encoding=source.encoding)
    for position, row in enumerate(rows):
        columns = columns or next((known for known in _KNOWN if row.fields.keys() >= {*known[:3]}), _MINIGPT)
        source.expect(columns.box_format)
        with within(row.place):
            sample_id = str(position)
            if columns.id and columns.id in row.fields:
                sample_id = to_id(row.required(columns.id))
            name = row.text(columns.image)
            image = image_name(name if columns is _MINIGPT else name.replace("\\", "/").rpartition("/")[2])
            numbers = to_numbers(structured(row.required(columns.box)))
            # Inverted corners may be a converted copy's widths, which only the whole file can show.
            box = source.row_box(numbers, sample_id) if source.box_format == "xyxy" else source.box(numbers)
            object_id = name if columns is _MINIGPT else first_ids.setdefault((image, box), sample_id)
            base = Sample(id="", image=image, size=stated_size(row), object_id=object_id)
            expression = _expression(row, columns.expression)
            yield from object_samples(base, source.task, box, None, [(sample_id, expression)])
