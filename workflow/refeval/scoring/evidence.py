"""Whether another coordinate format's gain is more than chance."""

import math
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from refeval.core.summaries import WarningDetail

DECISIVE = -math.log(0.005)

_LEAST_CHANCE = 0.05
_LARGE_GAIN = 0.15

# The codes that are ranked or merged in a way of their own.
COPIED_TRUTH, FORMAT, BASELINE = "copied-truth", "coordinate-format", "baseline"


class ImageGain(NamedTuple):
    """What another coordinate format does for one image's answers, on average."""

    gain: float
    rescued: float  # the share that hit, and that as configured are nowhere near their target
    chance: float  # the share that would hit by luck
    targets: float  # how many different ones the answers are about


def _steady_gain(gains: list[float]) -> float:
    """Student's test, with one more image that gains nothing, since a few images can agree by accident."""
    total, squares, freedom = sum(gains), sum(gain * gain for gain in gains), len(gains)
    if total <= 0:
        return 0.0
    # Wallace's normal approximation to t.
    z = math.sqrt(-freedom * math.log1p(-(total**2) / ((freedom + 1) * squares)))
    z *= (8 * freedom + 1) / (8 * freedom + 3)
    return -math.log(math.erfc(z / math.sqrt(2)) / 2) if z < 30 else z * z / 2


def _hits_from_afar(images: Collection[ImageGain]) -> float:
    """An answer that is nowhere near its target hits it in another format by chance alone, unless that
    format is right. So a gross mistake shows on a few images. This is Chernoff's bound."""
    rescued = fmean(image.rescued for image in images)
    chance = max(fmean(image.chance for image in images), _LEAST_CHANCE)
    if rescued <= chance or fmean(image.gain for image in images) < _LARGE_GAIN:
        return 0.0
    shares = ((rescued, chance), (1 - rescued, 1 - chance))
    trials = sum((1 + image.targets) / 2 for image in images)  # an image's further targets count half
    return trials * sum(seen * math.log(seen / expected) for seen, expected in shares if seen > 0)


def evidence(images: Collection[ImageGain], formats_tried: float) -> float:
    return max(_steady_gain([i.gain for i in images]), _hits_from_afar(images)) - math.log(formats_tried)


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def counted(code: str, count: int, total: int, text: str, *, ids: str = "") -> WarningDetail:
    """A warning that starts "3 of 40". In `text`, {ids} marks the place of the ids, which are one run's."""
    own, general = (text.replace(" {ids}", part, 1) if ids else text for part in (f" (ids {ids})", ""))
    return WarningDetail(code, f"{count:,} of {total:,} {own}", count, total, general)
