"""OSWorld-G: a click in the target, or a refusal where there is none."""

from collections.abc import Sequence
from dataclasses import replace

from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import chosen_point, measure_points, on_target
from refeval.metrics.measurement import Measurement, has_status, mean
from refeval.metrics.scorer import ScoringOptions


def _with_refusal(prediction: Prediction) -> Prediction:
    """The benchmark's way to refuse is a point with both coordinates negative."""
    point = chosen_point(prediction)
    return Prediction(id=prediction.id, status="abstained") if point and max(point) < 0 else prediction


def measure_clicks(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_points(samples, list(map(_with_refusal, predictions)), options)
    if not options.official:
        return measured
    # To the authors' script, an answer that cannot be read is a click on (0, 0).
    in_corner = has_status(predictions, "unparsed") & [on_target(s, [(0, 0)])[0] for s in samples]
    clicks, *others = measured.metrics
    return replace(measured, metrics=[mean(clicks.name, (clicks.terms[:, 0] > 0) | in_corner), *others])
