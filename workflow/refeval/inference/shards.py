"""One job's share of a model's requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from refeval.backends.base import RequestBackend
from refeval.backends.job import InferenceJob, OnAnswer
from refeval.config.runs import InferenceGroup
from refeval.core.records import Answer, Request
from refeval.core.summaries import Weights
from refeval.core.tasks import CAPTION_TASKS
from refeval.inference.journal import Journal, journals_of
from refeval.inference.requests import ReadyBatches, converting
from refeval.inference.rounds import Question, in_rounds
from refeval.inference.runner import Budget, EarlyStop, Runner


@dataclass(frozen=True)
class Shard:
    """It has all requests about some of the images."""

    group: InferenceGroup
    number: int = 0
    weights: Weights | None = None
    allow_failed: int = 0
    job: InferenceJob = field(default_factory=lambda: InferenceJob({}))

    def journals(self, model: RequestBackend) -> list[Journal]:
        first = self.group.runs[0]
        return journals_of(model, first.split.protocol, self.weights, first.project)

    def answer(self, entry: RequestBackend, questions: Sequence[Question]) -> list[dict[str, Answer]]:
        """For each draw, an answer or a failure by each request's key. Call it within `job.shared`."""
        shards, journals = self.group.shards, self.journals(entry)
        model = entry.for_shard(self.group.sharing, self.number, shards)
        own = [q for q in questions if int(q.request.image_key[:8], 16) % shards == self.number]
        # An image's requests go together: it is encoded once, and a server's prefix cache hits.
        own.sort(key=lambda question: question.request.image_key)
        budget = None if model.max_cost is None else Budget(model, journals, shards)

        draws = []
        with converting(question.request for question in own) as ready_batches:
            for draw, journal in enumerate(journals, 1):
                name = self.group.title(model, self.number)
                if len(journals) > 1:
                    name += f", draw {draw} of {len(journals)}"
                draws.append(self._answer_draw(name, model, own, journal, budget, ready_batches))
        return draws

    def _answer_draw(
        self,
        name: str,
        model: RequestBackend,
        questions: Sequence[Question],
        journal: Journal,
        budget: Budget | None,
        ready_batches: ReadyBatches,
    ) -> dict[str, Answer]:
        job = replace(
            self.job,
            settings=journal.settings,
            weights_folder=self.weights.folder if self.weights else "",
            adapter_folder=self.weights.adapter_folder if self.weights else "",
        )
        grounding = {q.request.key for q in questions if q.request.task not in CAPTION_TASKS}
        answers: dict[str, Answer] = {}
        rounds = 0

        def ask(requests: Sequence[Request]) -> Mapping[str, Answer]:
            nonlocal rounds
            rounds += 1
            by_key = {request.key: request for request in requests}

            def send(keys: Sequence[str], on_answer: OnAnswer) -> None:
                for batch in ready_batches([by_key[key] for key in keys]):
                    model.answer(job, batch, on_answer)

            title = name if rounds == 1 else f"{name}, round {rounds}"
            early_stop = EarlyStop(model, grounding) if model.stops_when_cut_off else None
            runner = Runner(title, journal, send, self.allow_failed, model.redo, budget, early_stop)
            answers.update(runner.answer(by_key.keys()))
            return answers

        in_rounds(model, questions, ask)
        return answers
