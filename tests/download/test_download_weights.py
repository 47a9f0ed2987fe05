"""Which weights a model has, and that a broken download never passes for a whole one."""

import json
from types import SimpleNamespace

import huggingface_hub
import pytest

from refeval import UserError
from refeval.backends.transformers import Transformers
from refeval.download.weights import download_weights

SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
FILES = {
    "config.json": "{}",
    "model.safetensors.index.json": json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}),
    **dict.fromkeys(SHARDS, "weights"),
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub's client, with a cache that gets the first `arriving` files."""
    snapshot = tmp_path / "c0ffee"
    snapshot.mkdir()
    state = SimpleNamespace(is_up=True, arriving=len(FILES), raises=True, commit="c0ffee")

    def model_info(*_, revision):
        if revision not in (None, "main"):
            raise OSError("Revision Not Found")
        if not state.is_up:
            raise ConnectionError("no route")
        siblings = [SimpleNamespace(rfilename=name) for name in [*FILES, "old.bin"]]
        return SimpleNamespace(sha=state.commit, siblings=siblings)

    def snapshot_download(*_, **__):
        for name in list(FILES)[: state.arriving]:
            (snapshot / name).write_text(FILES[name])
        if state.arriving < len(FILES) and state.raises:
            raise OSError("No space left on device")
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, name, **__: str(snapshot / name))
    return state


@pytest.mark.parametrize("arriving", [1, 2, 3])
@pytest.mark.parametrize(("raises", "cause"), [(True, "No space left"), (False, "did not arrive")])
def test_a_broken_download_fails_until_it_is_whole(hub, tmp_path, arriving, raises, cause):
    hub.arriving, hub.raises = arriving, raises
    with pytest.raises(UserError, match=f"incomplete .*{cause}"):
        download_weights("owner/model", None, tmp_path)
    hub.is_up = False
    with pytest.raises(UserError, match="incomplete, and the hub cannot be reached"):
        download_weights("owner/model", None, tmp_path)
    hub.is_up, hub.arriving = True, len(FILES)
    whole = download_weights("owner/model", None, tmp_path)
    hub.is_up = False
    assert download_weights("owner/model", None, tmp_path) == whole
    assert whole.identity == "c0ffee"


def test_a_word_of_ones_own_in_a_revision_is_not_sent_to_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    with pytest.raises(UserError, match=r"write \+again"):
        download_weights("owner/model", "again", tmp_path)
    for revision in ("+again", "main+again"):
        assert download_weights("owner/model", revision, tmp_path).identity == "c0ffee"


def test_whole_weights_serve_on_when_a_newer_commit_cannot_be_fetched(hub, tmp_path, caplog):
    download_weights("owner/model", None, tmp_path)
    hub.commit, hub.arriving = "newer", 0
    assert download_weights("owner/model", None, tmp_path).identity == "c0ffee"
    assert "so c0ffee is used" in caplog.text


@pytest.fixture
def folders(tmp_path):
    base, lora = tmp_path / "Qwen3-VL-2B", tmp_path / "checkpoint-500"
    base.mkdir(), lora.mkdir()
    (base / "config.json").write_text("{}")
    (lora / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(base)}))
    return base, lora


def test_an_adapter_and_its_model_both_decide_the_identity(folders, tmp_path):
    base, lora = folders
    identities = {download_weights(str(base), None, tmp_path).identity}
    for changed in (lora / "README.md", lora / "adapter_model.safetensors", base / "model.safetensors"):
        changed.write_text("new")
        identities.add(download_weights(str(base), None, tmp_path, str(lora)).identity)
    assert len(identities) == 4


def test_an_adapters_folder_as_the_model_brings_its_base_and_family(folders):
    base, lora = map(str, folders)
    alone, beside = Transformers(name="a", model=lora), Transformers(name="b", model=base, adapter=lora)
    assert alone.checkpoint == beside.checkpoint == (base, None, lora)
    assert alone.prompt_family.name == "qwen3-vl"


def test_a_model_and_an_adapter_in_each_others_place_are_refused(folders, tmp_path):
    base, lora = map(str, folders)
    with pytest.raises(UserError, match="is only an adapter"):
        download_weights(lora, None, tmp_path)
    with pytest.raises(UserError, match="is no adapter"):
        download_weights(base, None, tmp_path, base)


def test_only_the_keys_that_change_an_answer_enter_the_journals_key():
    def settings(**keys):
        return Transformers(name="a", model="owner/model", **keys).answer_settings("standard")

    assert settings(device_map="auto", gpus=2, trust_remote_code=False) == settings()
    for keys in ({"trust_remote_code": True}, {"adapter": "lora"}, {"family": "llava-1.5"}):
        assert settings(**keys) != settings()
