"""What is sent, given a family, a benchmark's way of asking, the protocol and the entry."""

import json

import pytest

from refeval.backends import model_entry
from refeval.backends.prompts import Prompter
from refeval.benchmarks.base import ANY_FAMILY, TaskSetup
from refeval.families import FAMILIES, Prompt
from support.asking import ask

TAKE_NO_INSTRUCTIONS = ("paligemma", "florence-2", "kosmos-2", "rex-omni", "locate-anything")
SCREENS = TaskSetup(screens=True, instructions=True)
OFFICIAL = TaskSetup(
    official_prompts={
        ANY_FAMILY: Prompt("{instruction}!", image_first=False),
        "molmo": Prompt("Several {expression}"),
    }
)


def message(family, setup=None, task="point", protocol="standard", size=(1920, 1080), **keys):
    model = model_entry(name="m", backend="openai", model="m", api_url="unused", family=family, **keys)
    prompter = Prompter(model, task, protocol, multi_target=False, setup=setup or TaskSetup())
    return prompter.message("the cup", size, "Show the cup")


def test_a_system_message_states_the_frame_of_the_answer():
    assert "height 2212 and width 3948" in message("gta1", size=(5120, 2880)).system
    assert "resolution is 1932x1092." in message("qwen2.5-vl", SCREENS).system
    assert "resolution is 1000x1000." in message("qwen3-vl", SCREENS).system
    assert message("gta1", system_prompt="Mine.").system is None


def test_a_prompt_for_screens_is_used_only_for_points_on_screens():
    assert message("qwen2.5-vl", SCREENS).text == "the cup"
    assert message("qwen2.5-vl").system is None
    assert message("qwen2.5-vl", SCREENS, "bbox_rec").system is None
    assert message("qwen2.5-vl-computer-use") == message("qwen2.5-vl", SCREENS)
    assert message("mimo-vl", SCREENS).text.startswith(
        'Locate UI components that match the command: "the cup"'
    )


def test_kimi_clicks_unless_it_is_asked_for_a_box_or_about_a_photo():
    assert "pyautogui" in message("kimi-vl").system
    assert message("kimi-vl", task="bbox_rec") == message("generic-unit", task="bbox_rec")
    assert message("kimi-vl", TaskSetup(instructions=True)).system is None


def test_an_instruction_stands_as_it_is_and_the_format_follows():
    text = message("qwen3-vl", TaskSetup(instructions=True)).text
    assert text.startswith("the cup\n")
    assert "point_2d" in text


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in TAKE_NO_INSTRUCTIONS])
def test_where_a_target_may_be_absent_the_prompt_says_what_to_answer(family):
    for task in ("bbox_rec", "point"):
        for screens in (False, True):
            setup = TaskSetup(targets="one_or_none", screens=screens, instructions=screens)
            text = message(family, setup, task).text.lower()
            assert "none" in text or "nothing matches" in text or "[-1,-1]" in text
    assert family != "uground" or text.endswith("[-1, -1].\n\n  answer:")


def test_a_benchmarks_own_prompt_is_for_the_official_protocol():
    assert message("gta1", OFFICIAL, protocol="official") == Prompt("Show the cup!", image_first=False)
    assert message("molmo", OFFICIAL, protocol="official").text == "Several the cup"
    assert message("gta1", OFFICIAL) == message("gta1")
    before_segmenter = message("qwen3-vl", OFFICIAL, "mask", "official", segmenter="box")
    assert before_segmenter == message("qwen3-vl", task="bbox_rec")


@pytest.mark.parametrize("setup", [SCREENS, OFFICIAL])
def test_a_configs_own_prompt_outranks_all_others(setup):
    own = {"base": "qwen2.5-vl", "prompts": {"point": "Tap {expression}"}}
    assert message(own, setup, protocol="official") == Prompt("Tap the cup")
    assert message("qwen2.5-vl", setup, protocol="official", prompt="Tap {expression}") == Prompt(
        "Tap the cup"
    )


def test_prompts_are_their_sources_to_the_letter(shared):
    sources = json.loads((shared / "reference/prompts.json").read_text(encoding="utf-8"))
    del sources["screenspot-pro gpt"]  # a benchmark's, not a family's
    names = {"qwen2.5-vl computer_use": "qwen2.5-vl-computer-use", "uground-v1": "uground"}
    for name, source in sources.items():
        sent = message(names.get(name, name), size=(1400, 840))
        system = source.get("system", "").replace("{width}", "1400").replace("{height}", "840")
        assert sent.text == source["user"].replace("{expression}", "the cup"), name
        assert (sent.system, sent.leading_text) == (system or None, source.get("text before the picture")), (
            name
        )


def test_the_shown_template_holds_every_text():
    family = {"base": "showui", "system": "Be brief.", "leading_text": "Look."}
    model = model_entry(name="m", backend="openai", model="m", api_url="unused", family=family)
    template = Prompter(model, "point", "standard", multi_target=False).template
    assert template == "[system]\nBe brief.\n\n[user]\nLook.\n[image]\n{expression}"


def test_the_texts_reach_the_server_and_the_key(server, toy):
    toy = toy | {"tasks": ["point"]}
    for system in ("One {width}.", "Two.", "Two."):
        ask(server.entry(family={"base": "showui", "system": system}), toy, limit=1)
    first, _ = (asked.body["messages"] for asked in server.asked)
    assert first[0] == {"role": "system", "content": f"One {server.asked[0].image.width}."}
    assert [part["type"] for part in first[1]["content"]] == ["text", "image_url", "text"]
