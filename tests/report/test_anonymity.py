import pytest

from refeval.core.anonymity import (
    Scrubber,
    distinct_short_names,
    named_folders,
    short_checkpoint,
    short_name,
)


@pytest.mark.parametrize(
    "location",
    [
        "/home/jane/final/",
        "~jane/final",
        "./jane/final",
        "../jane/final",
        ".jane/final",
        r"C:\Users\jane\final",
        r"\\jane-pc\share\final",
        "https://jane.example.org/jane/final?token=jane",
    ],
)
def test_a_location_becomes_its_last_part(location, tmp_path):
    assert short_name(location) == short_checkpoint(location, tmp_path) == "final"


def test_a_hub_name_stays_and_a_relative_folder_does_not(tmp_path):
    (tmp_path / "jane").mkdir()
    names = ["lab/model", "jane/final", "runs/jane/final", "x" * 300 + "/model", "\0/model"]
    short = [short_checkpoint(name, tmp_path) for name in names]
    assert short == ["lab/model", "final", "final", *names[3:]]


def test_names_that_would_meet_are_numbered_and_a_plain_one_keeps_its_own():
    names = ["/a/final", "/b/final", "/a/final", "final", "final (3)"]
    assert list(distinct_short_names(names, short_name).values()) == [
        *("final (2)", "final (4)", "final", "final (3)")
    ]


def test_paths_in_a_text(tmp_path):
    (tmp_path / "jane doe").mkdir()
    (tmp_path / "jane doe/rows.csv").touch()
    remover = Scrubber(named_folders({"entry": {"source": "jane doe/rows.csv"}}, tmp_path))
    text = "RefCOCO/+/g of lab/model: jane doe/rows.csv lacks /scratch/jane/a.png"
    assert remover(text) == "RefCOCO/+/g of lab/model: rows.csv lacks a.png"
