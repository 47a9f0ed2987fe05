import pytest
from hypothesis import settings

from refeval.metrics import has_java
from support.chat_server import serving
from support.needs import SHARED, need
from support.project import Project
from support.toy import toy_benchmark

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public test data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def java():
    need(has_java(), "Java")


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def toy(project, monkeypatch):
    """The entry of a benchmark of 12 expressions on 6 images. The project becomes the working folder."""
    monkeypatch.chdir(project.folder)
    return toy_benchmark(project)
