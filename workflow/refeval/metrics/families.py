"""Which metric family scores which task."""

import pkgutil
from collections.abc import Sequence

from refeval.core.records import Prediction, Sample
from refeval.core.types import CAPTION_TASKS
from refeval.metrics.measurement import Family, Measurement, Rules

_DIAGNOSTICS = {"false-premise": "masks:measure_false_premise", "steps": "masks:measure_steps"}


def _family_name(rules: Rules) -> str:
    if rules.task in CAPTION_TASKS:
        return "captions:measure_captions"
    if rules.benchmark == "humanref":
        return "people:measure_people"
    if rules.benchmark == "clevr-ref+" and rules.split in _DIAGNOSTICS:
        return _DIAGNOSTICS[rules.split]
    if rules.task == "bbox_rec":
        return "box_sets:measure_box_sets" if rules.many else "boxes:measure_boxes"
    return "masks:measure_masks" if rules.task == "mask" else "boxes:measure_points"


def measure(samples: Sequence[Sample], predictions: Sequence[Prediction], rules: Rules) -> Measurement:
    family: Family = pkgutil.resolve_name(f"refeval.metrics.{_family_name(rules)}")
    return family(samples, predictions, rules)
