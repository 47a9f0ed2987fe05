"""Point-Bench: the first point counts; in a counting row all do, and so does their number."""

from collections.abc import Sequence

from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import chosen_point, on_target, scored_points
from refeval.metrics.measurement import Measurement, class_mean, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions


def _is_right(sample: Sample, prediction: Prediction) -> bool:
    first = chosen_point(prediction)
    if first is None:
        return False
    if sample.count is None:
        return on_target(sample, [first])[0]
    return len(prediction.points) == sample.count and all(on_target(sample, scored_points(prediction)))


def measure_pointing(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    hits = list(map(_is_right, samples, predictions))
    average = class_mean("Point_ACC_category_mean", hits, [sample.category for sample in samples])
    return Measurement(
        [average, mean("Point_ACC", hits)], average.name, outcomes_of(samples, predictions, hits)
    )
