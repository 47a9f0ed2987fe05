"""One job's share of a model's requests."""

import contextlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from refeval.backends.base import RequestBackend
from refeval.backends.job import InferenceJob
from refeval.config.runs import InferenceGroup
from refeval.core.errors import UserError
from refeval.core.records import Answer, Request, Round, Sample
from refeval.core.summaries import Weights
from refeval.inference.asking import Asking, greedy_draws
from refeval.inference.budget import Budget
from refeval.inference.frames import measure
from refeval.inference.journal import Journal, journals_of
from refeval.inference.revisions import with_logprobs
from refeval.inference.rounds import Question, stored_rounds
from refeval.parsing.parser import Parser
from refeval.strategies.base import Strategy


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

    def lacks_answers(self, model: RequestBackend, questions: Sequence[Question]) -> bool:
        draws = (stored_rounds(model, questions, journal) for journal in self.journals(model))
        return any(rounds[-1].answer is None for draw in draws for rounds in draw)

    def share_of(self, questions: Sequence[Question]) -> list[Question]:
        """An image's requests go together: it is encoded once, and a server's prefix cache hits."""
        own = [q for q in questions if int(q.request.image_key[:8], 16) % self.group.shards == self.number]
        return sorted(own, key=lambda question: question.request.image_key)

    def answer(
        self,
        entry: RequestBackend,
        questions: Sequence[Question],
        check_keys: Container[str] = (),
        *,
        takes_all: bool = False,
        is_quiet: bool = False,
    ) -> list[dict[str, Answer]]:
        """For each draw, an answer or a failure by each request's key. Call it within `job.shared`.

        `check_keys` are those of the requests that a later spot check will ask again.
        """
        shards, journals = self.group.shards, self.journals(entry)
        model = entry.for_shard(self.group.sharing, self.number, shards)
        own = questions if takes_all else self.share_of(questions)
        own = [
            q._replace(request=with_logprobs(model, q.request)) if q.request.key in check_keys else q
            for q in own
        ]
        first = self.group.runs[0]
        budget = Budget.of(model, self.group.entries, first.split.protocol, first.project, shards)
        were_greedy = greedy_draws(model, journals)

        draws = []
        for draw, journal in enumerate(journals, 1):
            name = self.group.title(model, self.number)
            if len(journals) > 1:
                name += f", draw {draw} of {len(journals)}"
            asking = Asking(
                name,
                model,
                self.job,
                journal,
                budget=budget,
                allow_failed=self.allow_failed,
                were_greedy=were_greedy,
                is_quiet=is_quiet,
            )
            answers = (each.answer for rounds in asking.answer(own) for each in rounds)
            draws.append({answer.key: answer for answer in answers if answer})
        return draws

    def measure_frame(self, entry: RequestBackend, rounds: Sequence[Round]) -> None:
        """Store the token counts that a run's first `rounds` leave wanting. It can be scored without them."""
        first, journal = self.group.runs[0], self.journals(entry)[0]
        model = replace(
            entry.for_shard(self.group.sharing, self.number, self.group.shards), redo=()
        ).impatient
        budget = Budget.of(model, self.group.entries, first.split.protocol, first.project, self.group.shards)
        asking = Asking(model.name, model, self.job, journal, budget=budget, is_quiet=True)
        strategy = Strategy(Parser(family=model.coordinate_family))

        def ask(request: Request) -> Answer | None:
            sample = Sample(id=request.id, image="", size=request.size)
            return asking.answer([Question(sample, request, strategy)])[0][-1].answer

        with contextlib.suppress(UserError):
            measure(model, rounds, journal, first.split.cache, ask)
