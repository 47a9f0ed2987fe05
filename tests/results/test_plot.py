"""`refeval plot`."""

import io
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

import refeval
from refeval.reports import drawing
from support.foreign_text import FOREIGN
from support.kept import keep_run, right_when

LONG_NAMES = [f"Qwen2.5-VL-7B-Instruct-GRPO-refcoco-lr1e-6-checkpoint-{500 * n}" for n in range(12)]


def first(count):
    return right_when(lambda position: position < count)


def texts(path):
    return [text.text for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture
def drawn(monkeypatch):
    """Gives the figure and the colours that `plot` would draw."""
    calls = []
    monkeypatch.setattr(
        drawing, "draw", lambda figure, _, colours, __: calls.append((figure, colours)) or b""
    )

    def plot(*models, **options):
        refeval.plot(*models, output="figure.svg", **options)
        return calls.pop()

    return plot


def values(panel):
    return {name: [round(point.value, 6) for point in points] for name, points in panel.points.items()}


def test_each_format_is_written_and_a_pdf_has_real_text(forty, command):
    keep_run("ours", forty(), first(30))
    for ending, start in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("PNG", b"\x89PNG")):
        command("plot", "--output", f"figures/bars.{ending}")
        assert Path(f"figures/bars.{ending}").read_bytes().startswith(start)
    pdf = Path("figures/bars.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf
    assert b"Type3" not in pdf
    assert {"ours", "75.0", "ACC@0.5 (%)"} <= set(texts("figures/bars.svg"))


def test_names_stay_text_whatever_the_users_settings(forty):
    names = [*FOREIGN[:2], *FOREIGN[3:], r"$\frac$", "_hidden", "打开"]
    for name in names:
        keep_run(name, forty(), first(30))
    with mpl.rc_context({"text.usetex": True}):
        assert set(names) <= set(texts(refeval.plot(kind="iou", output="iou.svg")))


@pytest.mark.parametrize("kind", ["bars", "history", "iou"])
def test_twelve_long_names_differ_and_stay_inside_the_figure(forty, kind):
    for n, name in enumerate(LONG_NAMES):
        keep_run(name, forty(), first(28 + n), series="ours", version=f"{name}-ema")
    shown = "".join(texts(refeval.plot(kind=kind, output="figure.svg")))
    assert all(f"{500 * n}" in shown for n in range(12))
    image = Image.open(io.BytesIO(refeval.plot(kind=kind, output="figure.png").read_bytes()))
    ink = np.asarray(image.convert("L")) < 255
    assert ink.sum() == ink[1:-1, 1:-1].sum()


def test_bars_are_the_tables_scores_and_intervals(paper, drawn):
    figure, _ = drawn(split="average")
    (panel,) = figure.panels
    table = refeval.table(split="average", intervals=True)
    for model, value, low, high in table.iloc[:, :4].itertuples(index=False):
        (point,) = panel.points[model]
        assert (point.value, *point.ends) == pytest.approx((value, low, high))
    assert len(drawn()[0].panels) == 9


def test_a_model_has_one_colour_in_all_figures(paper, drawn):
    _, usual = drawn(split="val")
    _, colours = drawn("InternVL3.5-8B", "mean=ours_grpo:step-6000,InternVL3.5-8B", kind="iou")
    assert colours["InternVL3.5-8B"] == usual["InternVL3.5-8B"] != colours["mean"]


@pytest.mark.parametrize("kind", ["bars", "history", "iou"])
def test_every_kind_takes_means_groups_words_and_exclusions(forty, here, drawn, kind):
    for name, count in (("s1", 32), ("s2", 36)):
        keep_run(name, forty(), first(count), series="ours", version="100")
    (here / "bad.txt").write_text("".join(f"{n}.png\n" for n in range(36, 40)))
    for options, expected in (
        ({}, 85),
        ({"group": "far"}, 40),
        ({"word": "35"}, 50),
        ({"exclude": "bad.txt", "group": "far"}, 66.666667),
    ):
        (panel,) = drawn("mean=s1,s2", kind=kind, **options)[0].panels
        (line,) = values(panel).values()
        assert line[len(line) // 2] == expected


def test_a_history_is_in_the_order_run_or_given_and_has_only_what_is_named(forty, drawn):
    for count, version in enumerate(("base", "step-500", "final"), 1):
        keep_run(f"m-{version}", forty(), first(10 * count), series="ours", version=version)
    keep_run("other", forty(), first(4), series="theirs", version="base")
    (panel,) = drawn("ours", kind="history")[0].panels
    assert (list(panel.ticks), values(panel)) == (["base", "step-500", "final"], {"ours": [25, 50, 75]})
    (panel,) = drawn("m-final", "m-base", kind="history")[0].panels
    assert list(panel.ticks) == ["final", "base"]


def test_a_scores_notes_are_in_the_figure(forty):
    keep_run("trial", forty(limit=20), first(30))
    keep_run("whole", forty(), first(30))
    assert "trial (partial)" in texts(refeval.plot(output="bars.svg"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "figure.jpg"}, "ends in .pdf, .svg or .png"),
        ({"kind": "pie"}, "bars"),
        ({"kind": "history"}, "None of these runs is a version of a series"),
        ({"width": 300}, "between 2 and 20"),
        ({"group": "nearer"}, "near"),
    ],
)
def test_bad_requests_write_nothing(forty, here, options, message):
    keep_run("ours", forty(), first(30))
    with pytest.raises(refeval.UserError, match=message):
        refeval.plot(**{"output": "figure.pdf"} | options)
    assert not list(here.glob("figure*"))
