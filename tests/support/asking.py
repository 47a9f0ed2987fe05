"""Rendering and answering in this process, for tests that need no scores."""

import os

from refeval.config.entries import Config
from refeval.config.plan import Plan
from refeval.config.validation import validated
from refeval.pipeline import stages
from refeval.pipeline.in_process import Fetched


def plan_of(models, benchmarks, **settings):
    return Plan(Config.from_mapping(validated({"models": models, "benchmarks": benchmarks, **settings})))


def ask(model, benchmark, **settings):
    """The model's answers, in the samples' order. Paths, and the journal, start at the working folder."""
    plan = plan_of([model], [benchmark], **settings)
    (inputs,) = map(Fetched(plan).inputs, plan.runs)
    summary = stages.infer(
        plan.groups[0], [inputs], os.urandom(4).hex(), plan.results / "logs", plan.config.allow_failed
    )
    return stages.parse(inputs.answered_by([summary]), [summary]).answers
