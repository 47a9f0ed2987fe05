"""Taking a model through its rounds. A sample's next request goes out when its answer arrives."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace as with_fields
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from refeval.backends.base import RequestBackend
from refeval.backends.faults import FULL_CONTEXT, THINKING_OFF, more_tokens
from refeval.backends.job import InferenceJob
from refeval.core import journal_keys
from refeval.core.errors import UserError
from refeval.core.protocols import MOST_TOKENS
from refeval.core.records import Answer, Request, Round
from refeval.inference.budget import Budget
from refeval.inference.journal import Journal
from refeval.inference.requests import Converter
from refeval.inference.rounds import Exchange, Question, replay, retried
from refeval.inference.storing import describe_reuse, storing, taking_turn
from refeval.parsing.tokens import MASK_TOKENS_REMEDY, has_mask_tokens

log = logging.getLogger(__name__)

# Once this many answers are in and this share of them is alike, the rest are expected to be so too.
_ANSWERS_TO_JUDGE = 20
_NEARLY_ALL = 0.9
_FIRST_BATCH = 32


def greedy_draws(model: RequestBackend, journals: Sequence[Journal]) -> bool:
    """Whether the stored draws are alike because the checkpoint's own `top_k: 1` was not yet overridden."""
    if len(journals) < 2 or not model.sampling_options(journals[0].settings):
        return False
    first, second = (
        {answer.key: hash((answer.text, answer.reasoning)) for answer in journal if not answer.sampled}
        for journal in journals[:2]
    )
    alike = [first[key] == second[key] for key in first.keys() & second.keys()]
    return bool(alike) and sum(alike) >= _NEARLY_ALL * len(alike)


class StoredAnswers:
    """What one journal can give, and which of that is to be asked again."""

    def __init__(self, model: RequestBackend, journal: Journal, *, were_greedy: bool = False) -> None:
        self._model, self._journal, self._were_greedy = model, journal, were_greedy
        self.inherited: dict[str, Answer] = {}  # stored under a lower token limit only
        self.stale: dict[str, int] = {}  # by key, the `redo` of the answer that is to be replaced

    def recall(self, keys: Collection[str]) -> dict[str, Answer]:
        stored = self._journal.recall(keys)
        missing = {key for key in keys if key not in stored and journal_keys.first_try(key) == key}
        inherited = self._journal.finished_within_lower_limit(missing) if missing else {}
        self.inherited |= inherited
        return stored | inherited

    def is_stale(self, answer: Answer) -> bool:
        redo, context = self._model.redo, self._model.found.context or 0
        is_unwanted = (
            ("cut-off" in redo and answer.is_cut_off)
            or ("empty" in redo and answer.is_empty)
            or 0 < answer.full_context < context
            or (self._were_greedy and not answer.sampled)
        )
        return is_unwanted and answer.redo <= self.stale.setdefault(answer.key, answer.redo)


class _Tally:
    """Counts of useless answers so far, by which a run stops early or starts with a higher token limit."""

    def __init__(self) -> None:
        self._first_tries = self._needed_room = self._longest = 0
        self._ended = self._cut_off = self._context_full = self._empty = self._in_mask_tokens = 0

    def note(self, exchange: Exchange, rounds: Sequence[Round]) -> None:
        """`rounds` are the exchange's newest."""
        sample, strategy = exchange.question.sample, exchange.question.strategy
        answers = [each.answer for each in rounds if each.answer and not each.answer.error]
        for answer in answers:
            self._first_tries += not answer.more_room
            self._needed_room += answer.replaced and answer.is_cut_off
        if answers and exchange.request is None:
            last = answers[-1]
            is_lost = last.is_cut_off and strategy.parser.read(last, sample).status == "unparsed"
            self._ended += 1
            self._longest = max(self._longest, last.completion_tokens or 0)
            self._cut_off += is_lost
            self._context_full += is_lost and last.full_context > 0
            self._empty += last.is_empty and not last.is_cut_off
            if exchange.question.request.task == "mask" and has_mask_tokens(last.text):
                self._in_mask_tokens += strategy.parser.read(last, sample).status == "unparsed"

    @property
    def always_needs_room(self) -> bool:
        return self._needed_room >= max(_ANSWERS_TO_JUDGE, _NEARLY_ALL * self._first_tries)

    def check(self, model: RequestBackend, left: int) -> None:
        """Stop before paying for a whole run of answers that cannot be scored."""
        if min(self._ended, left) < _ANSWERS_TO_JUDGE:
            return
        stopped = f"{model.name}: stopped with {left:,} requests left, since"
        if 2 * self._in_mask_tokens > self._ended:
            raise UserError(f"{stopped} its answers are in mask tokens, {MASK_TOKENS_REMEDY}")
        useless = self._cut_off + self._empty
        if useless < _NEARLY_ALL * self._ended or not model.stops_when_cut_off:
            return
        if self._empty > self._cut_off:
            remedy = "Check the server and its reasoning parser, then run with `redo: [empty]`."
        elif 2 * self._context_full > self._cut_off:
            remedy = FULL_CONTEXT
        else:
            remedy = f"{more_tokens(self._longest)}, or turn thinking off, with {THINKING_OFF}."
        raise UserError(
            f"{stopped} {useless} of the first {self._ended} answers are cut off or empty. {remedy} "
            "To go on all the same, set `allow_cut_off: true`."
        )


class _Backlog:
    """The requests that are still to be sent. Later rounds go first, so that few samples are half done."""

    def __init__(self, converter: Converter, prepare: Callable[[Exchange], Request | None]) -> None:
        """`prepare` gives an exchange's request as it is to be sent, or None if it must wait."""
        self._converter, self._prepare = converter, prepare
        self._later: deque[tuple[Request, list[Exchange]]] = deque()
        self._first: deque[tuple[Request, list[Exchange]]] = deque()
        self._waiting: dict[str, list[Exchange]] = {}  # samples may share a request
        self.in_flight: dict[
            str, tuple[str, Request]
        ] = {}  # by the key that is sent, with the key in `_waiting`

    def __len__(self) -> int:
        return len(self._later) + len(self._first)

    def add(self, exchange: Exchange, request: Request) -> None:
        if request.key not in self._waiting:
            self._converter.start(request)
            queue = self._later if exchange.answered else self._first
            queue.append((request, self._waiting.setdefault(request.key, [])))
        self._waiting[request.key].append(exchange)

    def _heads(self) -> list[Request]:
        return [queue[0][0] for queue in (self._later, self._first) if queue]

    @property
    def is_preparing(self) -> bool:
        return any(map(self._converter.is_at_work, self._heads()))

    def take_batch(self, size: int) -> list[Request]:
        """As many as are ready, once one is. Empty only if `prepare` holds them back."""
        self._converter.wait_for(self._heads()[0])
        return list(itertools.islice(iter(self.take, None), size))

    def take(self) -> Request | None:
        for queue in (self._later, self._first):
            if queue and self._converter.is_ready(queue[0][0]):
                if request := self._prepare(queue[0][1][0]):
                    self.in_flight[request.key] = (queue.popleft()[0].key, request)
                return request
        return None

    def finish(self, key: str) -> tuple[Request, list[Exchange]]:
        """The request as it was sent, and those that waited for it."""
        waited_for, request = self.in_flight.pop(key)
        return request, self._waiting.pop(waited_for)


class Asking:
    """Sends what one journal lacks, and stores each answer as it arrives."""

    def __init__(
        self,
        name: str,
        model: RequestBackend,
        job: InferenceJob,
        journal: Journal,
        *,
        budget: Budget | None = None,
        allow_failed: int = 0,
        were_greedy: bool = False,
        is_quiet: bool = False,
    ) -> None:
        self._level = logging.DEBUG if is_quiet else logging.INFO
        self._name, self._model, self._journal = name, model, journal
        self._job = with_fields(job, settings=journal.settings)
        self._budget, self._allow_failed = budget, allow_failed
        self._stored = StoredAnswers(model, journal, were_greedy=were_greedy)
        self._limit = journal_keys.token_limit(journal.settings)
        self._is_sampled = bool(model.sampling_options(journal.settings))
        self._received: dict[str, Answer] = {}  # in this job, failures included
        self._tally = _Tally()
        if budget:
            budget.include(journal)

    @classmethod
    def quiet(
        cls, model: RequestBackend, job: InferenceJob, journal: Journal, budget: Budget | None = None
    ) -> Self:
        """For the requests that find out about a model: the probe, the spot check and token counts."""
        return cls(model.name, model, job, journal, budget=budget, is_quiet=True)

    def last_answers(self, questions: Sequence[Question]) -> list[Answer]:
        """Each question's last answer, or its failure."""
        return [rounds[-1].answer or Answer() for rounds in self.answer(questions)]

    def answer(self, questions: Sequence[Question]) -> list[list[Round]]:
        """Each question's rounds, which end with an answer or a failure. They are begun in this order."""
        exchanges = [Exchange(self._model, question) for question in questions]
        with Converter() as converter:
            for question in questions:  # the exports name every image, even where the answer was stored
                converter.start(question.request)
            lacking = self._replay(exchanges)
            reused = {a.key: a for exchange in exchanges for each in exchange.answered if (a := each.answer)}
            pending = len({exchange.request.key for exchange in lacking if exchange.request})
            all_reused = (
                {} if pending else {"reused": (self._model.name, len(reused))}
            )  # see pipeline/logs.py
            log.log(self._level, "%s", describe_reuse(self._name, reused.values(), pending), extra=all_reused)
            self._tally.check(self._model, pending)
            while lacking:
                # A job claims a question with all its rounds.
                keys = list(dict.fromkeys(exchange.question.request.key for exchange in lacking))
                with taking_turn(self._name, self._journal, keys) as claimed:
                    # Another job may have ended since the journal was read.
                    if own := self._replay([e for e in lacking if e.question.request.key in claimed]):
                        self._send(own, converter)
                lacking = [exchange for exchange in lacking if exchange.request]
        return [exchange.rounds for exchange in exchanges]

    def _is_stale(self, answer: Answer) -> bool:
        return answer.key not in self._received and self._stored.is_stale(answer)

    def _replay(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        before = [len(exchange.answered) for exchange in exchanges]
        lacking = replay(exchanges, lambda keys: self._stored.recall(keys) | self._received, self._is_stale)
        for exchange, count in zip(exchanges, before, strict=True):
            self._tally.note(exchange, exchange.answered[count:])
        if self._stored.inherited:
            with self._journal.appending() as store:
                while self._stored.inherited:
                    store(self._stored.inherited.popitem()[1])
        return lacking

    @cached_property
    def _context(self) -> int | None:
        """The context's size. Ollama states it only once a request has made it load the model."""
        if self._model.found.context or not self._model.spot_check:
            return self._model.found.context
        try:
            return self._model.describe().context
        except UserError:
            return None

    def _prepare(self, exchange: Exchange) -> Request | None:
        request = exchange.request
        assert request is not None
        is_redone = request.key in self._stored.stale
        if exchange.may_start_with_room and self._tally.always_needs_room and not is_redone:
            request = retried(request, "room")
        if request.max_tokens and (context := self._context):
            tried = exchange.answered[-1].answer if exchange.is_retry and exchange.answered else None
            room = context - ((tried and tried.prompt_tokens) or 0)
            request = replace(request, max_tokens=max(1, min(request.max_tokens, room)))
        if self._budget and not self._budget.reserve(request.key, request.max_tokens or self._limit):
            return None
        return request

    def _full_context(self, answer: Answer, request: Request) -> int:
        """The size of the context, if that is what cut the answer off, and else 0."""
        if not answer.is_cut_off or answer.completion_tokens is None:
            return 0
        used, context = (answer.prompt_tokens or 0) + answer.completion_tokens, self._context
        if context and used >= context - 1:
            return max(context, used)
        # Some servers leave the thinking out of their count, so our own limit is raised all the same.
        is_last_try = request.max_tokens or self._model.states_token_limit or self._limit >= MOST_TOKENS
        limit = MOST_TOKENS if request.max_tokens else self._limit
        return (context or used) if is_last_try and answer.completion_tokens < limit - 1 else 0

    def _describe(self, answer: Answer, request: Request) -> None:
        """Note on an answer how it was asked for, so that its rounds can be replayed from it alone."""
        answer.more_room, answer.sampled = journal_keys.has_room(request.key), self._is_sampled
        answer.full_context = self._full_context(answer, request)
        answer.redo = self._stored.stale.get(answer.key, -1) + 1
        if answer.is_cut_off and answer.completion_tokens is None and self._model.price:
            answer.completion_tokens = int(min(request.max_tokens or self._limit, MOST_TOKENS))  # paid for

    def _send(self, exchanges: Sequence[Exchange], converter: Converter) -> None:
        backlog = _Backlog(converter, self._prepare)
        for exchange in exchanges:
            if exchange.request:
                backlog.add(exchange, exchange.request)
        is_plain = all(exchange.question.strategy.asks_once for exchange in exchanges)
        stored_keys = set() if is_plain else {answer.key for answer in self._journal}

        def go_on(exchange: Exchange) -> None:
            count = len(exchange.answered)
            while exchange.advance(self._received):
                pass
            self._tally.note(exchange, exchange.answered[count:])
            # What the journal holds already is left to the next replay.
            if exchange.request and stored_keys.isdisjoint(exchange.next_keys()):
                backlog.add(exchange, exchange.request)

        with storing(self._name, self._journal, len(backlog), self._allow_failed) as keep:

            def on_answer(answer: Answer) -> None:
                request, waiting = backlog.finish(answer.key)
                self._describe(answer, request)
                keep(answer, len(backlog) + len(backlog.in_flight))
                self._received[answer.key] = answer
                if self._budget:
                    self._budget.settle(answer)
                for exchange in waiting:
                    go_on(exchange)
                self._tally.check(self._model, len(backlog) + len(backlog.in_flight))

            # A server's backend takes the rest from the backlog. Any other is called again.
            job, size = with_fields(self._job, backlog=backlog), len(backlog) if is_plain else _FIRST_BATCH
            while backlog:
                batch = backlog.take_batch(size)
                if self._budget and not batch:
                    raise self._budget.spent_error(len(backlog))
                self._model.answer(job, batch, on_answer)
                if backlog.in_flight:
                    count = len(backlog.in_flight)
                    raise UserError(
                        f"{self._name}: the backend gave no answer for {count:,} of its requests."
                    )
                size *= 2
