"""Calling a user's function, and reading what it returns."""

import contextlib
import importlib
import inspect
import logging
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from PIL import Image

from refeval.backends.job import OnAnswer
from refeval.backends.python.source_files import source_files, split_reference
from refeval.core import images
from refeval.core.errors import UserError
from refeval.core.records import Answer, Request
from refeval.files.answers import returned_answer
from refeval.files.text import well_formed

log = logging.getLogger(__name__)


def parameters_of(function: Callable[..., Any]) -> list[str]:
    # A torch module's own signature is (*args, **kwargs).
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters)
    except (TypeError, ValueError):
        return []


def call_with(
    function: Callable[..., Any],
    parameters: Sequence[str],
    image: Image.Image,
    prompt: str,
    task: str,
    system_prompt: str | None,
) -> Any:
    """The function is given the last two only if it has parameters of those names."""
    offered = {"task": task, "system_prompt": system_prompt}
    return function(image, prompt, **{name: value for name, value in offered.items() if name in parameters})


@contextlib.contextmanager
def _importing_anew(reference: str) -> Iterator[None]:
    """The journal's key is of the files as they are now. The process may hold modules from before an edit."""
    folder, module, _ = split_reference(reference)
    files = {str(file.absolute()) for file in source_files(reference)}

    def take_out_own_modules() -> dict[str, ModuleType]:
        """Unload the user's packages, less their compiled parts, which cannot be loaded twice."""
        origins = {
            name: str(getattr(found, "__dict__", {}).get("__file__"))
            for name, found in sys.modules.copy().items()
        }
        own = {name.partition(".")[0] for name, file in origins.items() if name == module or file in files}
        own -= {"__main__", "refeval"}
        names = [
            name for name, file in origins.items() if name.partition(".")[0] in own and file.endswith(".py")
        ]
        return {name: sys.modules.pop(name) for name in names}

    path, writes_no_bytecode, earlier = sys.path[:], sys.dont_write_bytecode, take_out_own_modules()
    sys.path[:0] = [str(folder), str(Path.cwd())]
    # A cached .pyc is trusted by size and whole second, so it could be of the code before an edit.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        take_out_own_modules()
        sys.modules.update(earlier)
        sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode


@contextlib.contextmanager
def loaded(reference: str) -> Iterator[Callable[..., Any]]:
    _, module, name = split_reference(reference)
    with _importing_anew(reference):
        try:
            function = pkgutil.resolve_name(f"{module}:{name}")
        except (Exception, SystemExit) as error:
            log.debug("Loading %s failed.", reference, exc_info=True)
            raise UserError(f"{reference} could not be loaded ({type(error).__name__}: {error}).") from None
        if not callable(function):
            raise UserError(f"{reference} is not a function.")
        yield function


def _answer(function: Callable[..., Any], parameters: Sequence[str], request: Request) -> Answer:
    image = images.sent_image(request)
    started = time.monotonic()
    try:
        result = call_with(function, parameters, image, request.prompt, request.task, request.system)
    except (Exception, SystemExit) as error:
        log.debug("The function failed on sample %s.", request.id, exc_info=True)
        return Answer(error=well_formed(f"{type(error).__name__}: {error}")[:300])
    seconds = round(time.monotonic() - started, 4)
    try:
        reply = returned_answer(result, request.size, request.task)
    except UserError as error:
        return Answer(error=f"the function's result is unusable: {error}")
    reply.seconds = seconds
    return reply


def call_for_each(function: Callable[..., Any], requests: Sequence[Request], on_answer: OnAnswer) -> None:
    parameters = parameters_of(function)
    for request in requests:
        reply = _answer(function, parameters, request)
        reply.key = request.key
        on_answer(reply)
