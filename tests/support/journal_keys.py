"""What a config writes into the journal, with every model replaced by one that answers at once."""

import json

from refeval.benchmarks.prepare import prepare_split
from refeval.config.entries import Config
from refeval.config.plan import Plan
from refeval.config.validation import validated
from refeval.core import masks
from refeval.core.locations import ANSWERS
from refeval.core.records import Answer, Prediction
from refeval.core.summaries import Weights
from refeval.inference import segmenting
from refeval.inference.shards import Shard
from refeval.pipeline import stages

WEIGHTS = Weights("weights", "0123456789abcdef")
SHAPES = ({"boxes": ((10.0, 10.5, 50.0, 40.0), (60.0, 10.0, 80.0, 40.0))}, {"points": ((20.0, 30.5),)})


def _answer(self, job, requests, on_answer):
    for request in requests:
        on_answer(Answer(key=request.key, text="[]"))


def _segment(prompts, folder, device):
    for key, (sample, _) in prompts.items():
        yield Answer(key=key, mask=masks.empty(sample.size))


def journalled(config, monkeypatch):
    """The sorted keys in each folder of the journal."""
    monkeypatch.setattr(segmenting, "_segment", _segment)
    plan = Plan(Config.from_mapping(validated(config)))
    group = plan.groups[0]
    monkeypatch.setattr(type(group.model), "answer", _answer)
    for run in plan.runs:
        prepared = prepare_split(run.split)
        samples, multi_target = prepared.samples, prepared.summary.multi_target
        inputs = stages.RunInputs(run, prepared, stages.render(run.model, run.split, prepared))
        weights = WEIGHTS if run.weights else None
        Shard(group, weights=weights).answer(run.model, inputs.questions)
        for shapes in SHAPES if run.segmenter_weights else ():
            predictions = [Prediction(status="ok", **shapes) for _ in samples]
            segmenting.add_masks(
                run.model,
                samples,
                predictions,
                multi_target=multi_target,
                weights=WEIGHTS,
                journal_root=ANSWERS,
            )
    return {
        folder.name: sorted(
            json.loads(line)["key"]
            for file in folder.glob("*.jsonl")
            for line in file.read_text("utf-8").splitlines()[1:]
        )
        for folder in ANSWERS.iterdir()
    }
