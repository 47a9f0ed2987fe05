import pytest

from refeval.download import http
from support.file_server import serving_files


@pytest.fixture
def host(monkeypatch):
    """A file server that also catches this process's requests for any other host."""
    monkeypatch.setattr(http, "_FIRST_WAIT", 0)
    with serving_files() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
