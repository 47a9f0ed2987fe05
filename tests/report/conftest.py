import contextlib
import shutil

import pytest

import refeval
from support.chat_server import serving
from support.foreign_text import FOREIGN
from support.needs import need
from support.project import Project
from support.showcase import build_showcase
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


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """The folder of a project with every kind of sample. Tests only read it."""
    return build_showcase(tmp_path_factory.mktemp("showcase"))


@pytest.fixture(scope="session")
def showcase_report(showcase, tmp_path_factory):
    return refeval.report(project=showcase, output=tmp_path_factory.mktemp("report") / "report.html")


@pytest.fixture(scope="module")
def viewer(showcase):
    with refeval.view(project=showcase, port=0, browser=False) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """Not for a whole session: while Playwright runs, no other event loop can."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    need(program, "Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program)) as running,
    ):
        yield running


@pytest.fixture
def open_page(browser):
    """Opens a report's file or a viewer's URL. An outside request or an error fails the test."""
    events, pages = [], []

    def note(event):
        """The page asks for news on its own, also of a viewer that a test has closed."""
        if "api/news" not in getattr(event, "location", {}).get("url", ""):
            events.append(str(event))

    def open_at(place, address="", width=1280, *, may_fail=False, **options):
        is_file = not isinstance(place, str)
        url = place.as_uri() if is_file else place
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=is_file, **options)
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:")) or events.append(request.url)
        )
        for kind in ("pageerror", "dialog", *(() if may_fail else ["console"])):
            page.on(kind, note)
        pages.append(page)
        page.goto(url + address)
        return page

    yield open_at
    for page in pages:
        page.close()
    assert events == []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
