"""The scorers that any benchmark can use, and the statistics that they share."""

import subprocess

from refeval.core.lazy import Lazy
from refeval.core.registry import Registry
from refeval.core.tasks import CAPTION_TASKS
from refeval.metrics.scorer import Scorer

_SHIPPED = (
    Scorer("boxes", ("bbox_rec",), Lazy("refeval.metrics.boxes:measure_boxes")),
    Scorer("precise-boxes", ("bbox_rec",), Lazy("refeval.metrics.boxes:measure_precise_boxes")),
    Scorer("box-sets", ("bbox_rec",), Lazy("refeval.metrics.boxes:measure_box_sets")),
    Scorer("points", ("point",), Lazy("refeval.metrics.boxes:measure_points")),
    Scorer("point-shares", ("point",), Lazy("refeval.metrics.boxes:measure_point_shares")),
    Scorer("masks", ("mask",), Lazy("refeval.metrics.masks:measure_masks")),
    Scorer("detections", ("detect",), Lazy("refeval.metrics.detection:measure_detections")),
    Scorer("counts", ("count",), Lazy("refeval.metrics.detection:measure_counts")),
    Scorer("captions", CAPTION_TASKS, Lazy("refeval.metrics.captions:measure_captions")),
)
SCORERS: Registry[Scorer] = Registry(
    "scorers", lambda: _SHIPPED, lambda part: part.name if isinstance(part, Scorer) else None
)

JAVA_ADVICE = (
    "Caption metrics (tasks bbox and seg) need Java, and there is none on the PATH. Install it "
    "(`apt install default-jre-headless`, `brew install openjdk` or `conda install openjdk`), or "
    "use `refeval run --sdm conda`."
)


def has_java() -> bool:
    """Run it, since macOS has a `java` that only says where to get one."""
    try:
        return (
            subprocess.run(["java", "-version"], capture_output=True, timeout=60, check=False).returncode == 0
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
