"""The probe, against a server that finds the target in the image that it receives."""

import json

import pytest
import yaml

from refeval.cli import main
from support.toy import find_colour


def unit(x, y, width, height):
    return round(x / width, 3), round(y / height, 3)


def thousandths(x, y, width, height):
    return round(1000 * x / width), round(1000 * y / height)


def padded(x, y, width, height):
    side = max(width, height)
    return round((x + (side - width) / 2) / side, 2), round((y + (side - height) / 2) / side, 2)


def writing(convert):
    def reply(asked):
        image = asked.image
        box = find_colour(image, asked.prompt)
        return json.dumps([*convert(*box[:2], *image.size), *convert(*box[2:], *image.size)])

    return reply


def probe(server, capsys, *options):
    status = main(["probe", "--model", "unknown", "--api-url", server.url, *options])
    printed = capsys.readouterr().out
    assert status == ("None of the families fits" in printed)
    return printed


@pytest.mark.parametrize(
    ("convert", "family"),
    [
        (unit, "generic-unit"),
        (lambda x, y, width, height: (x, y), "generic-pixel"),
        (thousandths, "qwen3-vl"),
        (lambda *place: thousandths(*place)[::-1], "gemini"),
        (padded, "llava-1.5"),
    ],
)
def test_it_tells_the_conventions_apart(server, capsys, convert, family):
    server.reply = writing(convert)
    found = json.loads(probe(server, capsys, "--json"))
    assert (found["family"], found["hits"]) == (family, 20)
    assert all(asked.image.width != asked.image.height for asked in server.asked)


def test_its_lines_pasted_into_a_config_give_the_right_score(server, capsys, project, toy):
    server.reply = writing(lambda *place: thousandths(*place)[::-1])
    lines = yaml.safe_load(probe(server, capsys).partition("config:")[2])
    project.configure([server.entry(**lines)], [toy]).snakemake()
    assert project.scores()["ACC@0.9"] == 1


@pytest.mark.parametrize("text", ["A red square.", "[0.25, 0.25, 0.75, 0.75]", "[0, 0, 1, 1]"])
def test_none_fits_a_model_that_does_not_look(server, capsys, text):
    server.reply = lambda asked: text
    assert "None of the families fits" in probe(server, capsys)
