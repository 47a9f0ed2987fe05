"""Loading a checkpoint onto the best device there is."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from refeval.backends.local import prepare_environment
from refeval.core.errors import UserError, one_line

prepare_environment()

try:
    import torch
    import transformers
except ImportError as missing:
    raise UserError(f"Local models need {missing.name}. Install refeval's `local` extra.") from None

__all__ = ["add_adapter", "config_of", "dtype_of", "load", "torch", "transformers"]


def _device(wanted: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(name for name, is_there in available.items() if is_there)
    if not available[wanted.partition(":")[0]]:
        raise UserError(f"`device: {wanted}` is not available here. Leave `device` out to take what is.")
    return wanted


def dtype_of(model: Any) -> str:
    return str(model.dtype).removeprefix("torch.")


def config_of(folder: str) -> dict[str, Any]:
    """Read as data, so that no code of the checkpoint's runs."""
    try:
        return dict(json.loads(Path(folder, "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{folder}: its config.json cannot be read ({error}).") from None


@contextlib.contextmanager
def _explained(folder: str, what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers raises many kinds for a checkpoint that it cannot use
        cause = one_line(str(error))
        if "trust_remote_code=True" in cause:
            cause = "it comes with code of its own"
            remedy = "If you trust its authors, set `trust_remote_code: true` with `backend: transformers`."
        elif isinstance(error, torch.OutOfMemoryError) or "out of memory" in cause:
            remedy = "Spread it with `device_map: auto`, choose a smaller `dtype`, or run it with `serve`."
        raise UserError(f"{folder}: the {what} could not be loaded ({cause[:400]}). {remedy}") from None


def load(
    model_class: Any,
    folder: str,
    device: str,
    dtype: str = "float32",
    options: Mapping[str, Any] | None = None,
    *,
    device_map: str | Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
) -> tuple[Any, Any]:
    """The model, ready to answer, and its processor, which is given the `options`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with contextlib.suppress(AttributeError):  # macOS has no affinity
        # `--cores 8` on two cores would leave the threads fighting each other.
        torch.set_num_threads(min(torch.get_num_threads(), len(os.sched_getaffinity(0))))
    device = _device("auto" if device_map else device)
    trust = {"trust_remote_code": trust_remote_code}  # left unsaid, transformers asks on the terminal
    with _explained(folder, "model", "Check `model` and `backend`."):
        processor = transformers.AutoProcessor.from_pretrained(folder, **{**trust, **(options or {})})
        model, report = model_class.from_pretrained(
            folder,
            dtype="float32" if dtype == "auto" and device == "cpu" else dtype,
            device_map=dict(device_map) if isinstance(device_map, Mapping) else device_map,
            output_loading_info=True,
            **trust,
        )
        if not device_map:
            model = model.to(device)
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"{folder} lacks {len(missing):,} of the model's tensors, such as {missing[0]}, which would be "
            "random. Save the whole model. If another release of transformers saved it, load it with that."
        )
    return model.eval(), processor


def add_adapter(model: Any, folder: str) -> None:
    remedy = "Check that `adapter` was trained from this `model`."
    with _explained(folder, "adapter", remedy):
        report = model.load_adapter(folder)
    # transformers would go on, and the plain model's scores would pass for the adapter's.
    if misfits := sorted({*report.missing_keys, *report.unexpected_keys}):
        raise UserError(
            f"{folder}: {len(misfits)} of the adapter's tensors are missing or have no place in the model, "
            f"such as {misfits[0]}. {remedy}"
        )
