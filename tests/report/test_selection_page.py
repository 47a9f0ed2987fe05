"""`refeval samples --export worst.html`, and what a report's charts cost."""

import subprocess
import sys

import pytest

import refeval
from support.kept import keep_run, right_when
from support.scoring import split_of
from support.sources import read, write


@pytest.fixture
def kept(toy, project):
    rows = [row | {"expression": f"thing-{n}."} for n, row in enumerate(read(project / toy["source"]))]
    split = split_of("custom", write(project / toy["source"], rows))
    keep_run("ours", split, right_when(lambda position: position % 2))
    return split


def test_the_page_holds_the_selection_in_order_with_its_images_and_nothing_else(kept, project, open_page):
    keep_run("bystander", kept, right_when(bool))
    chosen = refeval.samples(model="ours", sort="iou-desc", limit=5, export="worst.html")
    text = (project / "worst.html").read_text("utf-8")
    assert text.count("thing-") == 2 * 5  # among the wordings, and in full
    assert "bystander" not in text
    assert str(project.folder) not in text
    page = open_page(project / "worst.html")
    page.wait_for_selector(".card")
    assert page.locator(".card").evaluate_all("(cards) => cards.map((c) => c.dataset.id)") == list(chosen.id)
    assert page.inner_text("#shown") == "5 samples"
    assert (
        page.locator(
            ".card image[href^='data:image/jpeg'], .card image[data-href^='data:image/jpeg']"
        ).count()
        >= 5
    )
    page.locator(".card").first.click()
    page.wait_for_selector("dialog[open]")


def test_another_page_is_not_written_over(kept, project):
    (project / "index.html").write_text("<h1>Mine</h1>")
    with pytest.raises(refeval.UserError, match="is not refeval's"):
        refeval.samples(export="index.html")


def test_the_report_of_one_model_does_not_load_matplotlib(kept):
    script = "import refeval, sys; refeval.report(); print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
    keep_run("other", kept, right_when(bool))
    assert 'alt="Accuracy against the IoU threshold"' in refeval.report().read_text("utf-8")
