"""Samples as COCO JSON, for labelling tools. The truth is one category, and each model another."""

from collections.abc import Iterator, Sequence
from typing import Any

from refeval.core import geometry, masks
from refeval.core.errors import UserError
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Rle, Sample
from refeval.store.samples import Match, with_cases, wording
from refeval.viewer.custom_export import answer_fields
from refeval.viewer.documents import truth_mask
from refeval.viewer.images import stored_size

Entry = dict[str, Any]


def _box(box: Box) -> Entry:
    x1, y1, x2, y2 = geometry.sorted_corners(box)
    return {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}


def _mask(mask: Rle) -> Entry:
    """Uncompressed, as COCO's own files have it."""
    runs = {"size": mask.size, "counts": masks.run_lengths(mask).tolist()}
    return _box(masks.bounding_box(mask)) | {"segmentation": runs, "area": masks.area(mask)}


def _true_shapes(sample: Sample) -> list[Entry]:
    if (mask := truth_mask(sample)) and masks.area(mask):
        return list(map(_mask, sample.target_masks or [mask]))
    if sample.outline and len(sample.boxes) == 1:
        return [_box(sample.boxes[0]) | {"segmentation": sample.outline}]
    return list(map(_box, sample.boxes))


def _predicted_shapes(prediction: Prediction) -> Iterator[Entry]:
    if prediction.mask:
        yield from [_mask(prediction.mask)] if masks.area(prediction.mask) else []
    elif prediction.points:
        for x, y in prediction.points:
            yield _box((x, y, x, y)) | {"keypoints": [x, y, 2], "num_keypoints": 1}
    else:
        for number, box in enumerate(prediction.boxes):
            yield _box(box) | ({"score": prediction.scores[number]} if prediction.scores else {})


def _image(match: Match, image_id: int) -> Entry:
    sample = match.sample
    if not (size := sample.size or stored_size(sample, match.split.project)):
        raise UserError(f"COCO JSON needs the size of {sample.image}, and the image is not at hand.")
    return {"id": image_id, "file_name": sample.image, "width": size[0], "height": size[1]}


def coco_document(matches: Sequence[Match]) -> Entry:
    images: dict[tuple[str, str | None], Entry] = {}
    category_ids: dict[str | None, int] = {None: 1}  # by model; None is the truth
    annotations: list[Entry] = []
    for match, cases in with_cases(matches):
        sample = match.sample
        if (key := (sample.image, sample.path)) not in images:
            images[key] = _image(match, len(images) + 1)
        about = {"sample": sample.id, "split": match.split.name, "expression": wording(sample)}
        layers: list[tuple[str | None, list[Entry], Entry]] = [(None, _true_shapes(sample), about)]
        for model, case in cases.items():
            fields = answer_fields(case)
            texts = {name: fields[name] for name in ("outcome", "answer", "reasoning") if fields[name]}
            layers.append((model, list(_predicted_shapes(case.prediction)), about | texts))
        for owner, shapes, attributes in layers:
            category = category_ids.setdefault(owner, len(category_ids) + 1)
            for shape in shapes:
                ids = {"id": len(annotations) + 1, "image_id": images[key]["id"], "category_id": category}
                annotations.append(
                    {**ids, "segmentation": [], "iscrowd": 0, **shape, "attributes": attributes}
                )
    pointing = {annotation["category_id"] for annotation in annotations if "keypoints" in annotation}
    categories = [
        {"id": number, "name": model or "truth", "supercategory": "prediction" if model else "truth"}
        | ({"keypoints": ["point"], "skeleton": []} if number in pointing else {})
        for model, number in category_ids.items()
    ]
    return {
        "info": {"description": "Samples chosen with refeval"},
        "licenses": [],
        "images": list(images.values()),
        "categories": categories,
        "annotations": annotations,
    }
