"""The journal's folder and keys for every kind of request, as commit 42e74a9 made them.

Never make pinned.json again: a test that fails here means that users would pay for their answers twice.
"""

import json
import shutil
from pathlib import Path

import pytest

from refeval.backends.chat import ChatBackend
from support.journal_keys import journalled

FOLDER = Path(__file__).with_name("journal-keys")
PINNED = json.loads((FOLDER / "pinned.json").read_text("utf-8"))


@pytest.mark.parametrize("case", PINNED, ids=lambda case: case["case"])
def test_keys_are_those_of_the_first_release(case, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "project"))
    Path("own_model.py.txt").rename("own_model.py")  # stored as text, so that no formatter changes its digest
    # PaliGemma is no longer asked for masks, but its other keys are pinned in the same case.
    monkeypatch.setattr(ChatBackend, "_would_write_mask_tokens", False)
    assert journalled(case["config"], monkeypatch) == case["journal"]
