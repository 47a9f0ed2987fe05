"""How often the spot check takes the same weights for others, and others for the same, in seeded simulations.

python -m perf.spot_check [CASES]
"""

import json
import random
import sys
from collections.abc import Sequence

from refeval.core.records import Answer, Request
from refeval.inference.spot_check import SpotCheck

_REQUESTS = 16


def _answer(box: Sequence[int], scale: int) -> Answer:
    numbers = box if scale > 1 else [value / 1000 for value in box]
    return Answer(text=json.dumps([{"bbox_2d": numbers}]))


def is_asked_anew(seed: int, moving_share: float) -> bool:
    """For a model of whose answers this share moves by a few units, each time that it is asked."""
    draw = random.Random(seed)
    scale, size = draw.choice([1, 1000]), draw.choice([(640, 480), (1920, 1080)])
    corners = [(draw.randrange(10, 600), draw.randrange(10, 600)) for _ in range(_REQUESTS)]
    boxes = [[x, y, x + draw.randrange(20, 390), y + draw.randrange(20, 390)] for x, y in corners]
    request = Request(id="", key="", task="bbox_rec", prompt="", image_path="", image_key="", size=size)

    def answer_now(position: int) -> Answer:
        box = boxes[position]
        if draw.random() < moving_share:
            box = [value + draw.choice([-1, 1]) * draw.randint(1, 5) for value in box]
        return _answer(box, scale)

    stored = {position: _answer(box, scale) for position, box in enumerate(boxes)}
    check = SpotCheck(
        [request] * _REQUESTS, {None: stored}, lambda asked: {n: answer_now(n) for n in asked}, _REQUESTS
    )
    return not check.fitting()


def share_asked_anew(moving_share: float, cases: int) -> float:
    return sum(is_asked_anew(seed, moving_share) for seed in range(cases)) / cases


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    for share in (0.1, 0.5, 0.6, 0.7, 0.8, 0.9):
        anew = share_asked_anew(share, count)
        print(f"{share:.0%} of the answers move: asked anew in {anew:.2%} of {count} cases")
