"""A large image that must be converted is made while requests are already being sent."""

import threading
from pathlib import Path

import pytest
from PIL import Image

from refeval.core.errors import UserError
from refeval.inference import requests
from support.asking import ask
from support.sources import write

SHADES = (10, 20, 30)


@pytest.fixture
def screens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shade in SHADES:
        Image.new("RGBA", (2000, 1100), (shade, 0, 0, 255)).save(f"{shade}.png", compress_level=1)
    rows = [
        {"image": f"{shade}.png", "expression": f"part {shade}", "boxes": [[8, 8, 24, 24]]}
        for shade in SHADES
    ]
    return {"name": "custom", "source": str(write(tmp_path / "rows.jsonl", rows))}


def test_the_first_request_waits_for_no_other_image_and_keys_and_bytes_are_the_same(
    screens, server, monkeypatch
):
    was_asked, started, original = threading.Event(), [], requests.convert

    def convert(request):
        started.append(request)
        assert request is started[0] or was_asked.wait(60)
        original(request)

    monkeypatch.setattr(requests, "convert", convert)
    monkeypatch.setattr(requests, "_MOST_THREADS", 1)
    server.reply = lambda asked: was_asked.set() or "[]"
    late = ask(server.entry(), screens)
    assert len(started) == len(server.asked) == 3
    assert all(f"part {asked.image.getpixel((0, 0))[0]}" in asked.prompt for asked in server.asked)

    for limit in (requests._LARGE_PIXELS, 10**9):  # made again for stored answers; then made while rendering
        monkeypatch.setattr(requests, "_LARGE_PIXELS", limit)
        for request in started:
            Path(request.image_path).unlink(missing_ok=True)
        assert ask(server.entry(), screens) == late
        assert {Path(r.image_path).read_bytes() for r in started} == {a.image_bytes for a in server.asked}
    assert len(server.asked) == 3


def test_an_image_that_cannot_be_decoded_is_named(screens, server):
    content = Path("20.png").read_bytes()
    Path("20.png").write_bytes(content[:41] + bytes(9) + content[50:])
    with pytest.raises(UserError, match=r"20\.png: the image cannot be read"):
        ask(server.entry(), screens)
