"""One job's share of a model's requests."""

import contextlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from refeval.backends.base import RequestBackend
from refeval.backends.job import InferenceJob
from refeval.config.runs import InferenceGroup
from refeval.core.errors import UserError
from refeval.core.records import Answer, Request, Round
from refeval.core.summaries import Weights
from refeval.inference.asking import Asking, greedy_draws
from refeval.inference.budget import Budget
from refeval.inference.frames import measure
from refeval.inference.journal import Journal, journals_of
from refeval.inference.revisions import with_logprobs
from refeval.inference.rounds import Question, bare_question, stored_rounds


@dataclass(frozen=True)
class Shard:
    """The images are shared out, and a shard has all requests about its own."""

    group: InferenceGroup
    number: int = 0
    weights: Weights | None = None
    allow_failed: int = 0
    job: InferenceJob = field(default_factory=lambda: InferenceJob({}))

    def journals(self, model: RequestBackend) -> list[Journal]:
        first = self.group.runs[0]
        return journals_of(model, first.split.protocol, self.weights, first.project)

    def with_limits(self, entry: RequestBackend) -> RequestBackend:
        """The entry with this shard's share of its server's limits."""
        return entry.for_shard(self.group.sharing, self.number, self.group.shards)

    def _budget(self, model: RequestBackend) -> Budget | None:
        first = self.group.runs[0]
        return Budget.of(model, self.group.entries, first.split.protocol, first.project, self.group.shards)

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
        model, journals = self.with_limits(entry), self.journals(entry)
        own = questions if takes_all else self.share_of(questions)
        own = [
            q._replace(request=with_logprobs(model, q.request)) if q.request.key in check_keys else q
            for q in own
        ]
        budget, were_greedy = self._budget(model), greedy_draws(model, journals)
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
        """Store more token counts if those of a run's first `rounds` leave doubt. A failure is ignored."""
        model, journal = replace(self.with_limits(entry), redo=()).impatient, self.journals(entry)[0]
        asking = Asking.quiet(model, self.job, journal, self._budget(model))

        def ask(request: Request) -> Answer:
            return asking.last_answers([bare_question(model, request)])[0]

        with contextlib.suppress(UserError):
            measure(model, rounds, journal, self.group.runs[0].split.cache, ask)
