"""What makes Snakemake run a job again, beside its settings.

Running again is always safe: the journal, not a trigger, is what keeps answers from being paid twice.
"""

import contextlib
import functools
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from refeval.backends.base import Checkpoint, RequestBackend
from refeval.benchmarks.split import Split
from refeval.config.entries import TRACKERS
from refeval.core.digests import digest_of, file_digest
from refeval.core.locations import LIBRARY
from refeval.core.registry import Plugin
from refeval.files.atomic import write_file
from refeval.files.kept_files import is_whole
from refeval.files.watch import checkpoint_files, file_state

_COMMAND_VARIABLE = "REFEVAL_COMMAND"
# Set by `refeval run`, which checks a model even if no job is due for it.
ALWAYS_CHECK = "REFEVAL_ALWAYS_CHECK"
_SOURCE_ENDINGS = (".py", ".toml", ".json", ".html", ".css", ".js")
# A new version of these can change a sample, a mask or a score.
_LIBRARIES = ("pillow", "opencv-python-headless", "pycocotools", "pycocoevalcap")


def begin_command() -> None:
    """In Snakemake's main process, whose environment its jobs and a cluster's nodes get."""
    os.environ[_COMMAND_VARIABLE] = os.urandom(8).hex()


def command_id() -> str:
    return os.environ.setdefault(_COMMAND_VARIABLE, os.urandom(8).hex())


def source_digest(path: Path) -> str:
    """Of a file, or of those in a folder, less what editors and notebooks leave there."""
    digests = {}
    for file in path.rglob("*") if path.is_dir() else [path]:
        name = file.relative_to(path.parent)
        is_hidden = any(part.startswith(".") for part in name.parts)
        if file.suffix in _SOURCE_ENDINGS and file.is_file() and not is_hidden:
            digests[str(name)] = file_digest(file)
    return digest_of(digests, 12)


@functools.cache
def _own_code() -> str:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return digest_of([source_digest(LIBRARY), versions], 12)


@functools.cache
def _plugin_code(plugin: Plugin) -> str:
    """Its version, and its files too, since nobody raises the version while developing it."""
    spec, files = find_spec(plugin.module), ""
    if spec and spec.origin:
        files = source_digest(Path(spec.origin).parent if spec.parent else Path(spec.origin))
    return f"{plugin.package} {plugin.version} {files}"


def code(plugins: Iterable[Plugin] = ()) -> list[str]:
    """A param for our code and that of these plugins. Snakemake sees no change in an imported module."""
    return [_own_code(), *sorted(set(map(_plugin_code, plugins)))]


def source_files(splits: Iterable[Split]) -> list[str]:
    """A param with a local source's files. No watch list has a newly added one, since it was never read."""
    return [str(file) for split in splits if (local := split.local_source) for file in local.files]


def checkpoint_state(checkpoint: Checkpoint) -> str:
    folders = checkpoint.local_folders
    return digest_of([{file.name: file_state(file) for file in checkpoint_files(f)} for f in folders], 12)


def redo_token(models: Iterable[RequestBackend]) -> str:
    """A param that is new for each command while `redo` is set, so that the job runs again."""
    return command_id() if any(model.redo for model in models) else ""


def tracker_destinations() -> str:
    return digest_of([os.environ.get(name) for names in TRACKERS.values() for name in names], 12)


def _marker(folder: Path) -> Path | None:
    """A file that is new whenever its folder is. None if that is read-only, as a shared cache may be."""
    path = folder / ".refeval-marker"
    with contextlib.suppress(OSError):
        if not path.exists():
            write_file(path, os.urandom(8).hex())  # a small file counts as new only if it differs
    return path if path.exists() else None


def metadata_marker() -> list[Path]:
    """An input of the first stages. Without .snakemake/, any file would pass as up to date."""
    return list(filter(None, [_marker(Path(".snakemake"))]))


def cache_marker(cache: str) -> str:
    """A param of the first stages. Without the cache, the images that prepared samples point to are gone."""
    return marker.read_text() if (marker := _marker(Path(cache))) else ""


def job_output(path: str | Path) -> dict[str, Any]:
    """The JSON that a job left, or nothing."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Path(path).read_bytes()))
    return {}


def forget_lost_folders(weights: Iterable[str], receipts: Iterable[str]) -> None:
    """Remove the records of cleared weights, and of kept runs that are gone or damaged."""
    for path in weights:
        record = job_output(path)
        if not record or not all(
            Path(record.get(name, "")).is_dir() for name in ("folder", "adapter_folder")
        ):
            Path(path).unlink(missing_ok=True)
    for path in receipts:
        folders = job_output(path).get("folders")
        if not folders or not all(is_whole(Path(folder)) for folder in folders.values()):
            Path(path).unlink(missing_ok=True)


def forget_failed_requests(shards: Iterable[str], allow_failed: int) -> None:
    """Where a model's jobs together had too many failures, this command is to send those requests again.

    A job whose summary is damaged runs again too.
    """
    failed = {path: [failure["model"] for failure in job_output(path).get("failures", ())] for path in shards}
    counts = Counter(model for models in failed.values() for model in models)
    for path, models in failed.items():
        if not job_output(path) or any(counts[model] > allow_failed for model in models):
            Path(path).unlink(missing_ok=True)


def _last_found(model: RequestBackend) -> dict[str, Any] | None:
    """What is known of the model under its present name and URL. None if a job has yet to check it."""
    record = job_output(model.record_path)
    use = next((use for use in record.get("uses", ()) if tuple(use["label"]) == model.label), None)
    if use is None or not model.spot_check:
        return use and use["found"]
    if files := model.weights_files_state():
        is_checked = record["files"].get(use["found"]["revision"] or "") == files
    else:
        is_checked = use["command"] == command_id() or not os.getenv(ALWAYS_CHECK)
    return use["found"] if is_checked else None


def forget_other_weights(model: RequestBackend, receipts: Mapping[str, list[str]], family_file: str) -> None:
    """Have the model's jobs run again, unless they were answered by the model as it was last found.

    `receipts` has the shards behind each. Snakemake makes a missing shard only if its receipt is missing too.
    """
    if model.checkpoint:  # its weights are an input of its jobs
        return
    found = _last_found(model)
    for receipt, shards in receipts.items():
        for path in shards:
            if found is None or job_output(path).get("found", {}).get(model.name) != found:
                Path(receipt).unlink(missing_ok=True)
                Path(path).unlink(missing_ok=True)
    if found is None or job_output(family_file).get(model.name, {}).get("family") != found["family"]:
        Path(family_file).unlink(missing_ok=True)


def forget_failed_logging(outcome: str) -> None:
    """Remove the record of a tracker that failed, so that this command tries again."""
    if job_output(outcome).get("failures"):
        Path(outcome).unlink()
