"""Finding or fetching a local model's weights, and naming exactly which they are."""

import json
import logging
from fnmatch import fnmatch
from pathlib import Path

from refeval.core import journal_keys
from refeval.core.digests import digest_of, file_digest
from refeval.core.errors import UserError, one_line, without_password
from refeval.core.network import share_ca_bundle
from refeval.core.progress import tracked
from refeval.core.summaries import Weights
from refeval.files.atomic import write_file
from refeval.files.watch import checkpoint_files, file_state

_OTHER_RUNTIMES = ["*.h5", "*.msgpack", "*.ot", "*.onnx", "*.onnx_data", "*.gguf", "*.tflite", "onnx/*"]
_MODEL_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
_UNSHARDED = ("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin")

log = logging.getLogger(__name__)


def _remembered_digest(file: Path, cache: Path) -> str:
    """Hashing many gigabytes takes minutes, so a file is hashed again only when it has changed."""
    note = cache / "digests" / digest_of([str(file.resolve()), file_state(file)])
    if not note.exists():
        write_file(note, file_digest(file))
    return note.read_text()


def _from_folder(folder: Path, cache: Path) -> Weights:
    files = tracked(checkpoint_files(folder), "weights")
    digests = {str(file.relative_to(folder)): _remembered_digest(file, cache) for file in files}
    return Weights(str(folder), f"sha256:{digest_of(digests)}")


def _from_hub(name: str, revision: str | None, config: str) -> Weights:
    from huggingface_hub import HfApi

    share_ca_bundle()
    try:
        info = HfApi().model_info(name, revision=revision)
    except Exception as error:  # the client's HTTP library, and so its errors, vary by release
        folder = _already_downloaded(name, revision, config, error)
    else:
        files, earlier = (
            [file.rfilename for file in info.siblings or ()],
            _cached_folder(name, revision, config),
        )
        try:
            folder = _download(
                name, revision, files, earlier if earlier and earlier.name == info.sha else None
            )
        except UserError:
            if not earlier or earlier.name == info.sha or not _has_all_weights(earlier):
                raise
            log.warning("%s: the latest commit cannot be fetched, so %s is used.", name, earlier.name[:12])
            folder = earlier
    return Weights(str(folder), folder.name)


def _download(name: str, revision: str | None, files: list[str], cached: Path | None) -> Path:
    """`cached` is the folder of this commit, if it has one."""
    from huggingface_hub import snapshot_download

    has_safetensors = any(file.endswith(".safetensors") for file in files)
    ignored = _OTHER_RUNTIMES + (["*.bin", "*.pt", "*.pth"] if has_safetensors else [])
    wanted = [file for file in files if not any(fnmatch(file, pattern) for pattern in ignored)]
    if cached and all((cached / file).is_file() for file in wanted):
        return cached  # the client would show its bars all the same
    try:
        folder = Path(snapshot_download(name, revision=revision, ignore_patterns=ignored))
    except Exception as error:
        cause = _cause(error)
    else:
        # If the hub goes away just then, its client returns whatever it has.
        lacking = next((file for file in wanted if not (folder / file).is_file()), None)
        if lacking is None:
            return folder
        cause = f"{lacking} did not arrive"
    raise UserError(f"The download of {name!r} is incomplete ({cause}). Run again to resume.")


def _has_all_weights(folder: Path) -> bool:
    """A download brings the small files long before these."""
    for index in folder.glob("*.index.json"):
        shards = json.loads(index.read_bytes()).get("weight_map", {}).values()
        if shards and all((folder / shard).is_file() for shard in set(shards)):
            return True
    return any((folder / name).is_file() for name in _UNSHARDED)


def _cached_folder(name: str, revision: str | None, config: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, config, revision=revision)
    except ValueError:
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def _already_downloaded(name: str, revision: str | None, config: str, hub_error: Exception) -> Path:
    folder = _cached_folder(name, revision, config)
    title = f"{name!r}{f' at revision {revision!r}' if revision else ''}"
    if not folder:
        keys = "`adapter`" if config == _ADAPTER_CONFIG else "`model` and `revision`"
        own_word = f" If the revision is a word of your own, write +{revision}." if revision else ""
        raise UserError(
            f"The model {title} is neither a folder nor to be had from the hub ({_cause(hub_error)}). "
            f"Check {keys}.{own_word}"
        )
    if not _has_all_weights(folder):
        raise UserError(
            f"The download of {title} is incomplete, and the hub cannot be reached ({_cause(hub_error)}). "
            "Run again to resume."
        )
    return folder


def _cause(error: Exception) -> str:
    return one_line(without_password(str(error)))[:300]


def _find(name: str, revision: str | None, config: str, cache: Path) -> Weights:
    revision = (revision or "").partition("+")[0] or None  # the rest only tells answers apart
    return _from_folder(Path(name), cache) if Path(name).is_dir() else _from_hub(name, revision, config)


def download_weights(model: str, revision: str | None, cache: Path, adapter: str | None = None) -> Weights:
    # The adapter is small, so a mistake in it shows before the model is fetched.
    adapted = _find(adapter, None, _ADAPTER_CONFIG, cache) if adapter else None
    if adapted and not Path(adapted.folder, _ADAPTER_CONFIG).is_file():
        raise UserError(f"{adapter}: there is no {_ADAPTER_CONFIG}, so this is no adapter. Check `adapter`.")
    weights = _find(model, revision, _MODEL_CONFIG, cache)
    if not Path(weights.folder, _MODEL_CONFIG).is_file():
        if Path(weights.folder, _ADAPTER_CONFIG).is_file():
            raise UserError(
                f"{model} is only an adapter. With `backend: transformers`, give it as `adapter`, "
                "and the model that it was trained from as `model`."
            )
        if Path(model).is_dir():
            raise UserError(f"{model}: there is no config.json, so this is not a transformers checkpoint.")
    if not adapted:
        return weights
    identity = journal_keys.adapted_identity(weights.identity, adapted.identity)
    return Weights(weights.folder, identity, adapted.folder)
