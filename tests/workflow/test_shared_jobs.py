"""Entries of one model share their jobs only where that sends each one's requests as it asks."""

import pytest

from refeval.config.entries import Config
from refeval.config.plan import Plan

SERVED = {"backend": "openai", "model": "m", "api_url": "http://127.0.0.1:1/v1"}
LOCAL = {"backend": "transformers", "model": "m"}


@pytest.mark.slow
def test_each_entrys_requests_carry_its_own_key(project, server, toy):
    project.environment |= {"KEY_A": "key-of-a-1234", "KEY_B": "key-of-b-1234"}
    models = [server.entry(name=n, prompt=n + " {expression}", api_key_env=f"KEY_{n.upper()}") for n in "ab"]
    project.configure(models, [toy]).snakemake()
    sent = [(asked.prompt[0], asked.headers["Authorization"]) for asked in server.asked]
    assert sorted(sent) == [("a", "Bearer key-of-a-1234")] * 12 + [("b", "Bearer key-of-b-1234")] * 12


@pytest.mark.parametrize(
    ("entry", "difference", "jobs"),
    [
        (SERVED, {"timeout": 5}, ["a", "b"]),
        (SERVED, {"retries": 1}, ["a", "b"]),
        (LOCAL, {"device": "cuda:1"}, ["a", "b"]),
        (LOCAL, {"batch_size": 1}, ["a", "b"]),
        (SERVED, {"concurrency": 2}, ["a and b"]),
        (LOCAL, {"generation": {"temperature": 1}}, ["a and b"]),
        (LOCAL, {}, ["a and b"]),
    ],
)
def test_entries_that_are_sent_differently_share_no_job_and_no_limits(entry, difference, jobs):
    models = [entry | {"name": "a"}, entry | {"name": "b", "prompt": "Find {expression}", **difference}]
    plan = Plan(Config.from_mapping({"models": models, "benchmarks": [{"name": "demo"}]}))
    assert list(dict.fromkeys(" and ".join(m.name for m in group.sharing) for group in plan.groups)) == jobs
