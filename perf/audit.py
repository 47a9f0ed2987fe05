"""The audit's false alarms and finds, in seeded simulated runs.

python -m perf.audit [RUNS]
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from refeval.core.geometry import Box, Size
from refeval.core.records import Answer, Sample
from refeval.families import FAMILIES, Family, Spec, covered_area, get_family, seen_size
from refeval.metrics import SCORERS
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.parsing.parser import Parser
from refeval.scoring.audit import Audit, leads, usable_format

_PHOTOS = [(640, 480), (640, 427), (480, 640), (500, 375), (427, 640), (640, 360), (612, 612), (500, 333)]
_SCREENS = [(1920, 1080), (2560, 1440), (3840, 2160), (1170, 2532), (5120, 2880), (1366, 768), (2880, 1800)]


def written(box: Box, family: Family, size: Size, task: str) -> str:
    """The answer in which a model of that family gives this box, or its centre."""
    corner, extent = covered_area(family, size)
    units = seen_size(family, extent) if isinstance(family.scale, str) else (family.scale, family.scale)
    corners = (np.reshape(box, (2, 2)) - corner) / extent * units - family.offset
    corners = corners.mean(axis=0, keepdims=True) if task == "point" else corners
    numbers = (corners[:, ::-1] if family.order == "yx" else corners).ravel()
    if task != "point" and family.box_format == "xywh":
        numbers[2:] -= numbers[:2]
    digits = max(0, 3 - round(math.log10(max(units))))
    return "[" + ", ".join(f"{number:.{digits}f}" for number in numbers) + "]"


@dataclass(frozen=True)
class Run:
    task: str
    samples: list[Sample]
    aims: list[Box]  # where the model means, in pixels
    writes: Spec

    @cached_property
    def _answers(self) -> list[Answer]:
        family, pairs = get_family(self.writes), zip(self.samples, self.aims, strict=True)
        return [Answer(text=written(aim, family, sample.size or (1, 1), self.task)) for sample, aim in pairs]

    @property
    def _options(self) -> ScoringOptions:
        return ScoringOptions(SCORERS["points" if self.task == "point" else "boxes"], self.task)

    def score(self, read_as: Spec) -> float:
        parser = Parser(family=get_family(read_as), task=self.task)
        read = list(map(parser.read, self._answers, self.samples))
        return measure(self.samples, read, self._options).headline_metric.value

    def inferred(self, first_guess: Spec) -> Spec | None:
        """The format that is used in place of the first guess, if any."""
        parser = Parser(family=get_family(first_guess), task=self.task)
        read = list(map(parser.read, self._answers, self.samples))
        return usable_format(leads([Audit(self.samples, self._answers, read, parser, self._options)]))


def simulated(
    generator: Generator, count: int, writes: Spec, *, screens: bool | None = None, skill: float | None = None
) -> Run:
    """A model of any skill, whose errors on one image are alike: it shifts all its boxes the same way,
    finds the image hard or easy, and gives one box for all the expressions of an object."""
    screens = generator.random() < 0.4 if screens is None else screens
    points = generator.random() < (0.8 if screens else 0.2) or not get_family(writes).gives_boxes
    task = "point" if points else "bbox_rec"
    sizes, sides = (_SCREENS, (0.02, 0.1)) if screens else (_PHOTOS, (0.12, 0.5))
    skill = skill or generator.uniform(0.5, 0.95)
    noise = generator.uniform(0.02, 0.12) * (2 if task == "point" else 1)
    per_image, per_object = generator.choice([1, 2, 4, 8]), generator.choice([1, 1, 2])

    def any_box(size: Size) -> Any:
        extent = generator.uniform(*sides, 2)
        start = generator.uniform(0, 1 - extent)
        return np.concatenate([start, start + extent]) * (size * 2)

    samples: list[Sample] = []
    aims: list[Box] = []
    while len(samples) < count:
        name, size = f"{len(samples)}.png", sizes[generator.integers(len(sizes))]
        shift, chance = (
            np.tile(generator.normal(0, noise / 2, 2), 2),
            generator.beta(6 * skill, 6 * (1 - skill)),
        )
        for number in range(min(per_image, count - len(samples))):
            if number % per_object == 0:
                truth = any_box(size)
                meant = truth if generator.random() < chance else any_box(size)
                aim = meant + np.tile(meant[2:] - meant[:2], 2) * (shift + generator.normal(0, noise, 4))
            samples.append(
                Sample(id=str(len(samples)), image=name, size=size, boxes=(tuple(truth.tolist()),))
            )
            aims.append(tuple(aim.clip(0, size * 2).tolist()))
    return Run(task, samples, aims, writes)


def false_alarm(seed: int, most_samples: int = 1000) -> bool:
    """Whether a rightly read run is read otherwise. Half of the models are weak, and biased."""
    generator, families = np.random.default_rng([0, seed]), list(FAMILIES)
    count = round(5 * (most_samples / 5) ** generator.random())
    is_weak = generator.random() < 0.5
    skill = generator.uniform(0.02, 0.5) if is_weak else None
    run = simulated(generator, count, families[seed % len(families)], skill=skill)
    if is_weak:
        pull, stretch = (
            generator.uniform(0, 0.15),
            generator.uniform(0.97, 1.03),
        )  # the first is to the centre
        middles = (np.tile(np.divide(sample.size or (1, 1), 2), 2) for sample in run.samples)
        aims = [
            stretch * (aim + pull * (middle - aim)) for aim, middle in zip(run.aims, middles, strict=True)
        ]
        run = replace(run, aims=[tuple(aim.tolist()) for aim in aims])
    return run.inferred(run.writes) is not None


def is_named(seed: int) -> bool:
    """With a wrong scale or axis order on 100 samples: does the advice give the right score, to 2 points?"""
    generator = np.random.default_rng([1, seed])
    scales = [
        1,
        100,
        1000,
        "pixel",
        512,
        int(generator.integers(150, 700)),
        int(generator.integers(1500, 4000)),
    ]
    right, wrong = generator.choice(len(scales)), generator.choice(3)
    writes: dict[str, Any] = {"scale": scales[right], "order": "yx" if seed % 3 == 0 else "xy"}
    read_as = {"scale": scales[right if seed % 3 == 0 else wrong if wrong != right else 3]}
    run = simulated(generator, 100, writes)
    advice = run.inferred(read_as)
    return advice is not None and run.score(advice) >= run.score(writes) - 0.02 - 1e-9


def random_frame(generator: Generator) -> Mapping[str, Any]:
    def between(low: float, high: float) -> int:
        return round(low * math.pow(high / low, generator.random()))

    frames: list[dict[str, Any]] = [
        {"base": "qwen2.5-vl", "max_pixels": between(3e5, 1e7)},
        {"base": "qwen2.5-vl", "min_pixels": between(1.5e6, 6e6)},
        {"base": "qwen2.5-vl", "min_pixels": between(1.5e6, 3e6), "max_pixels": between(3.5e6, 8e6)},
        {"base": "claude", "max_edge": between(1000, 3000), "max_pixels": between(6e5, 4e6)},
        {"base": "generic-pixel", "seen_size": [between(600, 1600), between(400, 1000)]},
    ]
    return frames[generator.integers(len(frames))]


def shortfall(seed: int, count: int = 1000) -> float:
    """With random pixel limits, read as plain qwen2.5-vl: the score that is still lost after the advice."""
    generator = np.random.default_rng([2, seed])
    run = replace(simulated(generator, count, "qwen2.5-vl", screens=True), writes=random_frame(generator))
    return run.score(run.writes) - run.score(run.inferred("qwen2.5-vl") or "qwen2.5-vl")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print(f"false alarms: {sum(map(false_alarm, range(runs)))} of {runs} runs of 5 to 1,000 samples")
    print(
        f"a wrong scale or axis order named: {sum(map(is_named, range(runs)))} of {runs} runs of 100 samples"
    )
    large = min(runs, 30)
    found = sum(abs(shortfall(seed)) <= 0.005 + 1e-9 for seed in range(large))
    print(f"random pixel limits found, to 0.5 points: {found} of {large} runs of 1,000 samples")
