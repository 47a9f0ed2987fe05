"""A benchmark's split in memory: prompts and images out, answers in, and the workflow's scores."""

import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from PIL import Image

from refeval.api import arguments
from refeval.api.arguments import OwnChatModel
from refeval.api.completions import ENDING_FIELDS, ending, rollout
from refeval.api.inputs import given_predictions, is_chat
from refeval.api.results import Result, warned
from refeval.backends.base import Backend, RequestBackend
from refeval.backends.prompts import Prompter
from refeval.benchmarks.prepare import download_split, prepare_split
from refeval.benchmarks.split import Split
from refeval.core import images
from refeval.core.advice import for_python
from refeval.core.errors import UserError, check_choice, excerpt, first_few, within
from refeval.core.records import Answer, Prediction, Request, Sample
from refeval.core.summaries import ParseSummary
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import Prompt, sent_size
from refeval.files.answers import ANSWER_FIELDS, as_lists, returned_answer
from refeval.files.numbers import to_id
from refeval.importers.predictions import splits_named
from refeval.parsing.parser import Parser
from refeval.parsing.thinking import Thinking
from refeval.scoring.predictions import Parsed, in_seen_frame, parse_imported, single_rounds
from refeval.scoring.reading import Answered, choose_readings, read_in
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import score_run

if TYPE_CHECKING:
    from refeval.inference.requests import ImageMaker

_NOT_GIVEN: Any = object()


class _Taken(NamedTuple):
    answer: Answer
    prediction: Prediction
    time: int  # in nanoseconds. Of several ranks' answers to a sample, the latest counts.


class _Answers:
    """One rank's answers, with those that it has merged."""

    def __init__(self) -> None:
        self.by_id: dict[str, _Taken] = {}
        self._latest = 0
        self._own: set[str] = set()  # the ids that were answered here
        self._share = 0  # how many those were at the last merge
        self._since_merge: dict[str, bool] = {}  # for each id, whether it had an answer before

    def add(self, answer: Answer, prediction: Prediction) -> None:
        # Later than all that was merged, even if another host's clock is ahead.
        self._latest = max(time.time_ns(), self._latest + 1)
        self._since_merge.setdefault(prediction.id, prediction.id in self.by_id)
        self.by_id[prediction.id] = _Taken(answer, prediction, self._latest)
        self._own.add(prediction.id)
        if len(self._since_merge) == self._share and 2 * sum(self._since_merge.values()) > self._share:
            # This rank has answered its whole share again, so a new validation began: drop the older ones.
            self.by_id = {key: self.by_id[key] for key in self._since_merge}
            self._own = set(self.by_id)

    def merge(self, other: "_Answers") -> None:
        for key, taken in other.by_id.items():
            if key not in self.by_id or taken.time > self.by_id[key].time:
                self.by_id[key] = taken
        self._latest = max(self._latest, other._latest)
        self._share, self._since_merge = len(self._own), {}


class Evaluator:
    """Score a model that lives in your process, such as in a validation loop.

    It starts no Snakemake and keeps no answer on disk. Only a download, and images that a source embeds,
    are written, to `cache`. It can be pickled.

    Args:
        benchmark: A benchmark's name, or `custom` with a `source`.
        split: By default the benchmark's first. If it has several, that holds only for answers to the
            evaluator's own `samples` or prompts, and for a file that names this split.
        task: By default the benchmark's first.
        family: The model's prompts and coordinates: a name, or a mapping of `base` and fields to override.
        source: A local file or folder instead of the download.
        thinking: Whether the chat template opens `<think>` in the prompt, so that an answer must close it.
            By default the answers and the `model`'s name tell.
        **keys: Config keys of the model (`name`, `model`, `read_as`, `prompt`, `system_prompt`,
            `min_score`, `max_pixels`, `min_pixels`, `ablation`), of the benchmark (`images`, `partition`,
            `encoding` and so on), and `protocol`, `limit`, `seed` and `cache`.

    Raises:
        UserError: For a mistake in the arguments or the source.
    """

    @for_python
    def __init__(
        self,
        benchmark: str,
        split: str | None = None,
        *,
        task: str | None = None,
        family: str | Mapping[str, Any] | None = None,
        source: str | Path | None = None,
        thinking: bool | None = None,
        **keys: Any,
    ) -> None:
        model, others = arguments.model_from(OwnChatModel, {"name": "model", "family": family, **keys})
        entry = arguments.one_split_entry(benchmark, split, task)
        splits = arguments.splits_from(entry, {"source": source, **others})
        self._start(model, splits[0])
        if len(splits) > 1:
            self._possible_splits = splits
            self._warnings.append(f"No split was named, so {splits[0].name} is scored.")
        if thinking is not None:
            self._thinking = Thinking(thinking)

    @classmethod
    def _of(cls, model: Backend, split: Split) -> Self:
        """For `score` and `evaluate`, which choose the split and the kind of model themselves."""
        evaluator = cls.__new__(cls)
        evaluator._start(model, split)
        return evaluator

    def _start(self, model: Backend, split: Split) -> None:
        if not model.takes(split.task):
            raise UserError(f"The family {model.prompt_family.name} only points. Give `task='point'`.")
        model.check_under(split.protocol)
        self._model, self._split = model, split
        self._warnings: list[str] = []
        self._possible_splits = []  # that the answers may be for, until the caller takes a sample from here
        self._download = download_split(split, with_images=False)
        prepared = prepare_split(split, self._download, keep_images=False)
        if split.scoring_needs_images:
            from refeval.download.images import download_images

            download_images(prepared.samples)
        self._data, self._left_out = prepared.summary, prepared.left_out
        self._by_id = {sample.id: sample for sample in prepared.samples}
        self._samples = list(prepared.samples)  # the caller's to shuffle or cut
        # As for a predictions file: the answers may be text or shapes, and nothing can be asked again.
        self._scored_as = dataclasses.replace(
            ScoredModel.of(model, split), writes_text=False, sends_requests=False, strategy=None
        )
        # A caption is prose, so its wording cannot show a thought.
        stated = False if split.task in CAPTION_TASKS else None
        self._thinking = Thinking(stated, str(getattr(model, "model", None) or ""))
        self._has_prompted = self._has_images = False
        self.reset()

    @property
    def samples(self) -> list[Sample]:
        """The split's samples, each with `id`, `expression`, `size`, `groups` and its truth."""
        self._possible_splits = []
        return self._samples

    @samples.setter
    def samples(self, samples: list[Sample]) -> None:
        self._samples = samples

    def _check_split_is_known(self) -> None:
        """Splits may share their ids, so another one's answers would get a score."""
        if self._possible_splits:
            names = ", ".join(split.name for split in self._possible_splits)
            raise UserError(
                f"{self._split.entry.name} has the splits {names}. Say which one the answers are for: "
                f"`Evaluator(..., split={self._split.name!r})`."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which may hold a benchmark's functions that do not pickle."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def __repr__(self) -> str:
        return f"<Evaluator of {self._split}: {len(self._answers.by_id):,} of {len(self._by_id):,} answered>"

    def _sample(self, sample: Any) -> Sample:
        key = sample.id if isinstance(sample, Sample) else as_lists(sample)
        found = self._by_id.get(key) if isinstance(key, str) else None
        if (found := found or self._by_id.get(to_id(key))) is None:
            like = first_few(list(self._by_id))
            raise UserError(f"{self._split} has no sample {excerpt(key)}. Its ids are like {like}.")
        return found

    @cached_property
    def _parser(self) -> Parser:
        return self._scored_as.parser(self._split, multi_target=self._data.multi_target)

    @cached_property
    def _prompter(self) -> Prompter:
        split = self._split
        assert isinstance(self._model, RequestBackend)  # `score`, whose model is not, asks for no prompt
        return Prompter(
            self._model,
            split.task,
            split.protocol,
            multi_target=self._data.multi_target,
            setup=split.setup,
            seed=split.seed,
        )

    @cached_property
    def _image_maker(self) -> "ImageMaker":
        from refeval.inference.requests import ImageMaker

        split, model = self._split, self._scored_as
        return ImageMaker(split.task, split.protocol, split.cache, model.sent_as, model.ablation, split.setup)

    def _read_with_images(self) -> None:
        for found in prepare_split(self._split, self._download).samples:
            sample = self._by_id[found.id]
            sample.path, sample.url, sample.stretch = found.path, found.url, found.stretch

    @property
    def _lacks_paths(self) -> bool:
        return any(sample.path is None for sample in self._by_id.values())

    def _with_image(self, sample: Sample) -> Sample:
        """Images are fetched or unpacked only once one is wanted: scoring needs none."""
        self._possible_splits = []
        if not self._has_images:
            self._download = download_split(self._split)
            folder = self._split.layout.images
            if self._lacks_paths or (folder and folder.is_stretched):
                self._read_with_images()
            self._has_images = True
        if sample.url and not images.image_path(sample).is_file():
            from refeval.download.images import download_images

            download_images([sample])
        return sample

    def _message(self, sample: Sample | str | int) -> Prompt:
        found, resizing = self._sample(sample), self._scored_as.sent_as
        size = found.size or images.answer_frame(self._with_image(found))
        self._has_prompted, self._possible_splits = True, []
        sent = sent_size(resizing, size) if resizing else size
        return self._prompter.message(found.expression, sent, found.instruction)

    def image(self, sample: Sample | str | int) -> Image.Image:
        """The image that the workflow would send: upright, within the family's pixel limits, and marked
        if the task is a caption.

        Args:
            sample: A sample or its id.

        Returns:
            An RGB image.
        """
        with images.opened(self._image_maker.content(self._with_image(self._sample(sample)))) as image:
            return images.to_rgb(image)

    def prompt(self, sample: Sample | str | int) -> str:
        """The prompt that the workflow would send. Some families also have a system message; `messages`
        has it all.

        Args:
            sample: A sample or its id.
        """
        return self._message(sample).text

    def system_prompt(self, sample: Sample | str | int) -> str | None:
        """The system message that the workflow would send, if any.

        Args:
            sample: A sample or its id.
        """
        return getattr(self._model, "system_prompt", None) or self._message(sample).system

    def messages(self, sample: Sample | str | int) -> list[dict[str, Any]]:
        """The whole request, as `apply_chat_template` of a transformers processor takes it.

        Args:
            sample: A sample or its id.

        Returns:
            The system message if there is one, and the user's, with text and image in the family's order.
        """
        message, system = self._message(sample), self.system_prompt(sample)
        image: dict[str, Any] = {"type": "image", "image": self.image(sample)}
        request = Request(
            id="",
            key="",
            task=self._split.task,
            prompt=message.text,
            leading_text=message.leading_text,
            image_path="",
            image_key="",
            size=image["image"].size,
            image_first=message.image_first,
        )
        parts = request.parts(image, _text_part)
        opening = [{"role": "system", "content": [_text_part(system)]}] if system else []
        return [*opening, {"role": "user", "content": parts}]

    def update(self, sample: Sample | str | int, answer: Any = _NOT_GIVEN, **fields: Any) -> Prediction:
        """Take a sample's answer. A sample counts once: a later answer replaces an earlier one.

        Args:
            sample: A sample or its id.
            answer: The model's text or chat messages, about the image that `image` gives. Or geometry in
                pixels of the original image: a box, a point, a list of either, or a mask, as lists, arrays
                or tensors. `[]` says that the target is absent, and None is an unreadable answer.
            **fields: In place of `answer`, any of `boxes`, `points`, `mask`, `scores` and `absent`. Beside
                it, `finish_reason` or `is_truncated`: nothing is read from a thought that was cut off.

        Returns:
            The answer as it was read, like that of `parse`.

        Raises:
            UserError: For an unknown id or keyword, or malformed geometry, but never for a model's text.
        """
        self._check_split_is_known()
        found = self._sample(sample)
        for name in fields:
            check_choice("update", name, (*ANSWER_FIELDS, "scores", "absent", *ENDING_FIELDS))
        if isinstance(answer, Mapping) and "counts" not in answer and not is_chat(answer):
            answer, fields = _NOT_GIVEN, {**answer, **fields}
        task = self._split.task
        with within(f"sample {found.id}"):
            finish_reason = ending(*(fields.pop(name, None) for name in ENDING_FIELDS))
            if answer is _NOT_GIVEN or fields:
                answer = fields if answer is _NOT_GIVEN else {"answer": answer, **fields}
            if isinstance(answer, str) or is_chat(answer):
                written = rollout(answer)
                given = returned_answer(written.text, (0, 0), task)
                given.reasoning = written.reasoning
            else:
                given = returned_answer(answer, self._parser.shapes_frame(found), task)
            given.finish_reason = finish_reason
            return self._take(found, given)

    def _take(self, sample: Sample, answer: Answer) -> Prediction:
        answer = self._thinking.marked(answer)
        prediction = self._parser.read(answer, sample)
        self._answers.add(answer, prediction)
        return prediction

    def update_all(self, predictions: Any) -> None:
        """Take many answers.

        Args:
            predictions: In any form that `score` takes. The evaluator's `encoding` applies to a file.
        """
        given = given_predictions(predictions)
        if given.rows:
            samples, encoding = list(self._by_id.values()), self._split.entry.encoding
            possible = self._possible_splits
            if possible and splits_named(given.rows, possible, encoding) != [self._split]:
                self._check_split_is_known()
            parsed = parse_imported(self._parser, samples, given.rows, self._split, self._left_out, encoding)
            for answer, prediction in zip(parsed.answers, parsed.predictions, strict=True):
                if answer is not None:
                    self._answers.add(answer, prediction)
            self._imports.append(parsed.summary)
        for sample, answer in given.answers_to(list(self._by_id)):
            self.update(sample, answer)

    def merge(self, *others: "Evaluator | Iterable[Evaluator]") -> Self:
        """Take in the answers of other ranks. Of a sample that several have, the latest answer counts.

        Args:
            *others: Evaluators that were made with the same arguments, or lists of them.

        Returns:
            This evaluator.

        Raises:
            UserError: If one is of other samples, or reads answers in another way.
        """
        each = [one for other in others for one in ([other] if isinstance(other, Evaluator) else other)]
        for other in each:
            ours, theirs = self._shared_settings(), other._shared_settings()
            if differing := [name for name in ours if ours[name] != theirs[name]]:
                raise UserError(f"Evaluators that differ in {' and '.join(differing)} cannot be merged.")
        for other in each:
            self._answers.merge(other._answers)
            self._imports += [summary for summary in other._imports if summary not in self._imports]
            self._has_prompted |= other._has_prompted
        return self

    def _shared_settings(self) -> dict[str, object]:
        """What two evaluators must share for their answers to make one run. Paths may differ by host."""
        split, model = self._split, dataclasses.replace(self._scored_as, name="")
        return {
            "samples": (self._data.digest, list(self._by_id)),
            "task": split.task,
            "protocol": split.protocol,
            "the model's family or prompt": (model, self._prompter.digest),
        }

    def reset(self) -> None:
        """Forget all answers, for the next validation."""
        self._answers = _Answers()
        self._imports: list[ParseSummary] = []

    @for_python
    def compute(self, only_predicted: bool = False) -> Result:
        """Score the answers so far.

        Args:
            only_predicted: Leave out the samples that have no answer, and mark the scores as partial.
                Otherwise they count as wrong.

        Returns:
            What `score` returns.
        """
        return warned(result_of([self._answered(only_predicted)]))

    def _read_together(self, samples: Sequence[Sample]) -> tuple[list[Answer | None], list[Prediction]]:
        """Read again where needed: answers with `</think>` show that those without it are unfinished."""
        thinking = dataclasses.replace(self._thinking)
        thinking.learn_from(taken.answer for taken in self._answers.by_id.values())
        answers, predictions = [], []
        for sample in samples:
            taken = self._answers.by_id.get(sample.id)
            answer = thinking.marked(taken.answer) if taken else None
            answers.append(answer)
            if taken and answer is taken.answer:
                predictions.append(taken.prediction)
            else:
                predictions.append(self._parser.read(answer, sample))
        return answers, predictions

    def _answered(self, only_predicted: bool) -> Answered:
        samples = [s for s in self._by_id.values() if not only_predicted or s.id in self._answers.by_id]
        if not samples:
            raise UserError("There is no prediction, so `only_predicted` leaves nothing to score.")
        answers, predictions = self._read_together(samples)
        summary = ParseSummary(
            served_models=sorted({name for found in self._imports for name in found.served_models}),
            warnings=[*(warning for found in self._imports for warning in found.warnings), *self._warnings],
        )
        if self._has_prompted:  # otherwise the model was asked in the caller's own words
            summary.template, summary.prompt_digest = self._prompter.template, self._prompter.digest
        parsed = Parsed(predictions, single_rounds(answers), summary)
        parsed = in_seen_frame(
            self._model, self._scored_as, self._split, samples, parsed, multi_target=self._data.multi_target
        )
        return Answered(parsed.model or self._scored_as, self._split, self._data, samples, parsed)

    def keep(
        self,
        name: str,
        *,
        only_predicted: bool = False,
        series: str | None = None,
        version: str | int | None = None,
        log_to: str | Sequence[str] | None = None,
        project: str | Path = ".",
    ) -> Result:
        """Score the answers so far, and keep the run for `table`, `compare` and `view`.

        Args:
            name: The model's name in results.
            only_predicted: As for `compute`.
            series: The training run that the model is a checkpoint of.
            version: Its step in the series.
            log_to: Also send the scores to `mlflow`, `tensorboard` or `wandb`. A failure is only logged.
            project: The folder whose kept runs it joins.

        Returns:
            What `compute` returns.
        """
        from refeval.api.keeping import kept_result

        model = arguments.model_with(self._model, {"name": name, "series": series, "version": version})
        folder = self._keep(model, arguments.trackers_from(log_to), Path(project), only_predicted)
        return warned(kept_result([folder]))

    def _keep(self, model: Backend, trackers: Sequence[str], project: Path, only_predicted: bool) -> Path:
        from refeval.api.keeping import keep_given

        if self._lacks_paths and self._split.layout.embeds_images:
            self._read_with_images()  # for the report and the viewer
        run = self._answered(only_predicted)
        run = run._replace(model=dataclasses.replace(run.model, name=model.name))
        return keep_given(model, score_run(*run), trackers, project)


def result_of(runs: Sequence[Answered]) -> Result:
    """Of one model's runs, which are read alike."""
    pairs = zip(runs, choose_readings(runs), strict=True)
    scored = [score_run(*run._replace(parsed=read_in(reading, run))) for run, reading in pairs]
    return Result([run.result for run in scored], cases=[list(run.cases()) for run in scored])


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
