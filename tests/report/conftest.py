import contextlib
import shutil

import pytest

from support.chat_server import serving
from support.foreign_text import FOREIGN
from support.needs import need
from support.project import Project
from support.sources import write
from support.toy import exact_reply, sloppy_reply, toy_rows


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """A finished run of four models. One's name and answers, and some expressions, look like code."""
    project = Project(tmp_path_factory.mktemp("reported"))
    rows = toy_rows(project / "toy", 24)
    for row, text in zip(rows, FOREIGN, strict=False):
        row.update(expression=f"{text} {row['expression']}", group=text)
    write(project / "toy/test.jsonl", rows)
    replies = {"exact": exact_reply, "copy": exact_reply, "sloppy": sloppy_reply}

    def reply(asked):
        return replies.get(asked.body["model"], lambda asked: FOREIGN[asked.number % len(FOREIGN)])(asked)

    with serving() as server:
        server.reply = reply
        models = [server.entry(name=name, model=name) for name in (*replies, " ".join(FOREIGN))]
        project.configure(models, [{"name": "custom", "source": "toy/test.jsonl"}]).snakemake()
    return project


@pytest.fixture
def open_report():
    """Opens a project's report in Chromium. A request or an error fails the test."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(program, "Chromium")
    from playwright.sync_api import sync_playwright

    events = []
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program)) as browser,
    ):

        def open_page(project, width=1280):
            page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
            url = (project / "results/report.html").as_uri()
            page.on("request", lambda request: request.url == url or events.append(request.url))
            for kind in ("console", "pageerror", "dialog"):
                page.on(kind, lambda event: events.append(str(event)))
            page.goto(url)
            return page

        yield open_page
    assert events == []
