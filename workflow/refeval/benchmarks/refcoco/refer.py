"""RefCOCO, RefCOCO+ and RefCOCOg in the `refer` layout, whose refs are a pickle."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import msgspec

from refeval.benchmarks.coco import object_samples
from refeval.benchmarks.refer import Ref, referred
from refeval.benchmarks.source import Source
from refeval.core.errors import UserError, within
from refeval.core.records import Sample
from refeval.files.json_files import convert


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
