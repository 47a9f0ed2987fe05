"""A program that stands in for a model server: `fake_engine.py --port N [--trait ...]`.

It notes its arguments and its processes' ids in engines.jsonl, in the working folder.
"""

import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ARGUMENTS = sys.argv[1:]
REPLY = Path("reply.txt")  # in place of weights that no argument names


class Handler(BaseHTTPRequestHandler):
    looks = answers = 0

    def reply(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        Handler.looks += 1
        self.reply(503 if Handler.looks < 3 or "--never-ready" in ARGUMENTS else 200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        Handler.answers += 1
        if Handler.looks < 3 or ("--crash" in ARGUMENTS and Handler.answers > 3):
            print("RuntimeError: CUDA error: device-side assert", flush=True)
            os._exit(3)
        if "--hang" in ARGUMENTS:
            open("asked", "w").close()  # noqa: PTH123
            time.sleep(600)
        text = REPLY.read_text() if REPLY.exists() else "[0, 0, 1, 1]"
        self.reply(200, {"model": body["model"], "choices": [{"message": {"content": text}}]})


def main():
    print("WARNING: the ulimit is low, which can cause `OSError: Too many open files`", flush=True)
    if "--long-context" in ARGUMENTS:
        sys.exit(
            f"ValueError: too little KV cache.{' Why.' * 70} The estimated maximum model length is 41984."
        )
    if "--too-large" in ARGUMENTS:
        print("loading\n\x1b[31mtorch.OutOfMemoryError: CUDA out of memory\x1b[0m\nshutting down")
        sys.exit("RuntimeError: the engine failed. See above.")
    pids = [os.getpid()]
    if "--stubborn" in ARGUMENTS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its workers inherit this
        pids += [subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (False, True)]
    with open("engines.jsonl", "a") as notes:  # noqa: PTH123
        print(json.dumps({"arguments": ARGUMENTS, "pids": pids}), file=notes)
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(ARGUMENTS[ARGUMENTS.index("--port") + 1])), Handler).serve_forever()


if __name__ == "__main__":
    main()
