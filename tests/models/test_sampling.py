"""A temperature really samples, whatever the checkpoint's own settings say."""

import pytest

from refeval.backends import model_entry
from support.asking import ask
from support.chat_server import error

WARM = {"temperature": 0.7}
PLAIN = {"family": "generic-unit", "spot_check": 0}


def narrowing(asked):
    return {name: asked.body[name] for name in ("top_k", "top_p") if name in asked.body}


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({}, {}),
        ({"generation": WARM}, {"top_k": -1, "top_p": 1}),
        ({"generation": WARM | {"top_p": 0.8}}, {"top_k": -1, "top_p": 0.8}),
        ({"generation": WARM | {"top_p": None}, "extra_body": {"top_k": 20}}, {"top_k": 20}),
    ],
)
def test_a_checkpoints_narrowing_is_overridden_and_the_users_is_kept(server, toy, keys, sent):
    ask(server.entry(**PLAIN, **keys), toy, limit=2)
    assert list(map(narrowing, server.asked)) == [sent] * 2


@pytest.mark.parametrize(
    "url", ["https://api.openai.com/v1", "https://api.anthropic.com", "https://a.openai.azure.com/x"]
)
def test_a_service_that_refuses_it_is_sent_none(url):
    model = model_entry("openai", name="m", model="m", api_url=url, generation=WARM)
    assert model.sampling_options(model.answer_settings("standard")) == {}


def test_an_unknown_server_that_refuses_it_is_asked_without(server, toy):
    server.reply = lambda asked: error(422, "top_k must be at least 1") if "top_k" in asked.body else "[]"
    answers = ask(server.entry(**PLAIN, generation=WARM), toy)
    assert [(answer.text, answer.refused_options) for answer in answers] == [("[]", ())] * 12


@pytest.mark.parametrize(
    ("stored", "asked_again"), [(lambda asked: "[]", 24), (lambda asked: str(asked.number), 0)]
)
def test_stored_draws_are_asked_again_once_if_they_were_all_alike(server, toy, stored, asked_again):
    server.reply = stored
    ask(server.entry(**PLAIN, generation=WARM | {"top_k": None, "top_p": None}, repeats=2), toy)
    for _ in range(2):
        ask(server.entry(**PLAIN, generation=WARM, repeats=2), toy)
        assert len(server.asked) == 24 + asked_again
