"""Keeping the cost of a model's answers within `max_cost`."""

import time
from collections.abc import Sequence
from pathlib import Path

from refeval.backends.base import RequestBackend
from refeval.core import journal_keys
from refeval.core.digests import digest_of
from refeval.core.errors import StopError
from refeval.core.locations import ANSWERS
from refeval.core.protocols import MOST_TOKENS
from refeval.core.records import Answer
from refeval.inference.journal import Journal, answers_after

_SECONDS_BETWEEN_COUNTS = 0.2


def _variants(model: RequestBackend, entries: Sequence[RequestBackend]) -> list[RequestBackend]:
    """The entries that share the model's `max_cost`, itself first. A served name may hold a colon too."""

    def entry_of(each: RequestBackend) -> tuple[str, float | None] | None:
        entry = each.name.rpartition(":")[0]
        return (entry, each.max_cost) if entry and each.name != each.model else None

    own = entry_of(model)
    return [model, *(each for each in entries if own and entry_of(each) == own)]


class Budget:
    """Lets a request go only if the money left covers all requests in flight at their longest answers.

    It counts what the journal holds. So jobs see each other's spending, and a job that a cluster starts
    again does not spend the sum a second time.
    """

    def __init__(self, variants: Sequence[RequestBackend], protocol: str, project: Path, shards: int) -> None:
        self._model, self._root, self._shards = variants[0], project / ANSWERS, shards
        self._payers = {
            digest_of(journal_keys.paid_settings(each.answer_settings(protocol))): each
            for each in reversed(variants)
        }
        self._journals: dict[Path, tuple[Journal, RequestBackend]] = {}
        self._bytes_read: dict[Path, int] = {}
        self._stored = self._uncounted = self._dearest = 0.0
        self._counted_at = -float("inf")
        self._jobs = shards
        self._seen = self._longest = self._largest_prompt = 0
        self._in_flight: dict[str, float] = {}  # the most that each may cost

    @classmethod
    def of(
        cls,
        model: RequestBackend,
        entries: Sequence[RequestBackend],
        protocol: str,
        project: Path = Path(),
        shards: int = 1,
    ) -> "Budget | None":
        """`entries` are the config's, among which the model's fellow variants are found."""
        return None if model.max_cost is None else cls(_variants(model, entries), protocol, project, shards)

    def include(self, journal: Journal) -> None:
        """Count this journal too, whatever its settings."""
        self._journals.setdefault(journal.folder, (journal, self._model))

    def _cost(self, payer: RequestBackend, answer: Answer) -> float:
        prompt, completion = answer.prompt_tokens or 0, answer.completion_tokens or 0
        cost = payer.cost(prompt, completion) or 0.0
        if payer is self._model:
            self._dearest = max(self._dearest, cost)
            self._longest = max(self._longest, completion)
            self._largest_prompt = max(self._largest_prompt, prompt)
        return cost

    def _count_stored(self) -> None:
        for backend in {payer.backend for payer in self._payers.values()}:
            for journal in Journal(self._root, {"backend": backend}).of_same_backend():
                if payer := self._payers.get(digest_of(journal_keys.paid_settings(journal.settings))):
                    self._journals.setdefault(journal.folder, (journal, payer))
        for journal, payer in self._journals.values():
            for path in journal.files:
                for answer, end in answers_after(path, self._bytes_read.get(path, 0)):
                    self._bytes_read[path] = end
                    self._stored += self._cost(payer, answer)
        self._jobs = max(self._shards, sum(journal.claims for journal, _ in self._journals.values()))
        self._uncounted, self._counted_at = 0.0, time.monotonic()

    @property
    def _spent(self) -> float:
        return self._stored + self._uncounted

    def reserve(self, key: str, max_tokens: float) -> bool:
        """Whether this request may be sent now. If so, `settle` must follow."""
        if not self._in_flight or time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._count_stored()
        left = (self._model.max_cost or 0) - self._spent
        # Some services think beyond the limit, and charge for it.
        longest = max_tokens if self._longest <= max_tokens < MOST_TOKENS else max(MOST_TOKENS, self._longest)
        most = self._model.cost(self._largest_prompt, longest) or 0.0
        if self._in_flight:
            # At most half of this job's share is at stake. Few go at first, while prompts' sizes are unknown.
            is_covered = 2 * self._jobs * (sum(self._in_flight.values()) + most) <= left
            is_allowed = is_covered and len(self._in_flight) < 4 * self._seen
        else:
            is_allowed = left > 0 and left + 1e-12 >= self._dearest
        if is_allowed:
            self._in_flight[key] = most
        return is_allowed

    def settle(self, answer: Answer) -> None:
        """Call it for each answer once that is stored, and for each failure."""
        self._in_flight.pop(answer.key, None)
        if answer.error:
            return
        if answer.prompt_tokens is None and answer.completion_tokens is None:
            raise StopError(
                f"{self._model.name}: the answers have no token counts, so `max_cost` cannot be kept. "
                "Remove it."
            )
        self._uncounted += self._cost(self._model, answer)
        self._seen += 1

    def spent_error(self, requests_left: int) -> StopError:
        whose = "Its answers" if len(self._payers) == 1 else "The answers of its variants"
        return StopError(
            f"{self._model.name}: stopped at `max_cost: {self._model.max_cost:g}`. {whose} have cost "
            f"{self._spent:.4g} and are kept; at least {requests_left:,} requests are left. "
            "Raise `max_cost` to go on."
        )
