"""The logs of EvalScope and lmms-eval, on the benchmarks other than RefCOCO that they share with refeval."""

import json
from pathlib import Path

import pytest

import refeval
from refeval import UserError
from support.own_files import saved, scored

DATA = Path(__file__).parents[1] / "data"
SOURCES = DATA / "public-cases/sources"


def centre(sample):
    (x1, y1, x2, y2), (width, height) = sample.boxes[0], sample.size
    return [round((x1 + x2) / 2 / width, 4), round((y1 + y2) / 2 / height, 4)]


def lmms_line(position, prompt, text, **metrics):
    return {"doc_id": position, "target": "", "filtered_resps": text, "input": prompt, **metrics}


def evalscope_line(position, prompt, choice, **metadata):
    output = {"model": "m", "choices": [choice], "usage": {"input_tokens": 9, "output_tokens": 4}}
    messages = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
    return {"index": position, "model_output": output, "messages": messages, "metadata": metadata}


LMMS_EVAL = {
    "osworld-g": lambda s: (f"Output one click point.\nInstruction: {s.expression}", {"correct": True}),
    "groundingme": lambda s: ("Find it.", {"description": s.expression, "ann_id": s.id, "bbox": s.boxes[:1]}),
    "refspatial-bench": lambda s: (f"{s.instruction} Use tuples.", {"id": int(s.id), "pred": ""}),
    "where2place": lambda s: (f"{s.expression} Use tuples.", {"id": int(s.id), "pred": ""}),
}


@pytest.mark.parametrize("name", LMMS_EVAL)
def test_a_log_of_lmms_eval_scores_as_its_answers_do(name):
    source = SOURCES / name if name == "osworld-g" else DATA / name / "source"
    keys = {"source": source, "split": "unseen" if name == "refspatial-bench" else "test"}
    samples = refeval.Evaluator(name, **keys).samples
    texts = {s.id: str([centre(s)] if s.boxes and n % 2 else [[0.01, 0.01]]) for n, s in enumerate(samples)}
    lines = []
    for position, sample in enumerate(reversed(samples)):
        prompt, inputs = LMMS_EVAL[name](sample)
        lines.append(lmms_line(position, prompt, texts[sample.id], metric=inputs))
    logged, plain = (refeval.score(name, given, **keys) for given in (saved("log", lines), texts))
    assert logged.counts["missing"] == 0
    assert (logged.metrics, logged.warnings) == (plain.metrics, plain.warnings)


def screens(*instructions):
    row = {"width": 100, "height": 100}
    return [
        row | {"id": f"s{n}", "image": f"{n}.png", "expression": text, "boxes": [9 * n, 0, 9 * n + 8, 8]}
        for n, text in enumerate(instructions)
    ]


def test_equal_instructions_are_told_apart_by_their_neighbours():
    rows = screens("undo", "save", "zoom", "print", "save", "quit")
    lines = [
        lmms_line(position, f"Instruction: {rows[n]['expression']}", f"[{(9 * n + 1) / 100}, 0.07]")
        for position, n in enumerate((3, 4, 5, 0, 1, 2))
    ]
    result = scored(rows, lines[::2] + lines[1::2], task="point")
    assert (result.metrics["Point_ACC"], result.warnings) == (1, [])


def test_a_neighbour_whose_instruction_is_only_a_part_of_the_rows_is_not_taken():
    rows = screens("undo", "save", "zoom", "save all", "print", "save all", "quit")
    lines = [
        lmms_line(position, f"Instruction: {rows[n]['expression']}", "[0.1, 0.07]")
        for position, n in enumerate((2, 0, 3, 2, 4, 6))
    ]
    result = scored(rows, lines, task="point")
    assert result.counts["missing"] == 3
    assert "could be of several samples" in " ".join(result.warnings)


def test_evalscopes_ref_adv_is_joined_by_its_row_and_keeps_why_it_stopped():
    rows = [row | {"id": n} for n, row in enumerate(screens("a cat", "a dog"))]
    draft = "Thinking Process:\n\n1. It may be [0.09, 0, 0.17, 0.08], or not.\n2. Wait, let me look at the"
    choices = [
        {"message": {"content": "[0, 0, 0.08, 0.08]"}, "stop_reason": "stop"},
        {
            "message": {"content": draft},
            "stop_reason": "model_length",
        },
    ]
    lines = [
        evalscope_line(1 - n, f'Locate "{row["expression"]}".', choices[n], row_idx=n, file_name=row["image"])
        for n, row in enumerate(rows)
    ]
    result = scored(rows, lines)
    assert (result.metrics["ACC@0.5"], result.counts["unparsed"]) == (0.5, 1)


def test_a_refusal_gives_the_true_cause():
    log = DATA / "public-cases/lmms-eval-screens/20261101_samples_screenspot_pro.jsonl"
    with pytest.raises(UserError, match="this row is of no sample"):
        scored(screens("undo", "save"), log.read_text(), task="point")
    with pytest.raises(UserError, match="of a grounding run, not of bbox"):
        scored(screens("undo", "save"), log.read_text(), task="bbox")
    caption = lmms_line(0, "Describe.", "a cup", refcoco_CIDEr={"ann_id": 1})
    with pytest.raises(UserError, match="of a caption run"):
        scored(screens("undo"), json.dumps(caption))
