"""A private certificate authority, and servers that ask for a wait."""

import shutil
import ssl
import subprocess
import sys
import time

import pytest

from refeval import UserError
from refeval.download import RemoteFile
from refeval.download.http import fetch
from support.asking import ask
from support.chat_server import ChatServer
from support.file_server import FileServer
from support.needs import need
from support.servers import in_background

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    need(shutil.which("openssl"), "openssl")
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=private"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    subprocess.run(
        ["openssl", *request.split(), *files.split()], cwd=tmp_path, check=True, capture_output=True
    )
    return tmp_path / "ca.pem"


def with_tls(server, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    return in_background(server)


@pytest.mark.parametrize("variable", VARIABLES[:2])
def test_one_variable_serves_chat_downloads_and_the_hub(certificate, variable, toy, project, monkeypatch):
    with with_tls(ChatServer(), certificate) as chat, with_tls(FileServer(), certificate) as host:
        remote = RemoteFile(host.add("a.bin", b"content"))
        untrusted = r"TLS: certificate verify failed: self.signed certificate.*SSL_CERT_FILE"
        with pytest.raises(UserError, match=untrusted):
            ask(chat.entry(), toy)
        with pytest.raises(UserError, match=untrusted):
            remote.fetch(project / "a.bin")

        monkeypatch.setenv(variable, str(certificate))
        assert len(ask(chat.entry(), toy)) == 12
        assert remote.fetch(project / "a.bin").read_bytes() == b"content"

        # The hub's client keeps its connections, so it gets a process of its own.
        host.add_repository("a/b", "0" * 40, {"c.json": b"[]"})
        for name in VARIABLES:
            project.environment.pop(name, None)
        project.environment |= {**host.environment, variable: str(certificate)}
        code = "from refeval.download.hub import *; HubDataset('a/b', '0' * 40, Path()).fetch('c.json')"
        project.command(sys.executable, "-c", code)
        assert "c.json" in host.fetched_names()


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "40"}, 40),
        ({"RateLimit": '"resolvers";r=0;t=170'}, 171),
        ({"RateLimit": "r=9;t=170"}, 0),
    ],
)
def test_a_download_waits_as_long_as_the_server_asks(host, tmp_path, monkeypatch, headers, seconds):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    host.statuses, host.fault_headers = [429], headers
    assert fetch(host.add("a.bin", b"content"), tmp_path / "a.bin").read_bytes() == b"content"
    assert waits == [seconds]
