"""A run's requests."""

from collections.abc import Iterable, Iterator

from refeval.config.runs import Run
from refeval.core.digests import digest_of
from refeval.core.records import Request, Sample
from refeval.prompts.pictures import PictureMaker
from refeval.prompts.texts import Prompter


def render_requests(run: Run, samples: Iterable[Sample], *, many: bool) -> Iterator[Request]:
    prompter = Prompter(run, many=many)
    pictures = PictureMaker(run)
    as_evalscope = run.split.protocol == "evalscope"
    image_first = run.model.asking_family.image_first if run.uses_family_prompts else not as_evalscope
    # Beyond text and picture, the key holds just what this backend is told. So a chat model's boxes
    # serve `bbox_rec` and a segmenter alike, and a detector's serve `point` too.
    told: object = {"detector": many, "python": run.asked_task}.get(
        run.model.backend, (image_first, as_evalscope)
    )
    for sample in samples:
        picture = pictures.make(sample)
        prompt = prompter.prompt(sample.expression, picture.size)
        yield Request(
            id=sample.id,
            key=digest_of([prompt, picture.key, told]),
            task=run.asked_task,
            many=many,
            prompt=prompt,
            picture=picture.path,
            picture_key=picture.key,
            size=picture.size,
            image_first=image_first,
            style="evalscope" if as_evalscope else "standard",
        )
