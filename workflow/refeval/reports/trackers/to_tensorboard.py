"""TensorBoard's event files, in TENSORBOARD_LOGGING_DIR or in tensorboard/."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from refeval.core.names import slug
from refeval.reports.trackers import Curves


def _logged(folder: Path) -> dict[tuple[str, int], float]:
    if not folder.is_dir():
        return {}
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    scalars = ((tag, event) for tag in events.Tags()["scalars"] for event in events.Scalars(tag))
    return {
        (tag, event.step): event.value for tag, event in sorted(scalars, key=lambda pair: pair[1].wall_time)
    }


def send(all_curves: Sequence[Curves]) -> None:
    for curves in all_curves:
        folder = Path(os.environ.get("TENSORBOARD_LOGGING_DIR") or "tensorboard") / slug(curves.name)
        logged = _logged(folder)
        # An event holds a value in single precision.
        new = [p for p in curves.points if logged.get((p.key, p.step)) != float(np.float32(p.value))]
        if not new:
            continue
        writer = EventFileWriter(str(folder))
        for point in new:
            event = Event(wall_time=time.time(), step=point.step)
            event.summary.value.add(tag=point.key, simple_value=point.value)
            writer.add_event(event)
        writer.close()
