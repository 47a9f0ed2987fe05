"""Samples as COCO JSON with their images, for labelling tools.

The truth is one category, and each model another. `x.coco.json` comes with the folder `x.coco_files`, which
is laid out as datumaro requires: the images, and the same JSON under the name of its COCO task.
"""

import contextlib
import io
import itertools
import math
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec
from PIL import Image

from refeval.core import geometry, images, masks
from refeval.core.digests import bytes_digest
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Size
from refeval.core.records import Prediction, Rle, Sample
from refeval.core.summaries import Case
from refeval.files.atomic import write_file
from refeval.reports.viewer.documents import truth_mask
from refeval.store.samples import Match, with_cases, wording

Entry = dict[str, Any]

_DESCRIPTION = "Samples chosen with refeval"
_DOWNLOAD_NAME = "selection.coco.json"
_DOWNLOAD_BYTES = 10**9  # the server and the browser each hold the whole download in memory
_MISSING = "missing-images.txt"
_WRITTEN = ".written-by-refeval"  # a line for each file of the last export, with its digest
_PLAIN_PART = re.compile(r"[^.\\:\x00][^\\:\x00]*")  # of a path: not hidden, nor leading out of its folder
_LONGEST_NAME = 240  # bytes


class _Picture(NamedTuple):
    """An image in the frame of its truth."""

    name: str  # in the benchmark
    path: Path | None  # None if it is not at hand
    size: Size
    turn: bool = False
    file_format: str = "PNG"
    is_as_stored: bool = True


def _picture(sample: Sample, project: Path) -> _Picture:
    with contextlib.suppress(UserError), images.opened(path := project / images.image_path(sample)) as image:
        size = sample.size or images.frame_size(image, sample)
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        # Some tools obey an EXIF turn and others do not, so none is left in the file.
        is_as_stored = images.orientation(image) == 1 and image.size == size
        return _Picture(
            sample.image, path, size, images.needs_turning(image, sample), file_format, is_as_stored
        )
    if not sample.size:
        raise UserError(f"COCO JSON needs the size of {sample.image}, and the image is not at hand.")
    return _Picture(sample.image, None, sample.size)


def _content(picture: _Picture, path: Path) -> bytes:
    if picture.is_as_stored:
        return path.read_bytes()
    with images.opened(path) as image:
        frame = images.to_rgb(image, turn=picture.turn).resize(picture.size, Image.Resampling.BICUBIC)
    return images.encode(
        frame, picture.file_format, **({"quality": 95} if picture.file_format == "JPEG" else {})
    )


def _unused(name: str, taken: set[str], key: Callable[[str], str] = str) -> str:
    """With a number if need be. It is then taken."""
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    free = next(each for each in itertools.chain([name], numbered) if key(each) not in taken)
    taken.add(key(free))
    return free


def _file_name(picture: _Picture, taken: set[str]) -> str:
    """The benchmark's own name wherever it will do, so that the benchmark's folder of images serves too."""
    name = picture.name
    if len(name.encode()) > _LONGEST_NAME or not all(map(_PLAIN_PART.fullmatch, name.split("/"))):
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(name).name)[-50:].lstrip(".") or "image"
    ending = PurePosixPath(name).suffix
    if ending.lower() not in Image.registered_extensions():
        ending = f".{picture.file_format.lower().replace('jpeg', 'jpg')}" if picture.path else ""
    # datumaro's ids are names without the ending, and some file systems ignore case.
    return _unused(name.removesuffix(ending), taken, str.casefold) + ending


def _box(box: Box) -> Entry:
    x1, y1, x2, y2 = geometry.sorted_corners(box)
    return {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}


def _mask(mask: Rle) -> Entry:
    """Uncompressed, as COCO's own files have it."""
    runs = {"size": mask.size, "counts": masks.run_lengths(mask).tolist()}
    return _box(masks.bounding_box(mask)) | {"segmentation": runs, "area": masks.area(mask)}


def _point(x: float, y: float) -> Entry:
    """Every annotation needs a box, and tools that read no keypoints show only that."""
    return _box((x - 1, y - 1, x + 1, y + 1)) | {"keypoints": [x, y, 2], "num_keypoints": 1}


def _labelled(shapes: list[Entry], labels: Sequence[str]) -> list[Entry]:
    return [shape | {"label": label} for shape, label in zip(shapes, labels, strict=False)] or shapes


def _true_shapes(sample: Sample) -> list[Entry]:
    if (mask := truth_mask(sample)) and masks.area(mask):
        return [_mask(each) for each in sample.target_masks or [mask] if masks.area(each)]
    if sample.outline and len(sample.boxes) == 1:
        return [_box(sample.boxes[0]) | {"segmentation": [part for part in sample.outline if len(part) >= 6]}]
    crowds = [_box(box) | {"label": label, "iscrowd": 1} for label, box in sample.crowds]
    return _labelled(list(map(_box, sample.boxes)), sample.labels) + crowds


def _predicted_shapes(prediction: Prediction) -> list[Entry]:
    if prediction.mask:
        return [_mask(prediction.mask)] if masks.area(prediction.mask) else []
    shapes = [_point(x, y) for x, y in prediction.points] or [
        _box(box) | ({"score": prediction.scores[number]} if prediction.scores else {})
        for number, box in enumerate(prediction.boxes)
    ]
    return [shape for shape in _labelled(shapes, prediction.labels) if math.isfinite(shape["area"])]


def _answer_texts(case: Case) -> Entry:
    reasoning = case.answer and case.answer.reasoning
    texts = {"outcome": case.result.outcome, "answer": case.text, "reasoning": reasoning}
    return {name: text for name, text in texts.items() if text}


def _categories(ids: dict[tuple[str | None, str | None], int]) -> list[Entry]:
    taken: set[str] = set()  # datumaro refuses two of one name
    return [
        {
            "id": number,
            "name": _unused(": ".join(filter(None, (model, label))) or "truth", taken),
            "supercategory": "prediction" if model else "truth",
        }
        for (model, label), number in ids.items()
    ]


class _Dataset(NamedTuple):
    document: bytes
    task: str  # COCO's name for it
    pictures: dict[str, _Picture]  # by `file_name`

    @property
    def missing(self) -> list[str]:
        return [name for name, picture in self.pictures.items() if picture.path is None]

    def files(self, file: Path) -> Iterator[tuple[str, bytes]]:
        """Named from the folder that `file` is in. It comes last."""
        folder = folder_of(file).name
        for name, picture in self.pictures.items():
            if picture.path:
                yield f"{folder}/images/default/{name}", _content(picture, picture.path)
        if self.missing:
            # Among the images, since datumaro needs their folder even if none is at hand.
            yield f"{folder}/images/{_MISSING}", "".join(f"{name}\n" for name in self.missing).encode()
        yield f"{folder}/annotations/{self.task}_default.json", self.document
        yield file.name, self.document


def _dataset(matches: Sequence[Match]) -> _Dataset:
    image_ids: dict[_Picture, int] = {}
    # By model, where None is the truth, and in detection by label.
    category_ids: dict[tuple[str | None, str | None], int] = {}
    annotations: list[Entry] = []
    for match, cases in with_cases(matches):
        sample = match.sample
        image_id = image_ids.setdefault(_picture(sample, match.split.project), len(image_ids) + 1)
        about = {"sample": sample.id, "split": match.split.name, "expression": wording(sample)}
        layers: list[tuple[str | None, list[Entry], Entry]] = [(None, _true_shapes(sample), about)]
        for model, case in cases.items():
            layers.append((model, _predicted_shapes(case.prediction), about | _answer_texts(case)))
        for owner, shapes, attributes in layers:
            if not sample.classes:
                category_ids.setdefault((owner, None), len(category_ids) + 1)
            for shape in shapes:
                category = category_ids.setdefault((owner, shape.pop("label", None)), len(category_ids) + 1)
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category}
                annotations.append(
                    {**ids, "segmentation": [], "iscrowd": 0, **shape, "attributes": attributes}
                )

    categories, task = _categories(category_ids), "instances"
    if any("keypoints" in annotation for annotation in annotations):
        # In a file of keypoints everything has them. COCO writes one that is not labelled as zeros.
        task = "person_keypoints"
        annotations = [{"keypoints": [0, 0, 0], "num_keypoints": 0} | each for each in annotations]
        categories = [each | {"keypoints": ["point"], "skeleton": []} for each in categories]
    taken: set[str] = set()
    pictures = {_file_name(picture, taken): picture for picture in image_ids}
    document = {
        "info": {"description": _DESCRIPTION},
        "licenses": [],
        "images": [
            {"id": image_ids[picture], "file_name": name, "width": picture.size[0], "height": picture.size[1]}
            for name, picture in pictures.items()
        ],
        "categories": categories,
        "annotations": annotations,
    }
    return _Dataset(msgspec.json.encode(document), task, pictures)


def folder_of(file: Path) -> Path:
    return file.with_name(f"{file.stem}_files")


def as_zip(matches: Sequence[Match]) -> bytes:
    """The files that `save` writes."""
    dataset, buffer = _dataset(matches), io.BytesIO()
    size = sum(picture.path.stat().st_size for picture in dataset.pictures.values() if picture.path)
    if size > _DOWNLOAD_BYTES:
        raise UserError(
            f"The images take {size / 1e9:.1f} GB, and a download holds {_DOWNLOAD_BYTES / 1e9:g} GB. Select "
            f"fewer samples, or run `refeval samples` with these filters and `--export {_DOWNLOAD_NAME}`."
        )
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in dataset.files(Path(_DOWNLOAD_NAME)):
            archive.writestr(name, content)
    return buffer.getvalue()


def _line(name: str, content: bytes) -> bytes:
    return bytes_digest(content).encode() + b" " + msgspec.json.encode(name)


def save(matches: Sequence[Match], file: Path) -> list[str]:
    """Gives what the user must know. Of the files there, only an earlier export's unchanged ones go."""
    dataset, folder, parent = _dataset(matches), folder_of(file), file.parent
    record = folder / _WRITTEN
    earlier = set(record.read_bytes().splitlines()) if record.is_file() else set()
    held = [path for path in (file, *folder.rglob("*")) if path.is_file()]
    present = {path: _line(path.relative_to(parent).as_posix(), path.read_bytes()) for path in held}
    ours = {path for path, line in present.items() if line in earlier}
    if not earlier and file in present and _is_an_export(file):
        ours.add(file)

    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".refeval-", dir=parent) as staging:
        lines = {}
        for name, content in dataset.files(file):
            path, lines[name] = parent / name, _line(name, content)
            if (path.exists() and path not in ours and present.get(path) != lines[name]) or any(
                place.is_file() for place in path.parents
            ):
                raise UserError(
                    f"{path} cannot be written: a file that is not refeval's, or has been changed, is in the "
                    "way. It is left as it is. Give the export another name."
                )
            Path(staging, name).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, name).write_bytes(content)
        # A user's own identical file stays the user's.
        written = {
            name: line
            for name, line in lines.items()
            if parent / name in ours or parent / name not in present
        }
        write_file(record, b"\n".join([*earlier, *written.values()]))  # in case of a kill halfway
        for path in ours - {parent / name for name in written}:
            path.unlink()
        for name in written:
            (parent / name).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, name).replace(parent / name)
        write_file(record, b"\n".join(written.values()))
    if not dataset.missing:
        return []
    return [
        f"{len(dataset.missing):,} of its {len(dataset.pictures):,} images are not at hand, as "
        f"{folder / 'images' / _MISSING} lists. Copy them into {folder / 'images/default'}."
    ]


def _is_an_export(file: Path) -> bool:
    """Or empty. For a file whose folder is gone, or that never had one."""
    content = file.read_bytes()
    return not content or content.startswith(b'{"info":{"description":"%b"}' % _DESCRIPTION.encode())
