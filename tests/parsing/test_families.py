import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval.core.errors import UserError
from refeval.core.tasks import TASKS
from refeval.families import (
    FAMILIES,
    coordinate_formats,
    describe,
    family_of_model_type,
    family_prompt,
    get_family,
    guess_family,
    placeholders,
    seen_size,
    sent_size,
)
from refeval.parsing.answers import to_prediction
from refeval.parsing.raw_shapes import RawShapes
from support.asking import plan_of
from support.needs import DATA

NOT_TOLD_OF_ABSENCE = ("paligemma", "florence-2", "kosmos-2", "rex-omni", "locate-anything")
SMALL_CAP = {"base": "qwen2.5-vl", "max_pixels": "1003520"}


@pytest.mark.parametrize(
    ("family", "models"),
    {
        "qwen-vl": "Qwen/Qwen-VL-Chat",
        "qwen2-vl": "Qwen/Qwen2-VL-7B-Instruct qwen2vl",
        "qwen2.5-vl": "Qwen/Qwen2.5-VL-7B-Instruct Qwen2_5-VL qwen2.5vl:7b qwen25vl qwen2p5-vl-32b"
        " omlab/VLM-R1 /runs/qwen3-vl-teacher/qwen2.5-vl-sft/checkpoint-400/",
        "qwen3-vl": "Qwen/Qwen3-VL-8B-Thinking qwen3-vl:4b Qwen/Qwen3.5-397B-A17B qwen3.5:9b"
        " Qwen3.6-Plus Qwen3.5",
        "internvl": "OpenGVLab/InternVL3_5-8B InternVL2-Qwen2-VL-distilled internlm/Intern-S1-mini",
        "gemini": "models/gemini-2.5-pro",
        "claude": "us.anthropic.claude-sonnet-4-5 claude-3-7-sonnet claude-opus-4-20250514 claude-3-5-haiku",
        "generic-unit": "gpt-4o openai/gpt-5.4-mini o3 o4-mini gpt-6-mini",
        "paligemma": "google/paligemma2-3b-mix-448",
        "florence-2": "microsoft/Florence-2-large",
        "kosmos-2": "microsoft/kosmos-2-patch14-224",
        "llava-1.5": "liuhaotian/llava-v1.5-7b llava-hf/llava-1.5-13b-hf",
        "minigpt-v2": "Vision-CAIR/MiniGPT-v2",
        "deepseek-vl2": "deepseek-ai/deepseek-vl2-tiny",
        "glm-4v": "zai-org/GLM-4.5V GLM-4.1V-9B-Thinking glm-4v-9b glm-5v-turbo",
        "molmo": "allenai/Molmo-7B-D-0924 MolmoE-1B",
        "molmo2": "allenai/Molmo2-8B",
        "moondream": "vikhyatk/moondream2",
        "seed-vl": "doubao-1.5-vision-pro Seed1.5-VL seed-2.0-pro doubao-1-5-ui-tars-250428",
        "rex-omni": "IDEA-Research/Rex-Omni",
        "claude-4.7": "claude-opus-4-7 anthropic/claude-opus-4.8 us.anthropic.claude-sonnet-5-v1:0",
        "gemma-4": "google/gemma-4-31B-it gemma4:e4b gemma-4-E2B",
        "minicpm-v": "openbmb/MiniCPM-V-4.7 MiniCPM-V-4_7",
        "ovis2.5": "AIDC-AI/Ovis2.5-9B",
        "deepseek-ocr": "deepseek-ai/DeepSeek-OCR deepseek-ocr:3b",
        "mimo-vl": "XiaomiMiMo/MiMo-VL-7B-RL-2508",
        "kimi-vl": "moonshotai/Kimi-VL-A3B-Thinking-2506",
        "kimi-k2.5": "moonshotai/Kimi-K2.5 kimi-k2p5",
        "ui-tars": "ByteDance-Seed/UI-TARS-7B-DPO UI-TARS-2B-SFT ui-tars-72b",
        "ui-tars-1.5": "ByteDance-Seed/UI-TARS-1.5-7B uitars15-7b UI-TARS-1_5-Qwen2.5-VL",
        "os-atlas": "OS-Copilot/OS-Atlas-Base-7B OS-Atlas-Pro-7B",
        "os-atlas-4b": "OS-Copilot/OS-Atlas-Base-4B os-atlas-4b",
        "uground": "osunlp/UGround-V1-7B",
        "showui": "showlab/ShowUI-2B",
        "gta1": "HelloKKMe/GTA1-7B Salesforce/GTA1-7B-2507",
        "holo1": "Hcompany/Holo1-7B holo1-3b",
        "holo1.5": "Hcompany/Holo1.5-7B holo1-5-72b-20250915",
        "holo2": "Hcompany/Holo2-30B-A3B",
        "opencua": "xlangai/OpenCUA-7B OpenCUA-32B",
        "opencua-a3b": "xlangai/OpenCUA-A3B OpenCUA-Qwen2-7B",
        "jedi": "xlangai/Jedi-7B-1080p",
        "gui-owl": "mPLUG/GUI-Owl-7B",
        "qwen3-vl-computer-use": "mPLUG/GUI-Owl-1.5-8B-Instruct",
        "mai-ui": "Tongyi-MAI/MAI-UI-8B",
        None: "llava-onevision-qwen2-7b-ov DeepSeek-R1-Distill-Qwen-7B Qwen/Qwen3-8B Qwen3-0.6B Qwen2.5-7B"
        " LLaVA-OneVision-1.5-8B llava-v1.6-34b SmolVLM-256M kosmos-2.5 MolmoPoint-8B MiniGPT-4 glm-4.5 mock"
        " qwen-vl-max gemma-3-4b medgemma-4b Step3-VL-10B Ovis2-8B kimi-k2-0905 osunlp/UGround"
        " UI-TARS-2 MiniCPM-V-2_6 seed-oss-36b",
    }.items(),
)
def test_guess_family(family, models):
    assert {model: guess_family(model) for model in models.split()} == dict.fromkeys(models.split(), family)


def test_names_on_hubs_and_in_providers_lists():
    rows = csv.DictReader((DATA / "model_names.csv").read_text(encoding="utf-8").splitlines())
    families = {row["model"]: row["family"] or None for row in rows}
    assert {model: guess_family(model) for model in families} == families


@pytest.mark.parametrize(
    ("model_type", "architectures", "family"),
    [
        ("qwen3_vl", ["Qwen3VLForConditionalGeneration"], "qwen3-vl"),
        ("qwen3_5_moe", None, "qwen3-vl"),
        ("qwen2_vl", [], "qwen2-vl"),
        ("qwen2_5_vl_text", ["Qwen2_5_VLForConditionalGeneration"], "qwen2.5-vl"),
        (None, ["InternVLChatModel"], "internvl"),
        ("deepseek_vl_v2", ["DeepseekOCRForCausalLM"], "deepseek-ocr"),
        ("kosmos-2", ["Kosmos2ForConditionalGeneration"], "kosmos-2"),
        ("kosmos-2.5", ["Kosmos2_5ForConditionalGeneration"], None),
        ("llava", ["LlavaForConditionalGeneration"], None),
        ("molmo3", ["Molmo3ForConditionalGeneration"], None),
        ("qwen3", ["Qwen3ForCausalLM"], None),
        (7, [None], None),
    ],
)
def test_a_checkpoints_type_gives_its_family(model_type, architectures, family):
    assert family_of_model_type({"model_type": model_type, "architectures": architectures}) == family


@pytest.mark.parametrize(
    ("spec", "size", "seen", "sent"),
    [
        ("qwen2.5-vl", (640, 480), (644, 476), (640, 480)),
        ("qwen2.5-vl", (630, 350), (616, 336), (630, 350)),
        ("qwen2.5-vl", (1920, 1080), (1932, 1092), (1920, 1080)),
        (SMALL_CAP, (1920, 1080), (1316, 728), (1316, 728)),
        ({"base": "qwen2.5-vl", "min_pixels": 802816}, (640, 480), (1036, 784), (1036, 784)),
        ("claude", (640, 480), (640, 480), (640, 480)),
        ("claude", (1920, 1080), (1456, 819), (1456, 819)),
        ("claude", (1080, 1920), (819, 1456), (819, 1456)),
        (
            {"base": "generic-pixel", "frame": "resized", "resize": "claude"},
            (1920, 1080),
            (1456, 819),
            (1456, 819),
        ),
        ({"base": "generic-pixel", "seen_size": "448x224"}, (640, 480), (448, 224), (448, 224)),
        ("qwen3-vl", (9000, 9000), (9000, 9000), (9000, 9000)),
    ],
)
def test_frames(spec, size, seen, sent):
    assert (seen_size(get_family(spec), size), sent_size(get_family(spec), size)) == (seen, sent)


@given(st.sampled_from(["qwen2.5-vl", "claude", SMALL_CAP]), st.integers(1, 20_000), st.integers(1, 20_000))
def test_what_is_sent_is_not_resized_again(spec, width, height):
    family = get_family(spec)
    seen = seen_size(family, (width, height))
    assert min(seen) >= 1
    assert seen_size(family, sent_size(family, (width, height))) == seen


PROMPT_KINDS = {
    kind: (name, targets)
    for name, task in TASKS.items()
    for kind, targets in zip(task.prompt_kinds or (), ("one", "any"), strict=False)
}


def prompt_for(family, kind, expression, size):
    prompt = family_prompt(family, *PROMPT_KINDS[kind])
    return prompt.filled(**placeholders(family, size), expression=expression).text


@pytest.mark.parametrize("name", list(FAMILIES))
def test_every_family_can_be_asked_everything(name):
    family = get_family(name)
    for kind in PROMPT_KINDS:
        prompt = prompt_for(family, kind, "a {width} cup", (640, 480))
        assert prompt.count("a {width} cup") == 1
        if kind.endswith("s") and name not in NOT_TOLD_OF_ABSENCE:
            assert re.search(r"\[\]|none|\[-1,-1\]", prompt, re.IGNORECASE), kind


def test_prompts():
    def asked(spec, kind):
        return prompt_for(get_family(spec), kind, "cup", (1920, 1080))

    assert (
        asked("qwen2.5-vl", "box")
        == "Locate cup in this image and output the bbox coordinates in JSON format."
    )
    assert asked("internvl", "point") == asked("internvl", "box")
    assert "1456x819" in asked("claude", "box")
    assert "0-999" in asked("deepseek-vl2", "mask")
    own = {"base": "claude", "prompts": {"box": '{"find": "{expression}"} {0} {height}'}}
    assert asked(own, "box") == '{"find": "cup"} {0} 819'
    assert asked(own, "point") == asked("claude", "point")


def test_abilities():
    assert [name for name in FAMILIES if not get_family(name).gives_boxes][:2] == ["molmo", "molmo2"]
    assert ("point" in get_family("gemini").prompts, "point" in get_family("ferret").prompts) == (True, False)
    assert get_family("rex-omni").extra_body["skip_special_tokens"] is False
    assert get_family("gemini").extra_body == {}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("qwen25-vl", "Did you mean 'qwen2.5-vl'?"),
        ({"base": "gemni"}, "Did you mean 'gemini'?"),
        ({"scal": 1}, "Did you mean 'scale'?"),
        ({"frame": "pad"}, "Did you mean 'padded'?"),
        ({"order": ["x", "y"]}, "`order`"),
        ({"scale": "pixels"}, "'pixel'"),
        ({"scale": 0}, "`scale`"),
        ({"scale": "nan"}, "`scale`"),
        ({"scale": True}, "`scale`"),
        ({"max_pixels": 1.5}, "whole number"),
        ({"min_pixels": 10, "max_pixels": 5}, "exceeds"),
        ({"seen_size": [1]}, "[width, height]"),
        ({"image_first": "maybe"}, "true or false"),
        ({"prompts": "find {expression}"}, "mapping"),
        ({"prompts": {"bbox": "{expression}"}}, "Did you mean 'box'?"),
        ({"prompts": {"box": "find it"}}, "{expression}"),
        (None, "a family is a name"),
    ],
)
def test_a_bad_spec_is_explained(spec, message):
    with pytest.raises(UserError, match=re.escape(message)):
        get_family(spec)


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("gemini", "gemini"),
        ({"scale": "1000", "order": "yx", "image_first": False}, "generic-unit(order=yx,scale=1000)"),
        (SMALL_CAP, "qwen2.5-vl(min_pixels=3136,max_pixels=1003520)"),
        (SMALL_CAP | {"cell": 32}, "qwen2.5-vl(cell=32,min_pixels=3136,max_pixels=1003520)"),
        ({"base": "claude", "seen_size": [8, 6]}, "claude(seen_size=8x6)"),
    ],
)
def test_describe(spec, text):
    assert describe(get_family(spec)) == text


def test_alternatives_are_distinct_and_the_best_known_come_first():
    specs = coordinate_formats(get_family("ferret"))
    assert specs[:4] == ["generic-unit", "generic-pixel", "qwen3-vl", "qwen2.5-vl"]
    written = RawShapes(boxes=((0.3, 0.4, 0.5, 0.6), (30, 40, 50, 60), (300, 400, 500, 600)))
    sizes = [(640, 480), (3000, 2000)]
    placed = {
        tuple(to_prediction(written, get_family(spec), size, None).boxes for size in sizes) for spec in specs
    }
    assert len(placed) == len(specs)


def test_a_gui_model_points_where_no_task_is_named(server, toy):
    model, unnamed = server.entry(model="GTA1-7B"), {key: toy[key] for key in toy if key != "tasks"}
    planned = plan_of([model], [unnamed])
    assert ([run.split.task for run in planned.runs], planned.notes) == (["point"], [])
    assert [run.split.task for run in plan_of([model], [unnamed], protocol="evalscope").runs] == ["bbox_rec"]
    with pytest.raises(UserError, match="`family: generic-unit`"):
        plan_of([model], [unnamed | {"tasks": ["bbox_rec"]}])
