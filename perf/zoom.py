"""A zoomed run against a server with 200 ms of latency: its rate, and its memory on 4K screenshots."""

import json
import random
from collections.abc import Iterator

from PIL import Image, ImageDraw

from perf.measuring import REFEVAL, Setting, measure
from perf.served import Served, against_mock

_LATENCY = 0.2


def _screenshot(size: tuple[int, int], seed: int) -> Image.Image:
    """Panels with lines of text, which compress as a real screen does."""
    image, draw = Image.new("RGB", size, "white"), random.Random(seed)
    pen = ImageDraw.Draw(image)
    for _ in range(size[0] * size[1] // 40_000):
        x, y = draw.randrange(size[0]), draw.randrange(size[1])
        pen.rectangle((x, y, x + 300, y + 80), tuple(draw.randrange(150, 256) for _ in range(3)))
        pen.text((x + 5, y + 5), draw.randbytes(20).hex(), "black")
    return image


def _zoomed(setting: Setting, size: tuple[int, int], samples: int, in_flight: int) -> Served:
    """Every sample has an image of its own, so no crop serves two."""
    folder, image, rows = setting.fresh("zoom"), _screenshot(size, 0), []
    for number in range(samples):
        image.putpixel((0, 0), (number % 256, number // 256, 0))
        image.save(folder / f"{number}.png", compress_level=1)
        rows.append({"image": f"{number}.png", "expression": "the panel", "boxes": [[8, 8, 24, 24]]})
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--model", "mock", "--family", "generic-unit", "--spot-check", "0", "--task", "point"]
    flags += ["--datasets", "custom", "--source", "rows.jsonl", "--zoom", "0.5"]
    return against_mock(
        ("--latency", str(_LATENCY)),
        lambda url: measure([*REFEVAL, "eval", "--api-url", url, "--concurrency", in_flight, *flags], folder),
    )


def zoom(setting: Setting) -> Iterator[str]:
    """An enlarged crop of 4K takes about half a second of a core, so there the cores limit the rate."""
    small, large = (320, 240), (3840, 2160)
    for size, samples, in_flight in ((small, 1500, 32), (large, 64, 1), (large, 40, 32), (large, 160, 32)):
        run = _zoomed(setting, size, samples, in_flight)
        share = run.rate * _LATENCY / in_flight
        title = f"{samples} images of {size[0]}x{size[1]}, {in_flight} in flight"
        yield f"{title}: {share:.0%} of the ideal rate; {run}"
