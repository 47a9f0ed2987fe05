"""Weights & Biases, as its own variables say: WANDB_PROJECT, WANDB_ENTITY, WANDB_MODE and the rest."""

import itertools
import os
import secrets
from collections.abc import Sequence

import wandb
from msgspec import Struct, field

from refeval.config.entries import TRACKERS
from refeval.core.digests import digest_of
from refeval.core.locations import KEPT_RUNS
from refeval.files.json_files import read_record, write_record
from refeval.reports.trackers import Curves

_STEP = "checkpoint_step"  # W&B's own step may only grow, and checkpoints end in any order


class _Sent(Struct):
    """What a run was sent. W&B cannot be asked while it is offline. Stored, so fields may only be added."""

    format: int = 1
    run_id: str = field(default_factory=lambda: secrets.token_hex(8))
    values: dict[str, float] = {}  # by step and key


def send(all_curves: Sequence[Curves]) -> None:
    destination = [os.environ.get(name) for name in TRACKERS["wandb"]]
    for curves in all_curves:
        path = KEPT_RUNS / "trackers" / "wandb" / f"{digest_of([destination, curves.name], 16)}.json"
        sent = read_record(path, _Sent) if path.exists() else _Sent()
        new = [
            point for point in curves.points if sent.values.get(f"{point.step} {point.key}") != point.value
        ]
        if not new:
            continue
        write_record(path, sent)  # a second try goes to the same run
        with wandb.init(
            project=os.environ.get("WANDB_PROJECT") or "refeval",
            id=sent.run_id,
            name=curves.name,
            job_type="eval",
            resume="allow",
            # This process only reports, so its machine and its console say nothing of the model.
            settings=wandb.Settings(
                console="off", disable_git=True, x_disable_stats=True, x_disable_meta=True
            ),
        ) as run:
            run.define_metric("*", step_metric=_STEP)
            for step, points in itertools.groupby(new, lambda point: point.step):
                run.log({_STEP: step, **{point.key: point.value for point in points}})
            run.summary.update({"/".join((*point.place, "signature")): point.signature for point in new})
        sent.values |= {f"{point.step} {point.key}": point.value for point in new}
        write_record(path, sent)
