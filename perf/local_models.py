"""What sharing an image's encoding, and batching, gain for local models. Loading is not timed."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from perf.measuring import Setting
from refeval.backends.base import RequestBackend
from refeval.backends.detector import Detector
from refeval.backends.job import InferenceJob
from refeval.backends.transformers import Transformers
from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.config.runs import Run
from refeval.core import images
from refeval.core.records import Request, Sample
from refeval.download.weights import download_weights
from refeval.inference.requests import render_requests

T = TypeVar("T")


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


_OWL_VIT = "google/owlvit-base-patch32"


def _inputs(
    setting: Setting, model: RequestBackend, split: str, task: str
) -> tuple[list[Sample], list[Request]]:
    entry = benchmark_entry(name="refcoco", source=str(setting.reference / "data/refcoco/sample"))
    run = Run(model, Split(entry, split, task, "unc", cache=setting.work / "cache"))
    samples = prepare_split(run.split).samples
    return samples, list(render_requests(model, samples, task, cache=run.split.cache))


def _weights(name: str, setting: Setting) -> str:
    return download_weights(name, None, setting.work / "cache").folder


def detector(setting: Setting) -> Iterator[str]:
    from refeval.backends.detector.owl import OwlModel

    entry = Detector(name="owlvit", model=_OWL_VIT)
    requests = [
        r for split in ("val", "testA", "testB") for r in _inputs(setting, entry, split, "bbox_rec")[1]
    ]
    requests.sort(key=lambda request: request.image_key)
    model = OwlModel(entry, InferenceJob({}, weights_folder=_weights(entry.model, setting)))
    shared, together = _timed(lambda: list(model.answer(requests)))
    each, alone = _timed(lambda: [answer for request in requests for answer in model.answer([request])])
    pairs = ((a.boxes[0], b.boxes[0]) for a, b in zip(together, alone, strict=True) if a.boxes and b.boxes)
    gap = max(abs(p - q) for first, second in pairs for p, q in zip(first, second, strict=True))
    images = len({request.image_key for request in requests})
    yield (
        f"{len(requests)} expressions on {images} photos: {shared:.1f} s, against {each:.1f} s with "
        "a pass each"
    )
    yield f"{each / shared:.1f}x faster; the boxes differ by at most {gap:.4f} px"


def segmenter(setting: Setting) -> Iterator[str]:
    from refeval.backends.local.sam import Sam

    samples, _ = _inputs(setting, Detector(name="owlvit", model=_OWL_VIT), "val", "bbox_rec")
    boxes = list({sample.boxes[0]: None for sample in samples if sample.image == samples[0].image})
    image = images.load_rgb(Path(samples[0].path or ""))

    def measure(name: str) -> str:
        sam = Sam(_weights(name, setting), "auto")
        encoding, _ = _timed(lambda: sam.look_at(image))
        decoding, _ = _timed(lambda: [sam.segment([box]) for box in boxes])
        return (
            f"{name}: encoding a photo: {encoding:.1f} s, once; each of its {len(boxes)} prompts: "
            f"{decoding / len(boxes):.2f} s"
        )

    yield from map(measure, ("facebook/sam-vit-base", "facebook/sam2.1-hiera-tiny"))


def batching(setting: Setting) -> Iterator[str]:
    from refeval.backends.transformers.chat import ChatModel

    entry = Transformers(name="smolvlm", model="HuggingFaceTB/SmolVLM-256M-Instruct")
    entry = dataclasses.replace(entry, processor={"do_image_splitting": False}, generation={"max_tokens": 32})
    requests = _inputs(setting, entry, "testA", "bbox_rec")[1][:8]
    model = ChatModel(
        entry, InferenceJob(entry.answer_settings("standard"), weights_folder=_weights(entry.model, setting))
    )
    model.answer(requests[:1])
    one, alone = _timed(lambda: [model.answer([request])[0] for request in requests])
    eight, batched = _timed(lambda: model.answer(requests))
    same = sum(a.text == b.text for a, b in zip(alone, batched, strict=True))
    yield (
        f"8 requests: {eight:.1f} s in one batch, {one:.1f} s one by one; {one / eight:.2f}x; {same} "
        "of 8 answers equal"
    )
