"""Working out a frame from token counts, in seeded simulations."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refeval.families import get_family, seen_size
from refeval.inference.frames import measuring_sizes
from refeval.inference.token_counts import Count, cells, limits_from_measurement, limits_from_run

ASSUMED = get_family("qwen2.5-vl")
LIMITS = [(3136, 12_845_056), (3136, 50_176), (3136, 200_704), (3136, 1_000_000), (802_816, 3_211_264)]
KINDS_OF_IMAGE = [
    lambda draw: draw.choice([(640, draw.randrange(300, 640)), (draw.randrange(300, 640), 640), (640, 480)]),
    lambda draw: draw.choice([(1920, 1080), (2560, 1440), (3840, 2160), (2880, 1800), (3456, 2234)]),
    lambda draw: (1920, 1080),
    lambda draw: (draw.randrange(200, 3000), draw.randrange(200, 2000)),
]


def frame(limits, size):
    return seen_size(
        get_family({"base": "qwen2.5-vl", "min_pixels": limits[0], "max_pixels": limits[1]}), size
    )


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.tuples(st.integers(1, 6000), st.integers(1, 6000)), st.integers(1, 10**6), st.integers(0, 10**7))
def test_the_rule_for_many_limits_is_the_rule_for_one(size, lowest, more):
    expected = math.prod(frame((lowest, lowest + more), size)) // 28**2
    assert cells(np.array([size], float), 28, lowest, lowest + more) == [expected]


def inferred(draw, image_tokens):
    """The sizes of a run's images, and the limits that are worked out for it."""
    kind = draw.choice(KINDS_OF_IMAGE)
    sizes, own = [kind(draw) for _ in range(draw.choice([1, 2, 5, 12, 40]))], []
    for size in sizes:
        text = draw.randrange(5, 60)
        own.append(Count(size, image_tokens(size) + 30 + round(text / 4.5 + draw.gauss(0, 1)), text + 80))
    measured = [Count(size, image_tokens(size) + 21, 0) for size in measuring_sizes(sizes)]
    return sizes, limits_from_run(own, ASSUMED) or limits_from_measurement(measured, own, ASSUMED)


def test_every_frame_is_found():
    for seed in range(60):
        draw, real = random.Random(seed), LIMITS[seed % len(LIMITS)]
        sizes, found = inferred(draw, lambda size, real=real: math.prod(frame(real, size)) // 28**2)
        assert [frame(found, size) for size in sizes] == [frame(real, size) for size in sizes], seed


@pytest.mark.parametrize(
    "rule",
    [
        lambda size, draw: 256,
        lambda size, draw: min(1600, math.prod(size) // 750),
        lambda size, draw: 85 + 170 * min(6, math.ceil(size[0] / 512) * math.ceil(size[1] / 512)),
        lambda size, draw: math.prod(frame(LIMITS[2], size)) // 28**2 + draw.randrange(30),
    ],
    ids=["constant", "area", "tiles", "noisy"],
)
def test_no_frame_comes_from_another_rule(rule):
    for seed in range(20):
        draw = random.Random(seed)
        assert inferred(draw, lambda size, draw=draw: rule(size, draw))[1] is None, seed
