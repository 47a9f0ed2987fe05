"""Naming the labelling tools' own formats, which are not read, with a way from each to COCO."""

import itertools
import re
from pathlib import Path

_HEAD_BYTES = 1 << 16
_FILES_TRIED = 8  # of each kind and depth
_GLOBOX = "Convert it with `pip install globox` and `globox convert {} --save_fmt coco --coco_auto_ids`"
# Each format's name, what its files hold, and the way to COCO.
_FORMATS = (
    (
        "LabelMe's format",
        r'"shapes"\s*:\s*\[.*"(shape_type|imagePath)"',
        "Convert it with LabelMe's `labelme2coco.py`",
    ),
    (
        "Label Studio's own format",
        r'"(from_name|original_width|rectanglelabels|polygonlabels)"+\s*:',
        "Export it from Label Studio as COCO",
    ),
    ("CVAT's XML", r"<annotations>.*<(version|meta|image|track)\b", "Export it from CVAT as COCO 1.0"),
    (
        "Pascal VOC's XML",
        r"<annotation\b.*<(object|size)>",
        _GLOBOX.format("ANNOTATIONS coco.json --format pascalvoc"),
    ),
    (
        "YOLO's format",
        r"\A\s*\d+( +[01](\.\d+)?){4,} *(\r?\n|\Z)|(\A|\n)names:",
        _GLOBOX.format(
            "LABELS coco.json --format yolov5 --img_folder IMAGES --img_ext .jpg --mapping classes.txt"
        ),
    ),
)


def _some_files(folder: Path) -> list[Path]:
    patterns = (f"{depth}*.{ending}" for depth in ("", "*/", "*/*/") for ending in ("json", "xml", "txt"))
    found = (itertools.islice(folder.glob(pattern), _FILES_TRIED) for pattern in patterns)
    return list(itertools.chain.from_iterable(found))


def labelling_advice(source: Path) -> str | None:
    """What to do about a file or folder that could not be read, if a labelling tool wrote it."""
    for path in filter(Path.is_file, _some_files(source) if source.is_dir() else [source]):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        for name, mark, remedy in _FORMATS:
            if re.search(mark, head, re.DOTALL):
                return (
                    f"{source}: this is {name}, which refeval does not read. {remedy}. "
                    "Then name the COCO file as `source`, and the images' folder as `images`."
                )
    return None
