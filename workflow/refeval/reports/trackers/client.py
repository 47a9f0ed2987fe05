"""The process that speaks to one tracker, in the project's folder. It reads the curves on standard input."""

import importlib
import os
import sys
from importlib.util import find_spec

import msgspec

from refeval.reports.trackers import Curves


def main(tracker: str) -> None:
    curves = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Curves])
    if find_spec(tracker) is None:
        sys.exit(f"its client is not installed. Install refeval's `{tracker}` extra")
    try:
        importlib.import_module(f"refeval.reports.trackers.to_{tracker}").send(curves)
    except Exception as error:  # each client has its own
        print(f"\n{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
        os._exit(1)  # a client's exit handlers would try again, and print over the cause


if __name__ == "__main__":
    main(sys.argv[1])
