"""CLEVR-Ref+: its masks' reduction, the false premises, and the steps."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refeval.benchmarks.clevr.evaluation import Scene, SceneMasks, SceneObject, reduce_mask
from refeval.core import masks
from support import sources
from support.scoring import samples_of, score_rows

RELATIONS = {"left of": "left", "right of": "right", "in front of": "front", "behind": "behind"}


def described(scene, phrase):
    wanted = set(phrase.split()) - {"thing"}
    looks = ({thing[key] for key in ("size", "color", "material", "shape")} for thing in scene["objects"])
    return {place for place, look in enumerate(looks) if wanted <= look}


def referents(scene, expression):
    """Read the expression's own words against the scene file, with none of the library's code."""
    subject, relation, anchor = re.fullmatch(
        rf"The ([a-z ]+)\(s\)(?: that are ({'|'.join(RELATIONS)}) the ([a-z ]+))?", expression
    ).groups()
    if relation is None:
        return described(scene, subject)
    assert described(scene, subject), "only the relation is to be false"
    (place,) = described(scene, anchor)
    return described(scene, subject) & set(scene["relationships"][RELATIONS[relation]][place])


def test_a_false_premise_matches_nothing_in_its_scene(shared):
    source = shared / "data/clevr_ref_plus"
    scenes = sources.read(source / "scenes/clevr_ref+_val_scenes.json")["scenes"]
    vocabulary = {word for scene in scenes for thing in scene["objects"] for word in map(str, thing.values())}
    draws = [samples_of("clevr-ref+", source, "false-premise", seed=seed) for seed in range(12)]
    for samples in draws:
        for scene, sample in zip(scenes, samples, strict=True):
            assert (sample.image, sample.absent) == (scene["image_filename"], True)
            assert referents(scene, sample.expression) == set()
            # A word that no scene uses would match nothing for the wrong reason.
            assert set(sample.expression[4:].partition("(s)")[0].split()) <= vocabulary | {"thing"}
    assert {s.groups for samples in draws for s in samples} == {("false attribute",), ("false relation",)}
    assert samples_of("clevr-ref+", source, "false-premise", seed=0) == draws[0] != draws[1]


def test_false_premises_are_scored_by_their_foreground(tmp_path):
    some = np.zeros((320, 320))
    some[:3, :4] = 1
    rows = [{"id": 1, "mask": sources.rle(some * 0), "absent": False}, {"id": 2, "mask": sources.rle(some)}]
    result = score_rows("clevr-ref+", sources.clevr(tmp_path / "clevr"), rows, split="false-premise")
    assert result.metrics == {"N_acc": pytest.approx(1 / 3), "Foreground_pixels": 12}


def test_a_limit_keeps_a_programs_steps_together(tmp_path):
    samples = samples_of("clevr-ref+", sources.clevr(tmp_path), "steps", limit=5)
    assert len({sample.object_id for sample in samples}) == 5
    assert {earlier for sample in samples for earlier in sample.inputs} < {sample.id for sample in samples}


def test_accuracy_is_choosing_the_target_among_the_scenes_boxes(tmp_path):
    boxes = {0: [6, 20, 16, 30], 3: [100, 100, 230, 260], 4: [470, 0, 480, 4]}  # a corner, a neighbour, none
    rows = [{"id": number, "boxes": [box]} for number, box in boxes.items()]
    result = score_rows("clevr-ref+", sources.clevr(tmp_path / "clevr"), rows, only_predicted=True)
    assert (result.metrics["accuracy"], result.metrics["ACC@0.5"]) == (pytest.approx(1 / 3), 0)


def as_the_authors_shrink(pixels):
    """Bilinear interpolation between pixel centres, cut down to a whole number."""
    centres = (np.arange(320) + 0.5) * 1.5 - 0.5
    return np.array([np.interp(centres, np.arange(480), row) for row in pixels]).astype(int)


corners = st.tuples(st.integers(0, 479), st.integers(0, 319))


@settings(max_examples=20)
@given(st.lists(st.tuples(corners, st.integers(1, 480), st.booleans()), min_size=1, max_size=10))
def test_the_truth_is_shrunk_as_the_authors_shrink_it(squares):
    labels = np.full((320, 480), -1)
    for place, ((x, y), side, _) in enumerate(squares):
        labels[y : y + side, x : x + side] = place  # later ones hide earlier ones, and touch them
    runs = {place + 1: sources.row_major_runs(labels == place) for place in range(len(squares))}
    scene = Scene(0, "", [SceneObject("", "", "", "")] * len(squares), runs, {})
    targets = [place for place, square in enumerate(squares) if square[2]]
    union = np.isin(labels, targets)
    assert (masks.to_array(SceneMasks(scene).of(targets)) == as_the_authors_shrink(union)).all()
    assert reduce_mask(masks.from_array(union)) == SceneMasks(scene).of(targets)
