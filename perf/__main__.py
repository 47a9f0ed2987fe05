import argparse
import os
import platform
import subprocess
from pathlib import Path

from perf import detection, in_memory, limited, local_models, masks, queries, served, sweeps, viewer, zoom
from perf.measuring import Setting, using_revision

ROWS = {
    "boxes": served.boxes,
    "tenfold": served.tenfold,
    "small": served.small,
    "latency": served.latency,
    "limited": limited.limited,
    "screenshots": limited.screenshots,
    "zoom": zoom.zoom,
    "captions": served.captions,
    "growth": served.growth,
    "start-up": served.start_up,
    "sweep": sweeps.sweep,
    "checkpoints": sweeps.checkpoints,
    "long-answers": sweeps.long_answers,
    "transparent": sweeps.transparent,
    "reward": in_memory.reward,
    "first-parse": in_memory.first_parse,
    "gseval": masks.gseval,
    "clevr": masks.clevr,
    "detection": detection.detection,
    "detector": local_models.detector,
    "segmenter": local_models.segmenter,
    "batching": local_models.batching,
    "viewer": viewer.viewer,
    "queries": queries.queries,
}
# These call the library that this process has imported, so they cannot measure another revision.
IN_PROCESS = ("reward", "detector", "segmenter", "batching")
HERE = Path(__file__).resolve().parent

parser = argparse.ArgumentParser(prog="python -m perf", description="Measure refeval, beside EvalScope.")
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all")
parser.add_argument(
    "--reference",
    type=Path,
    default=HERE.parent.parent / "shared",
    help="the folder whose data/ holds the public test data",
)
parser.add_argument("--work", type=Path, default=HERE / "work", help="scratch space; about 8 GB")
parser.add_argument("--repeats", type=int, default=3, help="runs of the first row, whose median counts")
parser.add_argument("--against", metavar="REV", help="measure each row on this git revision too")
options = parser.parse_args()
if unknown := set(options.rows).difference(ROWS):
    parser.error(f"no row {min(unknown)}")
if not (options.reference / "data").is_dir():
    parser.error(f"{options.reference} has no data/; name the public test data with --reference")
if options.against and subprocess.call(["git", "-C", HERE, "cat-file", "-e", options.against]):
    parser.error(f"no git revision {options.against}")

setting = Setting(options.reference.resolve(), options.work.resolve(), options.repeats)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in options.rows or ROWS:
    print(f"\n{name}", flush=True)
    for line in ROWS[name](setting):
        print(f"  {line}", flush=True)
    if options.against and name in IN_PROCESS:
        print(f"  {options.against}: not measured, since this row runs in process")
    elif options.against:
        with using_revision(options.against, setting.fresh("revision")):
            for line in ROWS[name](setting):
                print(f"  {options.against}: {line}", flush=True)
