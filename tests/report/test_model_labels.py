from hypothesis import given, settings
from hypothesis import strategies as st

from refeval.reports.model_labels import model_colours, page_names, short_names

STEM = "Qwen2.5-VL-7B-Instruct-grpo-refcoco"


def test_long_names_keep_the_parts_in_which_they_differ():
    names = [f"{STEM}-{rate}-bs128-checkpoint-{step}" for rate in ("lr1e5", "lr5e6") for step in (500, 1000)]
    labels = short_names([*names, "centre"])
    assert labels.pop("centre") == "centre"
    assert list(labels.values()) == [
        f"Qwen2.5…{rate}…{step}" for rate in ("lr1e5", "lr5e6") for step in (500, 1000)
    ]


def test_among_many_models_long_names_get_shorter_still_and_the_others_stay():
    names = ["InternVL3-8B-Instruct", *(f"{STEM}-checkpoint-{500 * step}" for step in range(1, 7))]
    assert page_names(names[:3])[names[1]] == "Qwen2.5…checkpoint-500"
    assert list(page_names(names).values())[:3] == [names[0], "Qwen2.5…500", "Qwen2.5…1000"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.text("ab-_/ …", min_size=1, max_size=20), max_size=8))
def test_no_two_names_come_out_alike(names):
    labels = short_names(names, longest=6)
    assert len(set(labels.values())) == len(names)
    assert all(labels[name] == name for name in names if len(name) <= 6)


def test_twelve_models_have_their_own_colours_in_any_order():
    names = [f"step-{number}" for number in range(12)]
    assert model_colours(names) == model_colours(reversed(names))
    assert len(set(model_colours(names).values())) == 12
