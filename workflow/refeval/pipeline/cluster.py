"""What a job asks of a cluster, and what must hold before any is submitted."""

import contextlib
import ipaddress
import json
import math
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from refeval.config.plan import Plan
from refeval.config.runs import InferenceGroup
from refeval.core.errors import UserError
from refeval.files.watch import checkpoint_files

_MINUTES_TO_START = 30  # loading weights, starting a server, waiting out an outage
_BASE_MB = 6000
_MB_A_WEIGHTS_MB = 2.2  # 16-bit weights run in 32 bits on a CPU


def count_lines(paths: Iterable[str]) -> int | None:
    """None in a dry run, where the files are not there yet."""
    try:
        return sum(Path(path).read_bytes().count(b"\n") for path in paths)
    except FileNotFoundError:
        return None


def minutes_for(items: int | None, seconds_each: float, most: int, attempt: int) -> int:
    """A job that runs out of time goes on from the journal, with more."""
    if items is None:
        return most
    return min(most, attempt * math.ceil(_MINUTES_TO_START + items * seconds_each / 60))


def inference_minutes(group: InferenceGroup, requests: Iterable[str], attempt: int) -> int:
    resources, count = group.model.resources, count_lines(requests)
    seconds = resources.seconds_a_request * max(model.repeats for model in group.models) / group.shards
    return minutes_for(count, seconds, resources.minutes, attempt)


def memory_for(weights_record: str | None, default_mb: int) -> int:
    with contextlib.suppress(OSError, ValueError):
        if weights_record:
            folder = Path(json.loads(Path(weights_record).read_bytes())["folder"])
            megabytes = sum(file.stat().st_size for file in checkpoint_files(folder)) / 1e6
            return math.ceil(_BASE_MB + _MB_A_WEIGHTS_MB * megabytes)
    return default_mb


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def _has_other_nodes() -> bool:
    """True also for a scheduler that cannot be asked."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(
            ["sinfo", "--noheader", "--Node", "--format", "%n"],
            capture_output=True,
            text=True,
            timeout=60,
            check=True,
        )
        return {name.partition(".")[0] for name in listed.stdout.split()} != {
            socket.gethostname().partition(".")[0]
        }
    return True


def check_servers_are_reachable(plan: Plan) -> None:
    local = [group.model for group in plan.groups if _is_loopback(group.model.address or "")]
    if local and _has_other_nodes():
        raise UserError(
            f"{local[0].name}: on a compute node, {urlsplit(local[0].address or '').hostname} is that node "
            "and not this one. Put the server's host name in `api_url`, or use `serve` to start it "
            "in the job."
        )
