"""What is passed on, or can be seen by a machine's other users, tells of nothing private."""

import subprocess
import urllib.error
import urllib.request
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import refeval
from refeval.api import viewing
from refeval.core.anonymity import shared_served_names, short_label
from support.chat_server import Raw, completion, error
from support.project import REFEVAL
from support.toy import exact_reply

PRIVATE = ("jane", "acmecorp", "gpu-node-7", "10.1.2.3", "127.0.0.1", "secret")


def test_reports_tables_and_bundles_hold_nothing_private(server, toy):
    def reply(asked):
        if "red" in asked.prompt and asked.image_bytes == Path("toy/image-0.png").read_bytes():
            return error(400, "upstream gpu-node-7 (10.1.2.3) refused /home/jane/x")
        served = asked.body["model"] + "-acmecorp-secret"
        return Raw(200, completion(exact_reply(asked)).body | {"model": served})

    server.reply = reply
    keys = {"source": toy["source"], "family": "generic-unit", "allow_failed": 1, "retries": 0}
    options = {"extra_body": {"user": "jane@acmecorp.example"}, "generation": {"stop": ["secret"]}}
    for model in ("ft:gpt-4o:acmecorp:shelf:x1", "/home/jane/runs/final"):
        refeval.evaluate(model, server.url, "custom", **keys, **options)

    shared = {name: Path("results", name).read_text("utf-8") for name in ("report.html", "exports/table.tex")}
    shared |= {form: refeval.table(format=form) for form in ("text", "md", "tex", "csv")}
    shared["report"] = refeval.report().read_text("utf-8")
    with zipfile.ZipFile(refeval.bundle("runs.zip")) as archive:
        shared["bundle"] = "".join(name + archive.read(name).decode() for name in archive.namelist())
    assert [(name, word) for name, text in shared.items() for word in PRIVATE if word in text] == []
    assert all("final" in text for text in shared.values())
    assert "1 of 12 requests failed" in shared["report"]
    assert refeval.verify("runs.zip").reproduced.all()


def test_a_public_version_and_a_label_with_a_slash_stay(tmp_path):
    names = ["gpt-4o-2024-08-06", "claude-sonnet-4-5-20250929", "mine-0613", "mine", "gpt-4o-acme-internal"]
    shared = shared_served_names(names, {"mine"}, tmp_path)
    assert [name for name in names if shared[name] != name] == ["gpt-4o-acme-internal"]
    assert short_label("ours w/ CoT w/o RL", tmp_path) == "ours w/ CoT w/o RL"


def status(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.status
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code


def test_the_viewer_serves_nothing_without_its_token(showcase, monkeypatch):
    opened = []
    monkeypatch.setattr(viewing, "open_browser", opened.append)
    with refeval.view(project=showcase, port=0) as viewer, refeval.view(project=showcase, port=0) as other:
        origin = f"http://{urlsplit(viewer.url).netloc}"
        for page in ("", "export?format=custom", "api/samples", "static/viewer.js"):
            starts = (viewer.url, f"{origin}/", origin + urlsplit(other.url).path)
            assert [status(start + page) for start in starts] == [200, 403, 403]
        assert status(viewer.url.rstrip("/")) == 200
        assert [status(opened[0]), status(opened[0])] == [200, 403]


@pytest.mark.parametrize("flag", [["--api-key", "sk-secret"], ["--api-key=sk-secret"]])
def test_a_key_does_not_stay_on_the_command_line(project, server, toy, flag):
    seen = []

    def reply(asked):
        seen.append((" ".join(psutil.Process(process.pid).cmdline()), asked.headers["Authorization"]))
        return exact_reply(asked)

    server.reply = reply
    data = ["--datasets", "custom", "--source", toy["source"], "--limit", "1", "--family", "generic-unit"]
    command = [*REFEVAL, "eval", "--model", "m", *flag, "--api-url", server.url, *data]
    with subprocess.Popen(command, cwd=project.folder, env=project.environment) as process:
        assert process.wait(120) == 0
    assert {("sk-secret" in line, header) for line, header in seen} == {(False, "Bearer sk-secret")}
