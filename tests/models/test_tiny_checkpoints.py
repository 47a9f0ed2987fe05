"""Loading and running local models, on random weights."""

import json
import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import pandas as pd
import pytest
from PIL import Image

from refeval import UserError
from refeval.backends.detector import Detector
from refeval.backends.job import InferenceJob
from refeval.backends.transformers import Transformers
from refeval.core.records import Request
from support.needs import need
from support.toy import toy_benchmark

pytestmark = pytest.mark.slow

CHAT = {"backend": "transformers", "generation": {"max_tokens": 8}, "allow_cut_off": True}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    need(all(map(find_spec, ("torch", "torchvision", "transformers", "peft"))), "refeval's `local` extra")
    from support.tiny_checkpoints import ARCHITECTURES, tiny_adapter, tiny_chat_model

    root = tmp_path_factory.mktemp("tiny")
    for family in ARCHITECTURES:
        tiny_chat_model(family, root / family)
    tiny_adapter(root / "qwen2.5-vl", root / "lora")
    image = Image.new("RGB", (224, 112), "white")
    image.paste("red", (0, 0, 28, 112))
    image.save(root / "red-edge.png")
    return root


def answer(tiny, folder, job=None, adapter="", room=None, **keys):
    entry = Transformers(name="tiny", model=str(tiny / folder), **{"generation": {"max_tokens": 8}, **keys})
    image = {
        "image_path": str(tiny / "red-edge.png"),
        "image_key": "0",
        "size": (224, 112),
        "max_tokens": room,
    }
    settings, answers = entry.answer_settings("standard"), []
    shared = {"shared": job.shared} if job else {}
    job = InferenceJob(settings, entry.model, str(adapter), **shared)
    entry.answer(job, [Request(id="0", key="0", task="bbox_rec", prompt="Where?", **image)], answers.append)
    assert not answers[0].error
    return answers[0]


def test_three_architectures_and_an_adapter_run_through_the_pipeline(project, tiny):
    families = ("qwen2.5-vl", "qwen3-vl", "internvl")
    models = [CHAT | {"name": family, "model": tiny / family} for family in families]
    models.append(CHAT | {"name": "tuned", "model": tiny / "lora"})
    output = project.configure(models, [toy_benchmark(project, images=2)]).snakemake().output

    table = pd.read_parquet(project / "results/exports/samples.parquet")
    assert table.groupby("model").size().to_dict() == dict.fromkeys((*families, "tuned"), 4)
    assert table.answer.str.fullmatch("[a-z]{8}").all()
    answers = table.groupby("model").answer.agg(list)
    assert answers["tuned"] != answers["qwen2.5-vl"]
    assert "tuned: family qwen2.5-vl" in output


def test_an_adapter_gives_the_answer_of_its_merged_model(tiny):
    import peft
    import transformers

    base = transformers.AutoModelForImageTextToText.from_pretrained(tiny / "qwen2.5-vl")
    merged = shutil.copytree(tiny / "qwen2.5-vl", tiny / "merged")
    peft.PeftModel.from_pretrained(base, tiny / "lora").merge_and_unload().save_pretrained(merged)
    adapted = answer(tiny, "qwen2.5-vl", adapter=tiny / "lora").text
    assert adapted == answer(tiny, "merged").text != answer(tiny, "qwen2.5-vl").text


def edited(tiny, name, file, change):
    folder = shutil.copytree(tiny / "qwen2.5-vl", tiny / name)
    values = json.loads((folder / file).read_text())
    change(values)
    (folder / file).write_text(json.dumps(values))
    return name


def test_a_temperature_samples_though_the_checkpoint_has_top_k_1(tiny):
    greedy = {"do_sample": True, "top_k": 1, "top_p": 0.001}
    folder = edited(tiny, "greedy", "generation_config.json", lambda values: values.update(greedy))

    def texts(**own):
        drawn = ({"temperature": 1, "max_tokens": 8, "seed": seed, **own} for seed in range(3))
        return {answer(tiny, folder, generation=generation).text for generation in drawn}

    assert (len(texts()), len(texts(top_k=1))) == (3, 1)


def test_more_room_ends_at_the_context(tiny):
    folder = edited(
        tiny, "short", "config.json", lambda values: values["text_config"].update(max_position_embeddings=100)
    )
    given = answer(tiny, folder, room=32768)
    assert (given.finish_reason, given.prompt_tokens + given.completion_tokens) == ("length", 100)


def test_an_adapter_of_another_model_is_refused(tiny):
    with pytest.raises(UserError, match="trained from this `model`"):
        answer(tiny, "llava-1.5", adapter=tiny / "lora")


@pytest.mark.parametrize("device_map", ["auto", {"": "cpu"}])
def test_a_device_map_gives_the_same_answer(tiny, device_map):
    assert answer(tiny, "qwen3-vl", device_map=device_map).text == answer(tiny, "qwen3-vl").text


def test_a_model_too_large_for_its_device_is_told_the_remedies(tiny, monkeypatch):
    import torch
    import transformers

    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(transformers.PreTrainedModel, "to", full)
    with pytest.raises(UserError, match="`device_map: auto`"):
        answer(tiny, "qwen3-vl")


def test_one_large_image_leaves_the_later_batches_whole(tiny):
    import torch

    from refeval.backends.transformers.chat import answer_in_batches

    def answer_if_it_fits(batch):
        if len(batch) > 1 and any(request.size[0] > 100 for request in batch):
            raise torch.OutOfMemoryError("CUDA out of memory")
        batches.append([request.key for request in batch])
        return []

    batches, same = [], {"task": "point", "prompt": "", "image_path": "", "image_key": ""}
    requests = [Request(id="", key=n, size=(100, 100) if n else (900, 900), **same) for n in range(9)]
    answer_in_batches(SimpleNamespace(answer=answer_if_it_fits), "tiny", 4, requests, print)
    assert batches == [[0], [1, 2, 3, 4], [5, 6, 7, 8]]


def test_a_job_loads_its_model_once_and_each_variant_keeps_its_settings(tiny, tmp_path):
    job, copy = InferenceJob({}), shutil.copytree(tiny / "internvl", tmp_path / "copy")
    first = answer(tiny, copy, job)
    (copy / "model.safetensors").unlink()
    assert answer(tiny, copy, job, generation={"max_tokens": 3}).text == first.text[:3]


def test_a_checkpoint_that_lacks_a_tensor_is_refused(tiny, tmp_path):
    from safetensors.torch import load_file, save_file

    file = shutil.copytree(tiny / "internvl", tmp_path / "copy") / "model.safetensors"
    kept = {name: tensor.clone() for name, tensor in load_file(file).items() if "q_proj.weight" not in name}
    save_file(kept, file, {"format": "pt"})
    with pytest.raises(UserError, match=r"lacks .* tensors, such as .*q_proj"):
        answer(tiny, file.parent)


def test_thinking_that_the_template_opened_is_marked_when_cut_off(tiny):
    options = {"chat_template_kwargs": {"thinks": True}}
    assert answer(tiny, "qwen3-vl", extra_body=options).text.startswith("<think>")
    assert "<think>" not in answer(tiny, "qwen3-vl").text


OWN_CODE = """
from transformers import LlavaConfig, LlavaForConditionalGeneration

class OwnConfig(LlavaConfig):
    model_type = "own"

class OwnModel(LlavaForConditionalGeneration):
    config_class = OwnConfig
"""


def test_a_checkpoints_own_code_runs_only_when_trusted_and_nobody_is_asked(tiny, tmp_path, monkeypatch):
    from transformers import AutoModelForImageTextToText

    folder = shutil.copytree(tiny / "llava-1.5", tmp_path / "own")
    (folder / "own.py").write_text(OWN_CODE)
    # An older transformers renames LLaVA's tensors only under LLaVA's own `model_type`.
    model = AutoModelForImageTextToText.from_pretrained(tiny / "llava-1.5")
    model.save_pretrained(folder, save_original_format=False)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForImageTextToText": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("builtins.input", lambda _: pytest.fail("the user was asked"))
    with pytest.raises(UserError, match="set `trust_remote_code: true`"):
        answer(tiny, folder)
    assert len(answer(tiny, folder, trust_remote_code=True).text) == 8


@pytest.mark.parametrize(("frame", "red_share"), [("padded", 1 / 16), ("cropped", 0)])
def test_llava_sees_the_frame_that_it_is_read_in(tiny, monkeypatch, frame, red_share):
    import transformers

    seen, generate = [], transformers.LlavaForConditionalGeneration.generate

    def watched(model, **inputs):
        seen.append(inputs["pixel_values"][0])
        return generate(model, **inputs)

    monkeypatch.setattr(transformers.LlavaForConditionalGeneration, "generate", watched)
    answer(tiny, "llava-1.5", family={"base": "llava-1.5", "frame": frame})
    is_red = (seen[0][0] > 1) & (seen[0][1] < -0.5)
    assert is_red.float().mean().item() == pytest.approx(red_share, abs=0.01)
    assert not is_red[:13].any()
    assert not is_red[43:].any()


def test_a_detector_gets_its_dtype_and_needs_no_float64_on_its_device(tiny, tmp_path, monkeypatch):
    import torch
    import transformers

    from refeval.backends.detector.owl import OwlModel

    class OnMps(torch.Tensor):
        def double(self):
            raise TypeError("the MPS framework doesn't support float64")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    layers = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.OwlViTConfig(
        text_config=layers, vision_config=layers | {"image_size": 64}, projection_dim=32
    )
    transformers.OwlViTForObjectDetection(config).save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny / "llava-1.5")
    images = transformers.OwlViTImageProcessor(size={"height": 64, "width": 64})
    transformers.OwlViTProcessor(images, tokenizer).save_pretrained(tmp_path)
    forward = transformers.OwlViTForObjectDetection.forward

    def on_mps(model, **inputs):
        output = forward(model, **inputs)
        output.logits = output.logits.as_subclass(OnMps)
        return output

    monkeypatch.setattr(transformers.OwlViTForObjectDetection, "forward", on_mps)
    image = {"image_path": str(tiny / "red-edge.png"), "image_key": "0", "size": (224, 112)}
    request = Request(id="0", key="0", task="bbox_rec", prompt="red", **image)
    for stated, used in (("auto", "float32"), ("bfloat16", "bfloat16")):
        model = OwlModel(Detector(name="owl", model="owl", dtype=stated), InferenceJob({}, str(tmp_path)))
        (found,) = model.answer([request])
        assert (found.dtype, len(found.boxes)) == (used, 1)


def test_a_segmenter_that_is_no_sam_is_refused_by_name(tiny):
    from refeval.backends.local.sam import Sam

    with pytest.raises(UserError, match="is a llava model"):
        Sam(str(tiny / "llava-1.5"), "cpu")
