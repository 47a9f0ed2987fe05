"""What a run would send and cost, found out without sending anything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from refeval.backends.base import RequestBackend
from refeval.config.plan import Plan
from refeval.core.records import Answer, Request
from refeval.inference.journal import Journal, journals_of
from refeval.inference.rounds import Question, in_rounds
from refeval.inference.runner import recall
from refeval.pipeline.in_process import inputs_of
from refeval.pipeline.stages import RunInputs

# For a model that has not answered yet: Qwen's cells of 28 pixels, English text, and an answer that is a box.
_PIXELS_A_TOKEN = 28 * 28
_CHARACTERS_A_TOKEN = 4
_ANSWER_TOKENS = 50


@dataclass(frozen=True)
class ModelEstimate:
    model: str
    requests: int
    reused: int
    cost: float | None
    is_measured: bool  # the tokens are the mean of its stored answers, and not a guess from sizes
    further_requests: int = 0  # the most that may follow, depending on answers that are still to come


@dataclass(frozen=True)
class Estimate:
    """What a run would do.

    Attributes:
        models: For each model that is sent requests, its `requests`, `reused` and `cost`.
    """

    models: Sequence[ModelEstimate]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: `requests`, `reused`, and `cost` if every model has a price.

        Where a sample may be asked again, `further_requests` is the most that can come on top.
        """
        costs = [model.cost for model in self.models if model.requests or model.cost is not None]
        totals = {
            "requests": sum(model.requests for model in self.models),
            "reused": sum(model.reused for model in self.models),
            "cost": None if None in costs or not costs else sum(cost or 0 for cost in costs),
        }
        if further := sum(model.further_requests for model in self.models):
            totals["further_requests"] = further
        return totals

    def __str__(self) -> str:
        lines = []
        for model in self.models:
            basis = "its stored answers' tokens" if model.is_measured else "image sizes, and short answers"
            cost = f" They cost about {model.cost:.4g}, going by {basis}." if model.cost else ""
            lines.append(
                f"{model.model}: {model.requests:,} requests to make, "
                f"{model.reused:,} stored answers reused.{cost}"
            )
            if model.further_requests:
                lines.append(f"Up to {model.further_requests:,} more may follow, depending on the answers.")
        return "\n".join([*lines, "Nothing was sent."])


def _cost(model: RequestBackend, journal: Journal, pending: Sequence[Request]) -> tuple[float | None, bool]:
    counted = (
        [(a.prompt_tokens, a.completion_tokens or 0) for a in journal if a.prompt_tokens]
        if model.price
        else []
    )
    if counted:
        prompt, completion = (fmean(side) for side in zip(*counted, strict=True))
        return model.cost(prompt * len(pending), completion * len(pending)), True
    prompt = sum(math.prod(r.size) / _PIXELS_A_TOKEN + len(r.prompt) / _CHARACTERS_A_TOKEN for r in pending)
    return model.cost(prompt, _ANSWER_TOKENS * len(pending)), False


def _unanswered(
    model: RequestBackend, journal: Journal, questions: Sequence[Question]
) -> tuple[dict[str, tuple[Request, int]], int]:
    """By key, each request that the journal lacks, with how many may follow it. Then how many it has."""
    stored: dict[str, Answer] = {}

    def ask(requests: Sequence[Request]) -> dict[str, Answer]:
        stored.update(recall(journal, {request.key for request in requests}, model.redo).answers)
        return stored

    lacking = {}
    for question, rounds in zip(questions, in_rounds(model, questions, ask), strict=True):
        last = rounds[-1]
        if last.request and last.answer is None:
            lacking[last.request.key] = (last.request, question.strategy.most_rounds - len(rounds))
    return lacking, len(stored)


def _estimate(
    model: RequestBackend, inputs: Sequence[RunInputs], planned: set[tuple[Path, str]]
) -> ModelEstimate:
    """`planned` has the journal and key of what other entries would send. This one would reuse those."""
    first, questions = inputs[0], [question for each in inputs for question in each.questions]
    journals = journals_of(model, first.run.split.protocol, first.weights, first.run.project)
    pending, reused, further = [], 0, 0
    for journal in journals:
        lacking, stored = _unanswered(model, journal, questions)
        reused += stored
        for key, (request, may_follow) in lacking.items():
            if (journal.folder, key) in planned:
                reused += 1
            else:
                planned.add((journal.folder, key))
                pending.append(request)
                further += may_follow
    return ModelEstimate(model.name, len(pending), reused, *_cost(model, journals[0], pending), further)


def estimate_plan(plan: Plan) -> Estimate:
    """Data and weights are fetched, since the journal's keys rest on them."""
    models = {model.name: model for run in plan.runs if (model := run.requested_model)}
    inputs = list(inputs_of(plan, [run for run in plan.runs if run.sends_requests]))
    planned: set[tuple[Path, str]] = set()
    return Estimate(
        [
            _estimate(model, [each for each in inputs if each.run.model.name == name], planned)
            for name, model in models.items()
        ]
    )
