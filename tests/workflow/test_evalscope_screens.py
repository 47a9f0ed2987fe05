"""Under the protocol `evalscope`, ScreenSpot-Pro is asked, limited and read as EvalScope 1.14.1 does it."""

import json

import pytest
from PIL import Image

import refeval
from refeval.parsing.tool_parsers import parse_click_as_evalscope
from support import made_sources
from support.asking import ask


@pytest.fixture
def source(project, monkeypatch):
    """Four rows, of the subsets Dev, Dev, CAD and CAD."""
    monkeypatch.chdir(project.folder)
    folder = made_sources.screenspot_pro(project / "data", 4)
    file = folder / "annotations/app_linux.json"
    rows = json.loads(file.read_text())
    file.write_text(json.dumps([*rows[:2], *(row | {"group": "CAD"} for row in rows[2:])]))
    return folder


@pytest.mark.parametrize(
    ("text", "point"),
    [
        ("Near [0.9, 0.9].\nAnswer: [0.25, 0.5]\nThe corner is (0, 0).", (500, 500)),
        ("Answer:\n\nx=250, y=500", (500, 500)),
        ("Final answer: 25% 50%", (500, 500)),
        ("First (100, 100), then (1500 20)", (1500, 20)),
        ("<bbox>0.2 0.4 0.3 0.6</bbox> [1, 1]", (500, 500)),
        ("It runs from x=175 to x=935, y=85", None),
        ("[0.1, 0.1, 0.2, 0.2]", None),
    ],
)
def test_an_answer_is_read_by_its_last_line_and_its_size(text, point):
    assert parse_click_as_evalscope(text, (2000, 1000)).points == ((point,) if point else ())


def test_evalscopes_name_and_parser_score_a_file(source):
    sample = refeval.Evaluator("screenspot-pro", source=source).samples[0]
    (x1, y1, _, _), (width, height) = sample.boxes[0], sample.size
    answers = {sample.id: f"Answer: [{1000 * (x1 + 1) / width}, {1000 * (y1 + 1) / height}]"}
    result = refeval.score("screenspot_pro", answers, source=source, protocol="evalscope")
    assert result.metrics["Point_ACC"] == 0.25


def test_each_subsets_first_rows_are_sent_with_the_stored_image_first(server, source):
    image = source / "images/app/screen.png"
    Image.open(image).convert("RGBA").save(image)
    benchmark = {"name": "screenspot-pro", "source": str(source)}
    ask(server.entry(concurrency=1), benchmark, protocol="evalscope", limit=1)
    first, second = server.asked
    assert first.prompt == (
        "Identify the UI element for the instruction and give a single click point. Coordinates must be "
        "normalized to the range 0 to 1 relative to the image size. Do not output a bounding box.\n"
        "Instruction: Open thing 0.\n"
        "End your reply with the final answer on its own last line, formatted exactly as: Answer: [x, y]"
    )
    assert "Instruction: Open thing 2." in second.prompt
    assert [part["type"] for part in first.body["messages"][0]["content"]] == ["image_url", "text"]
    assert first.image_bytes == image.read_bytes()
