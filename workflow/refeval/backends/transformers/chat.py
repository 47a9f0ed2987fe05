"""A local chat model, in batches."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from PIL import Image

from refeval.backends.job import InferenceJob, OnAnswer
from refeval.backends.local import CheckpointBackend
from refeval.backends.local.loading import add_adapter, config_of, dtype_of, load, torch, transformers
from refeval.core import images
from refeval.core.errors import UserError, one_line
from refeval.core.records import Answer, Request
from refeval.families import covered_area, get_family

_DEFAULT_NEW_TOKENS = 1024
_THINK, _THINK_END = "<think>", "</think>"


def _generate_options(generation: Mapping[str, Any]) -> dict[str, Any]:
    """OpenAI's names for the settings, as `generate` calls them."""
    options = {"max_new_tokens": _DEFAULT_NEW_TOKENS, **generation}
    for name in ("max_tokens", "max_completion_tokens"):
        options["max_new_tokens"] = options.pop(name, options["max_new_tokens"])
    if (seed := options.pop("seed", None)) is not None:
        torch.manual_seed(seed)
    if (temperature := options.pop("temperature", None)) is not None:
        options |= (
            {"do_sample": True, "temperature": float(temperature)} if temperature else {"do_sample": False}
        )
    return options


def _model_class(folder: str, trust_remote_code: bool) -> Any:
    """A checkpoint with code of its own may offer itself only as a language model."""
    offered = config_of(folder).get("auto_map", {}) if trust_remote_code else {}
    if "AutoModelForCausalLM" in offered and "AutoModelForImageTextToText" not in offered:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModelForImageTextToText


def _load(
    entry: CheckpointBackend, job: InferenceJob, device_map: Any, trust_remote_code: bool
) -> tuple[Any, Any]:
    model, processor = load(
        _model_class(job.weights_folder, trust_remote_code),
        job.weights_folder,
        entry.device,
        entry.dtype,
        entry.processor,
        device_map=device_map,
        trust_remote_code=trust_remote_code,
    )
    if not (hasattr(processor, "tokenizer") and hasattr(model, "generate")):
        raise UserError(
            f"{entry.model} lacks transformers' common interface for images and text. Take its `-hf` "
            "conversion if there is one, run it with `serve`, or call it with `backend: python`."
        )
    if job.adapter_folder:
        add_adapter(model, job.adapter_folder)
    return model, processor


def in_frame(image: Image.Image, frame: str, mean: Sequence[float]) -> Image.Image:
    """The square that coordinates refer to. LLaVA's processor crops, though the model learned on padding."""
    (left, top), size = covered_area(get_family({"frame": frame}), image.size)
    square = Image.new("RGB", size, tuple(int(channel * 255) for channel in mean))
    square.paste(image, (-int(left), -int(top)))
    return square


class ChatModel:
    """The job's one loaded model, under the settings of one variant and draw."""

    def __init__(
        self,
        entry: CheckpointBackend,
        job: InferenceJob,
        *,
        device_map: Any = None,
        trust_remote_code: bool = False,
    ) -> None:
        self._model, self._processor = job.shared(
            "model", lambda: nullcontext(_load(entry, job, device_map, trust_remote_code))
        )
        self._frame = job.settings.get("frame")
        self._name = entry.model
        self._tokenizer = self._processor.tokenizer
        self._tokenizer.padding_side = "right" if self._model.config.is_encoder_decoder else "left"
        generation = job.settings.get("generation", {})
        self._options = _generate_options({**entry.sampling_options(job.settings), **generation})
        self._context = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        self._system = job.settings.get("system_prompt")
        extras = job.settings.get("extra_body", {})
        self._skip_special_tokens = extras.get("skip_special_tokens", True)
        self._template_options = extras.get("chat_template_kwargs", {})
        ends = self._model.generation_config.eos_token_id
        self._end_tokens = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}

    def _conversation(self, request: Request, image: object) -> list[dict[str, Any]]:
        parts = request.parts({"type": "image", "image": image}, lambda text: {"type": "text", "text": text})
        system = self._system or request.system
        opening = [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
        later = [
            {"role": role, "content": [{"type": "text", "text": text}]}
            for role, text in request.later_turns()
        ]
        return [*opening, {"role": "user", "content": parts}, *later]

    def _image(self, request: Request) -> Image.Image:
        image = images.sent_image(request)
        if not self._frame:
            return image
        return in_frame(image, self._frame, self._processor.image_processor.image_mean)

    def _inputs(self, batch: Sequence[Request]) -> Any:
        decoded = list(map(self._image, batch))
        if not getattr(self._processor, "chat_template", None):
            prompts = [request.prompt for request in batch]
            return self._processor(text=prompts, images=decoded, padding=True, return_tensors="pt")
        return self._processor.apply_chat_template(
            list(map(self._conversation, batch, decoded)),
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True},
            **self._template_options,
        )

    def _is_still_thinking(self, prompt: list[int], tokens: list[int]) -> bool:
        """Some chat templates open the thinking themselves, so the answer alone does not show it."""
        is_opened = self._tokenizer.decode(prompt[-8:]).rstrip().endswith(_THINK)
        return is_opened and _THINK_END not in self._tokenizer.decode(tokens)

    def _answer(self, prompt: list[int], tokens: list[int]) -> Answer:
        end = next((position for position, token in enumerate(tokens) if token in self._end_tokens), None)
        text = self._tokenizer.decode(tokens[:end], skip_special_tokens=self._skip_special_tokens).strip()
        return Answer(
            text=_THINK + text if end is None and self._is_still_thinking(prompt, tokens) else text,
            finish_reason="length" if end is None else "stop",
            completion_tokens=len(tokens[:end]),
            served_model=self._name,
            dtype=dtype_of(self._model),
        )

    def answer(self, batch: Sequence[Request]) -> list[Answer]:
        started = time.monotonic()
        inputs = self._inputs(batch).to(self._model.device, dtype=self._model.dtype)
        options = dict(self._options)
        if room := max(request.max_tokens or 0 for request in batch):
            left = self._context - inputs["input_ids"].shape[1] if self._context else room
            options["max_new_tokens"] = max(min(room, left), 1)
        with torch.inference_mode():
            output = self._model.generate(**inputs, **options)
        # An encoder-decoder's output holds a start token where others repeat the prompt.
        first_new = 1 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        answers = list(map(self._answer, inputs["input_ids"].tolist(), output[:, first_new:].tolist()))
        seconds = round((time.monotonic() - started) / len(batch), 4)
        for reply, request, prompt_mask in zip(answers, batch, inputs["attention_mask"], strict=True):
            reply.key = request.key
            reply.seconds = seconds
            reply.prompt_tokens = int(prompt_mask.sum())
        return answers


def _padded_pixels(batch: Sequence[Request]) -> int:
    return len(batch) * max(math.prod(request.size) for request in batch)


def answer_in_batches(
    model: ChatModel, name: str, largest_batch: int, requests: Sequence[Request], on_answer: OnAnswer
) -> None:
    batch_size, most_pixels = largest_batch, math.inf
    done = 0
    while following := requests[done : done + batch_size]:
        # A batch has one limit on its answers' length.
        batch = list(next(itertools.groupby(following, lambda request: bool(request.max_tokens)))[1])
        while len(batch) > 1 and _padded_pixels(batch) > most_pixels:
            batch.pop()
        try:
            answers = model.answer(batch)
        except (torch.OutOfMemoryError, ValueError, TypeError) as error:
            if len(batch) > 1:
                if isinstance(error, torch.OutOfMemoryError):  # smaller images still go in whole batches
                    most_pixels = _padded_pixels(batch) / 2
                else:  # to find the one request that is at fault
                    batch_size = len(batch) // 2
                continue
            answers = [Answer(key=batch[0].key, error=one_line(str(error))[:300])]
            batch_size = largest_batch
            if done == 0 and "model_kwargs" in str(error):
                raise UserError(f"{name}: {answers[0].error} Check `generation`.") from None
        for reply in answers:
            on_answer(reply)
        done += len(batch)
