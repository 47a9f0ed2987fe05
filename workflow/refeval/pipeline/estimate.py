"""What a run would send and cost, found out without sending anything."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.backends.base import RequestBackend
from refeval.config.plan import Plan
from refeval.core import journal_keys
from refeval.core.records import Answer, Request
from refeval.inference.asking import StoredAnswers, greedy_draws
from refeval.inference.journal import Journal, journals_of
from refeval.inference.rounds import Exchange, replay
from refeval.pipeline.in_process import Fetched
from refeval.pipeline.stages import RunInputs, identifying, with_first_round

# For a model that has not answered yet: Qwen's cells of 28 pixels, English text, and an answer that is a box.
_PIXELS_A_TOKEN = 28 * 28
_CHARACTERS_A_TOKEN = 4
_ANSWER_TOKENS = 50
_THINKING_TOKENS = 4000  # for an answer that the default limit has cut off


@dataclass(frozen=True)
class ModelEstimate:
    model: str
    requests: int
    reused: int
    cost: float | None
    is_measured: bool  # the tokens are the mean of its stored answers, and not a guess from sizes
    further_requests: int = 0  # the most that may follow, depending on answers that are still to come
    assumptions: Sequence[str] = ()  # what only a real run can find out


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
            lines += [f"This assumes {assumption}." for assumption in model.assumptions]
        return "\n".join([*lines, "Nothing was sent."])


def _mean_tokens(answers: Iterable[Answer]) -> tuple[float, float] | None:
    """The prompt and completion tokens of a request, with all its retries."""
    counted = [
        (journal_keys.first_try(a.key), a.prompt_tokens, a.completion_tokens)
        for a in answers
        if a.prompt_tokens
    ]
    if not (requests := len({key for key, _, _ in counted})):
        return None
    return sum(each[1] for each in counted) / requests, sum(each[2] or 0 for each in counted) / requests


def _cost(model: RequestBackend, journal: Journal, pending: Sequence[Request]) -> tuple[float | None, bool]:
    if not model.price:
        return None, False
    usual, with_room = _mean_tokens(journal), _mean_tokens(answer for answer in journal if answer.more_room)

    def tokens(request: Request) -> tuple[float, float]:
        guess = math.prod(request.size) / _PIXELS_A_TOKEN + len(request.prompt) / _CHARACTERS_A_TOKEN
        if request.max_tokens:
            return with_room or (usual[0] if usual else guess, _THINKING_TOKENS)
        return usual or (guess, _ANSWER_TOKENS)

    return sum(model.cost(*tokens(request)) or 0 for request in pending), usual is not None


def _estimate(
    model: RequestBackend, inputs: Sequence[RunInputs], planned: set[tuple[Path, str]]
) -> ModelEstimate:
    """`planned` has the journal and key of what other entries would send. This one would reuse those."""
    first, questions = inputs[0], [q for each in inputs for q in with_first_round(each).questions]
    journals = journals_of(model, first.run.split.protocol, first.weights, first.run.project)
    pending: list[Request] = []
    reused = further = 0
    were_greedy = greedy_draws(model, journals)
    for journal in journals:
        stored = StoredAnswers(model, journal, were_greedy=were_greedy)
        exchanges = [Exchange(model, question) for question in questions]
        lacking = {e.request.key: e for e in replay(exchanges, stored.recall, stored.is_stale) if e.request}
        reused += len({each.answer.key for e in exchanges for each in e.answered if each.answer})
        for key, exchange in lacking.items():
            if (journal.folder, key) in planned:
                reused += 1
            else:
                planned.add((journal.folder, key))
                pending += filter(None, [exchange.request])
            if exchange.question.strategy.takes_every_step:  # they are about as large as the first
                pending += [exchange.question.request] * exchange.steps_to_follow
            else:
                further += exchange.steps_to_follow
    cost, is_measured = _cost(model, journals[0], pending)
    assumptions = []
    if any(each.run.wants_family for each in inputs):
        source = model.found.family_source
        known = f"from {source}" if source else "until the server or a probe tells"
        assumptions.append(f"family {model.prompt_family.name}, {known}")
    if reused and model.spot_check and not first.weights:
        most = 1 if model.is_hosted else model.spot_check
        assumptions.append(f"the same weights as before, which a run checks with up to {most} requests")
    return ModelEstimate(model.name, len(pending), reused, cost, is_measured, further, assumptions)


def estimate_plan(plan: Plan) -> Estimate:
    """Data and weights are fetched, since the journal's keys rest on them."""
    fetched = Fetched(plan)
    # Of a model's runs, one that wants a family comes last.
    runs = sorted((run for run in plan.runs if run.sends_requests), key=lambda run: run.wants_family)
    stage = {run.model.name: identifying(run, fetched.weights(run.weights), "") for run in runs}
    plan = plan.with_found({name: each.assumed().found for name, each in stage.items()})
    models = {model.name: model for run in plan.runs if (model := run.requested_model)}
    inputs = [fetched.inputs(run) for run in plan.runs if run.sends_requests]
    planned: set[tuple[Path, str]] = set()
    return Estimate(
        [
            _estimate(model, [each for each in inputs if each.run.model.name == name], planned)
            for name, model in models.items()
        ]
    )
