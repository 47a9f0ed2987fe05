"""Whether another coordinate format's gain is more than chance."""

import math
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

DECISIVE = -math.log(0.005)

_LEAST_CHANCE = 0.05
_LARGE_GAIN = 0.15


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
