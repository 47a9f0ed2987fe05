"""The manual's lines for ms-swift and verl, run under them by `make test-ms-swift test-verl`."""

import json
import re
import sys
from pathlib import Path

import pytest
from PIL import Image

from support.needs import CHECKOUT
from support.sources import write
from support.tiny_qwen import tiny_qwen

ANSWER = "[100, 250, 500, 750]"
TRUTHS = {1: [64, 120, 320, 360], 0.5: [64, 120, 320, 240], 0: [400, 0, 600, 100]}  # by the answer's IoU


def save_example(words, file):
    page = (CHECKOUT / "docs/training.md").read_text()
    (code,) = [block for block in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M) if words in block]
    Path(file).write_text(code)


@pytest.fixture(autouse=True)
def _offline(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK", "USE_HF"):
        monkeypatch.setenv(name, "1")
        project.environment[name] = "1"


def test_ms_swift_trains_on_the_reward(project):
    save_example("swift.rewards", "plugin.py")
    Image.new("RGB", (56, 56)).save("image.png")
    asked = {"messages": [{"role": "user", "content": "<image>Find the door."}], "images": ["image.png"]}
    write(
        Path("train.jsonl"), [asked | {"boxes": TRUTHS[iou], "width": 640, "height": 480} for iou in (1, 0.5)]
    )
    options = {
        "rlhf_type": "grpo",
        "external_plugins": "plugin.py",
        "reward_funcs": "refeval_iou",
        "model": tiny_qwen(project / "tiny"),
        "model_type": "qwen2_5_vl",
        "template": "qwen2_5_vl",
        "dataset": "train.jsonl",
        "dataset_shuffle": "false",
        "response_prefix": ANSWER,  # random weights write no box
        "max_completion_length": 2,
        "num_generations": 2,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 1,
        "max_steps": 2,
        "logging_steps": 1,
        "top_k": 5,  # so that only letters follow
        "dataloader_num_workers": 0,
        "use_cpu": "true",
        "torch_dtype": "float32",
        "report_to": "none",
        "output_dir": "out",
    }
    arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
    project.command(sys.executable, "-m", "swift.cli.rlhf", *arguments)
    (log,) = Path("out").rglob("logging.jsonl")
    steps = [step for step in map(json.loads, log.read_text().splitlines()) if "reward" in step]
    assert sorted(step["reward"] for step in steps) == pytest.approx([0.5, 1])


def test_verl_computes_the_reward(project):
    import numpy as np
    import pandas as pd
    import torch
    from omegaconf import OmegaConf
    from transformers import AutoTokenizer
    from verl import DataProto
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.workers.reward_manager import NaiveRewardManager

    save_example("def compute_score", "reward.py")
    same = {"data_source": "ours", "extra_info": {"width": 640, "height": 480}}
    pd.DataFrame([same | {"reward_model": {"ground_truth": box}} for box in TRUTHS.values()]).to_parquet(
        "rows"
    )
    columns = {name: np.array(values, object) for name, values in pd.read_parquet("rows").items()}
    tokenizer = AutoTokenizer.from_pretrained(tiny_qwen(project / "tiny"))
    prompts, responses = (torch.tensor([tokenizer.encode(text)] * len(TRUTHS)) for text in ("Find.", ANSWER))
    mask = torch.ones_like(torch.cat([prompts, responses], dim=1))
    batch = DataProto.from_dict({"prompts": prompts, "responses": responses, "attention_mask": mask}, columns)

    function = {"path": "reward.py", "name": "compute_score"}
    compute_score = get_custom_reward_fn(OmegaConf.create({"reward": {"custom_reward_function": function}}))
    rewards = NaiveRewardManager(tokenizer, num_examine=0, compute_score=compute_score)(batch)
    assert rewards.sum(dim=1).tolist() == pytest.approx(list(TRUTHS))
