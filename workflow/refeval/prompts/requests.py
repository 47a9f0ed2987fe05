"""A model's requests for some samples."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from refeval.backends.base import RequestBackend
from refeval.benchmarks.base import TaskSetup
from refeval.core import journal_keys
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Request, Sample
from refeval.prompts.images import ImageMaker
from refeval.prompts.texts import PLAIN_SETUP, Prompter


def with_key(model: RequestBackend, request: Request) -> Request:
    request.key = journal_keys.request_key(request.prompt, request.image_key, model.request_context(request))
    return request


def render_requests(
    model: RequestBackend,
    samples: Iterable[Sample],
    task: str,
    *,
    cache: Path,
    protocol: str = "standard",
    multi_target: bool = False,
    setup: TaskSetup = PLAIN_SETUP,
    leaves_large: bool = False,
) -> Iterator[Request]:
    """With `leaves_large`, a large image that must be converted is left to `inference.converting`."""
    prompter = Prompter(model, task, protocol, multi_target=multi_target, setup=setup)
    maker = ImageMaker(task, protocol, cache, model.resizing_family(task, protocol))
    as_evalscope = PROTOCOLS[protocol].evalscope_style
    requested_task = model.requested_task(task)
    for sample in samples:
        image = maker.make(sample, leaves_large=leaves_large)
        message = prompter.message(sample.expression, image.size, sample.instruction)
        request = Request(
            id=sample.id,
            key="",
            task=requested_task,
            multi_target=multi_target,
            prompt=message.text,
            system=message.system,
            leading_text=message.leading_text,
            image_path=image.path,
            image_key=image.key,
            size=image.size,
            file_digest=image.file_digest,
            conversion=image.conversion,
            image_first=message.image_first,
            style="evalscope" if as_evalscope else "standard",
        )
        yield with_key(model, request)
