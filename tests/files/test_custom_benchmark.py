"""A user's own benchmark: every task, every way to give a target, and boxes in the wrong convention."""

import base64
import math
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import refeval
from refeval.core import images, masks
from refeval.core.errors import UserError
from support.own_files import CUP, NO_BOX, as_table, blank_image, prepared, saved, scored

BOX, OTHER = [20, 10, 60, 50], [100, 20, 180, 80]
OUTLINE = [20, 10, 60, 10, 60, 50, 20, 50]
INSIDE = np.zeros((100, 200), np.uint8)
INSIDE[10:50, 20:60] = 1
RLE = {"size": [100, 200], "counts": masks.from_array(INSIDE).counts}
EMPTY = {"size": [100, 200], "counts": [20000]}


def test_one_box_is_scored_by_group():
    rows = [CUP | {"group": group} for group in ("near", "near", "far", "all")]
    result = scored(rows, [{"id": n, "boxes": [OTHER if n in (1, 2) else BOX]} for n in range(4)])
    assert result.metrics["ACC@0.5"] == 0.5
    assert {name: group["IoU"] for name, group in result.groups.items()} == {
        "near": 0.5,
        "far": 0,
        "group:all": 1,
    }


def test_groups_that_differ_only_in_spelling_are_warned_of():
    (warning,) = prepared([CUP | {"group": name} for name in ("Near", "far", "near.")]).summary.warnings
    assert "the groups 'Near', 'near.' are scored apart" in warning


@pytest.mark.parametrize("save", [list, as_table])
def test_many_targets_and_none(save):
    rows = [NO_BOX | {"boxes": boxes} for boxes in ([BOX, OTHER], [BOX, OTHER], [], [], [BOX])]
    given = ([OTHER, BOX], [BOX], [], [BOX], [BOX])
    metrics = scored(save(rows), save([{"id": n, "boxes": boxes} for n, boxes in enumerate(given)])).metrics
    assert (metrics["Pr@F1=1"], metrics["N_acc"], metrics["T_acc"]) == (0.6, 0.5, 1)


def test_points():
    given = [{"id": 0, "x": 30, "y": 30}, {"id": 1, "points": [[70, 30]]}, {"id": 2, "boxes": [BOX]}]
    assert scored([CUP] * 3, given, task="point").metrics["Point_ACC"] == pytest.approx(2 / 3)


def test_points_on_many_targets_and_none():
    rows = [NO_BOX | {"boxes": boxes} for boxes in ([BOX, OTHER], [], [])]
    given = [{"id": n, "points": points} for n, points in enumerate(([[30, 30], [150, 50]], [], [[9, 9]]))]
    metrics = scored(rows, given, task="point").metrics
    assert (metrics["N_acc"], metrics["T_acc"]) == (0.5, 1)


def test_masks_with_and_without_a_target():
    rows = [NO_BOX | {"mask": [OUTLINE]}, NO_BOX | {"boxes": []}, NO_BOX | {"mask": EMPTY}]
    half = [[20, 10, 40, 10, 40, 50, 20, 50]]
    given = [{"id": 0, "mask": half}, {"id": 1, "mask": EMPTY}, {"id": 2, "mask": RLE}]
    metrics = scored(rows, given, task="mask").metrics
    assert (metrics["cIoU"], metrics["gIoU"], metrics["N_acc"]) == (800 / 3200, 0.5, 0.5)


@pytest.mark.parametrize("task", ["bbox", "seg"])
def test_the_expressions_of_one_object_are_its_captions_references(task):
    rows = [NO_BOX | {"expression": text, "mask": [OUTLINE]} for text in ("the cup", "a red mug")]
    rows += [NO_BOX | {"expression": "a zebra", "boxes": []}, NO_BOX | {"mask": [[0, 0, 9, 0, 9, 9]]}]
    first, second = prepared(rows, task).samples
    assert (first.id, first.references, first.boxes) == ("0", ("the cup", "a red mug"), (tuple(BOX),))
    assert first.outline == ((OUTLINE,) if task == "seg" else ())
    assert (second.id, second.references) == ("3", ("the cup",))


@pytest.mark.parametrize("save", [list, as_table])
@pytest.mark.parametrize(
    "mask",
    [
        RLE,
        {"size": [100, 200], "counts": masks.run_lengths(masks.from_array(INSIDE)).tolist()},
        OUTLINE,
        [OUTLINE],
        [[20, 10], [60, 10], [60, 50], [20, 50]],
        [[[20, 10], [40, 10], [40, 50], [20, 50]], [40, 10, 60, 10, 60, 50, 40, 50]],
        base64.b64encode(images.encode(Image.fromarray(INSIDE * 255), "PNG")).decode(),
    ],
)
def test_every_way_to_write_a_mask(mask, save):
    (sample,) = prepared(save([NO_BOX | {"mask": mask}]), "mask").samples
    assert (sample.mask, sample.boxes) == (masks.from_array(INSIDE), (tuple(BOX),))


def test_a_mask_as_pandas_writes_pycocotools_bytes():
    row = NO_BOX | {"mask": RLE | {"counts": RLE["counts"].encode()}}
    assert prepared(as_table([row]), "mask").samples[0].mask == masks.from_array(INSIDE)


def _two_labels():
    labels = INSIDE.copy()
    labels[30:] *= 3
    return Image.fromarray(labels)


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(INSIDE),
        Image.fromarray(INSIDE.astype(bool)),
        Image.fromarray(INSIDE * 200 + 9),
        Image.fromarray(INSIDE.astype(np.uint16) * 65535),
        Image.fromarray(np.dstack([0 * INSIDE, 128 * INSIDE, 0 * INSIDE])),
        Image.fromarray(np.dstack([0 * INSIDE, 255 * INSIDE])),
        Image.fromarray(np.dstack([255 * INSIDE, 0 * INSIDE + 200])),
        Image.fromarray(INSIDE * 255).convert("P"),
        _two_labels(),
    ],
    ids=["0 and 1", "1-bit", "noise", "16-bit", "green", "cut-out", "translucent", "palette", "labels"],
)
def test_mask_files_as_tools_save_them(image):
    Path("masks").mkdir()
    image.save("masks/0.png")
    result = prepared([NO_BOX | {"mask": "masks\\0.png"}], "mask")
    assert result.samples[0].mask == masks.from_array(INSIDE)
    assert "masks/0.png" in result.local_files


@pytest.mark.parametrize(
    ("numbers", "keys"),
    [
        ([20, 10, 40, 40], {"box_format": "xywh"}),
        ([0.1, 0.1, 0.3, 0.5], {"normalized": True}),
        ([0.1, 0.1, 0.2, 0.4], {"box_format": "xywh", "normalized": True}),
    ],
)
def test_stated_conventions_become_pixels(numbers, keys):
    assert prepared([NO_BOX | {"boxes": numbers}], **keys).samples[0].boxes[0] == pytest.approx(BOX)


def test_normalised_polygons_become_pixels():
    row = NO_BOX | {"mask": [[0.1, 0.1, 0.3, 0.1, 0.3, 0.5, 0.1, 0.5]]}
    assert prepared([row], "mask", normalized=True).samples[0].mask == masks.from_array(INSIDE)
    with pytest.raises(UserError, match=r"line 1: the polygon seems to be in fractions.*`normalized: true`"):
        prepared([row], "mask")
    with pytest.raises(UserError, match="line 1: the polygon seems to be in pixels"):
        prepared([NO_BOX | {"mask": OUTLINE}], "mask", normalized=True)


@pytest.mark.parametrize(
    ("boxes", "keys", "advice"),
    [
        ([[20, 10, 40, 40], [100, 20, 80, 60]], {}, "`box_format: xywh` and `normalized: false`."),
        ([BOX, OTHER], {"box_format": "xywh"}, "`box_format: xyxy` and `normalized: false`."),
        ([BOX, OTHER], {"normalized": True}, "`box_format: xyxy` and `normalized: false`."),
        ([[0.1, 0.1, 0.3, 0.5]], {}, "`box_format: xyxy` and `normalized: true`."),
        ([[0.1, 0.1, 0.3, 0.5]] * 9 + [[0.1, 0.1, 0.3, 7]], {}, "`box_format: xyxy` and `normalized: true`."),
        ([[0.5, 0.2, 0.4, 0.6]], {}, "`box_format: xywh` and `normalized: true`."),
        ([[100, 100, 300, 500]], {}, "divide them by 1000 and set `normalized: true`."),
        ([[100, 100, 3000, 500]], {}, "check that it names the right image."),
        ([BOX] * 30 + [[60, 10, 20, 50]], {}, "Fix the row, or check that it names the right image."),
    ],
)
def test_boxes_that_do_not_fit_name_the_likely_convention(boxes, keys, advice):
    with pytest.raises(UserError, match=r"mine, line \d+: the box") as refusal:
        prepared([NO_BOX | {"boxes": box} for box in boxes], **keys)
    assert str(refusal.value).endswith(advice)


@pytest.mark.parametrize(
    ("box", "fault"),
    [([150, 10, 230, 50], "does not fit its 200x100 image"), ([9, 9, 9, 20], "has no area")],
)
def test_one_odd_box_is_kept_with_a_warning(box, fault):
    result = prepared([NO_BOX | {"boxes": numbers} for numbers in (OTHER, [0, 0, 201, 101], box)])
    (warning,) = result.summary.warnings
    assert warning.startswith("mine, line 3")
    assert fault in warning
    assert result.samples[2].boxes == (tuple(box),)


@pytest.mark.parametrize(
    ("row", "task", "message"),
    [
        (CUP | {"x1": math.nan}, "bbox_rec", "NaN or infinity"),
        (NO_BOX | {"boxes": [[1, 1, math.inf, 9]]}, "bbox_rec", "NaN or infinity"),
        (NO_BOX | {"boxes": [[1, 1, 9]]}, "bbox_rec", "a box is four numbers"),
        (NO_BOX | {"x": 1, "y": 1, "width": 9, "height": 9}, "bbox_rec", "no target among ['image', 'exp"),
        (CUP | {"boxes": [OTHER]}, "bbox_rec", "give different targets"),
        (CUP | {"expression": "  "}, "bbox_rec", "`expression` is empty"),
        (CUP | {"expression": math.nan}, "bbox_rec", "`expression` must be text"),
        (CUP | {"image": "x" * 300}, "bbox_rec", "is not a file's name"),
        (CUP | {"width": 100, "height": 200}, "bbox_rec", "the image's size is 200x100"),
        (CUP, "mask", "needs a `mask`"),
        (CUP | {"mask": EMPTY}, "seg", "needs a `mask`, not empty"),
        (NO_BOX | {"boxes": [], "mask": RLE}, "mask", "`boxes` is empty, but the `mask` has a target"),
        (NO_BOX | {"mask": RLE | {"size": [200, 100]}}, "mask", "`size` is [height, width]"),
        (NO_BOX | {"mask": RLE | {"size": [100, 100]}}, "mask", "runs do not add up"),
        (NO_BOX | {"mask": BOX}, "mask", "the polygon covers no pixel"),
        (NO_BOX | {"mask": "gone.png"}, "mask", "gone.png: the image is missing"),
    ],
)
def test_a_faulty_row_is_refused_by_line(row, task, message):
    with pytest.raises(UserError, match=r"^mine, line 2: ") as refusal:
        prepared([CUP | {"mask": RLE}, row], task)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": "1"}, "the id '1' is on line 1 too"),
        ({}, "has no `id`"),
        ({"id": math.nan}, "nan is not an id"),
    ],
)
def test_every_row_has_its_own_id_or_none_has(second, message):
    with pytest.raises(UserError, match=f"mine, line 2: .*{message}"):
        prepared([CUP | {"id": 1}, CUP | second])


@pytest.mark.parametrize(
    ("on_disk", "written", "keys"),
    [
        ("images/my cup.png", "my cup.png", {}),
        ("photos/杯子.png", "杯子.png", {"images": "photos"}),
        ("photos/b.png", "photos\\b.png", {}),
        (unicodedata.normalize("NFD", "café.png"), "café.png", {}),
    ],
)
def test_images_are_found(on_disk, written, keys):
    blank_image(on_disk, (300, 150))
    (sample,) = prepared([CUP | {"image": written}], **keys).samples
    assert (sample.path, sample.size) == (on_disk, (300, 150))


def test_a_folder_holds_a_file_for_each_split():
    saved("val.csv", as_table([CUP, CUP]))
    saved("test.jsonl", [CUP])
    given = saved("given", [{"id": 0, "boxes": BOX}])
    scores = {name: refeval.score("custom", given, source=".", split=name) for name in ("val", "test")}
    assert {name: result.metrics["IoU"] for name, result in scores.items()} == {"val": 0.5, "test": 1}


def test_one_row_without_a_target_is_said_to_change_every_prompt():
    rows = [CUP] * 9 + [NO_BOX | {"boxes": []}]
    (warning,) = prepared(rows).summary.warnings
    assert warning.startswith("mine, line 10: this row has no target, or several (1 of 10 rows do)")
    assert prepared(rows, targets="any").summary.warnings == []
    with pytest.raises(UserError, match=r"line 10: .* but `targets: one` is set"):
        prepared(rows, targets="one")


def test_targets_any_keeps_the_prompt_and_the_metrics_whatever_the_rows():
    assert prepared([CUP], targets="any").summary.multi_target
    assert not prepared([CUP]).summary.multi_target
