"""A setting that would have no effect is refused."""

import re

import pytest

import refeval
from refeval.core.errors import UserError
from support.asking import plan_of

SERVED = {"name": "m", "backend": "openai", "model": "m", "api_url": "http://127.0.0.1:1/v1"}
LOCAL = {"name": "m", "backend": "transformers", "model": "org/Qwen3-VL"}
DETECTOR = {"name": "m", "backend": "detector", "model": "org/owl"}


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        (SERVED | {"family": {"base": "qwen3-vl", "cell": 32}}, "family.cell"),
        (SERVED | {"family": {"base": "gemini", "resize": "claude"}}, "family.resize"),
        (SERVED | {"family": {"base": "qwen2.5-vl", "max_edge": 900}}, "family.max_edge"),
        (SERVED | {"family": {"base": "claude", "cell": 14}}, "family.cell"),
        (SERVED | {"family": {"seen_size": [448, 448], "max_pixels": 9000}}, "family.max_pixels"),
        (SERVED | {"family": {"seen_size": [448, 448]}, "max_pixels": 9000}, "max_pixels"),
        (SERVED | {"family": "claude", "max_pixels": 5_000_000}, "max_pixels"),
        (SERVED | {"family": {"models": "mine"}}, "family.models"),
        (SERVED | {"family": {"system": "Be exact."}, "system_prompt": "Be brief."}, "family.system"),
        (SERVED | {"read_as": {"base": "qwen3-vl", "max_pixels": 9000}}, "read_as.max_pixels"),
        (SERVED | {"read_as": {"image_first": False}}, "read_as.image_first"),
        (LOCAL | {"extra_body": {"top_k": 5}}, "extra_body.top_k"),
        (
            LOCAL | {"extra_body": {"mm_processor_kwargs": {"max_pixels": 9000}}},
            "extra_body.mm_processor_kwargs",
        ),
        (DETECTOR | {"family": "qwen3-vl"}, "family"),
        (DETECTOR | {"price": {"input": 1, "output": 1}}, "price"),
        ({"name": "m", "backend": "baseline", "min_score": 0.5}, "min_score"),
    ],
)
def test_it_is_refused_by_name(entry, key):
    with pytest.raises(UserError, match=re.escape(f"models[0].{key}: would have no effect")):
        plan_of([entry], [{"name": "demo"}])


def test_a_tools_protocol_uses_only_a_familys_limits():
    demo = [{"name": "demo"}]
    assert plan_of([SERVED | {"family": {"max_pixels": 9000}}], demo, protocol="evalscope").runs
    with pytest.raises(UserError, match=r"family\.scale: would have no effect, since evalscope has its own"):
        plan_of([SERVED | {"family": {"scale": 100}}], demo, protocol="evalscope")


def test_imported_answers_were_sent_no_image():
    with pytest.raises(UserError, match=r"family\.max_pixels: would have no effect"):
        refeval.score("demo", {}, family={"base": "qwen3-vl", "max_pixels": 9000})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_pixels": 9000, "family": {"max_pixels": 8000}}, "is also in `family`"),
        ({"max_pixels": 9000, "min_pixels": 10_000}, "exceeds `max_pixels`"),
        ({"api_key_header": "x-key"}, "needs `api_key_env`"),
    ],
)
def test_keys_that_do_not_go_together(keys, message):
    with pytest.raises(UserError, match=message):
        plan_of([SERVED | keys], [{"name": "demo"}])
