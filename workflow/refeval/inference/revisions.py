"""Telling which weights a model's name stands for now.

Each set of weights that has answered under the name is a revision, with journals of its own.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refeval.backends.base import Description, Identity, RequestBackend
from refeval.core import images, journal_keys
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import ANSWERS
from refeval.core.records import Answer, Request
from refeval.files.atomic import locked
from refeval.files.json_files import read_record, write_record
from refeval.files.kept_files import record_paths
from refeval.inference.journal import Journal
from refeval.inference.rounds import retried
from refeval.inference.spot_check import Revision, SpotCheck

FORMAT = 1
_CHECKS_KEPT = 64
_BOTH_WAYS = "Give a new `revision` to ask everything anew, or `spot_check: 0` to trust the stored answers."

# Sends requests with a journal's settings, and keeps their answers there. It gives them in their order.
Ask = Callable[[Journal, Sequence[Request]], Sequence[Answer]]


# What a project remembers of a model, beside its answers.


class Check(Struct):
    """A request that can be asked again."""

    settings: dict[str, Any]  # of its journal, less the revision
    request: Request


class Use(Struct):
    """A name, version and address that the model has had, and what was last found under them."""

    label: tuple[str, str | None, str | None]
    command: str
    found: Identity
    is_assumed: bool = False  # the model was down, and only answers from before `Use` existed vouch for it


class Verdict(Struct, kw_only=True):
    """What one command has found at an address, so that it checks once for all of its jobs and variants."""

    command: str
    said: Description = Description()
    revision: Revision = None
    remark: str = ""
    sent: int = 0  # requests beside the benchmark's
    is_by_name: bool = False  # no answer could be compared
    outage: str | None = None  # why nothing could be checked
    refusal: str | None = None


class ModelRecord(Struct, kw_only=True):
    """The keys of `weights` and `families` are revisions, with "" for the first."""

    format: int = FORMAT
    weights: dict[str, str] = {}  # what the server called them
    files: dict[str, str] = {}  # the state of those that a `serve` command names
    families: dict[str, tuple[str, str]] = {}  # with how it was found
    uses: list[Use] = []  # the latest last
    checks: list[Check] = []
    verdicts: dict[str, Verdict] = {}  # by address

    def use_of(self, model: RequestBackend) -> Use | None:
        return next((use for use in self.uses if use.label == model.label), None)

    def note_use(
        self, model: RequestBackend, command: str, found: Identity, *, is_assumed: bool = False
    ) -> None:
        others = [use for use in self.uses if use.label != model.label]
        self.uses = [*others, Use(model.label, command, found, is_assumed)]


def read_model_record(path: Path) -> ModelRecord:
    """A missing or damaged record counts as empty: the revisions are still found in the journal."""
    try:
        record = read_record(path, ModelRecord)
    except (OSError, msgspec.DecodeError):
        return ModelRecord()
    if record.format > FORMAT:
        raise UserError(f"{path}: written in format {record.format} by a newer refeval. Upgrade.")
    return record


@contextlib.contextmanager
def opened_record(path: Path) -> Iterator[ModelRecord]:
    """The record, locked against other jobs, and written when the block ends."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # a file system without locks
            held.enter_context(locked(path.with_suffix(".lock")))
        record = read_model_record(path)
        try:
            yield record
        finally:
            with contextlib.suppress(OSError):  # the journal will say that nothing can be written
                write_record(path, record)


def with_logprobs(model: RequestBackend, request: Request) -> Request:
    """Not for a hosted service, nor under another tool's protocol, whose requests must stay as they are."""
    return replace(request, asks_logprobs=not model.is_hosted and request.style == "standard")


def _can_be_sent(request: Request) -> bool:
    try:
        images.sent_bytes(request)
    except (UserError, OSError):
        return False
    return True


def _spread(requests: Sequence[Request]) -> list[Request]:
    """One request for each image first. They are in sending order, so a killed run has answered them too."""
    ordered = sorted({r.key: r for r in requests}.values(), key=lambda request: request.image_key)
    firsts = {request.image_key: request for request in reversed(ordered)}
    return sorted(ordered, key=lambda request: firsts[request.image_key] is not request)


@dataclass
class Revisions:
    """The stored revisions of one entry's model, beside what answers now."""

    model: RequestBackend
    protocol: str
    project: Path
    record: ModelRecord
    requests: Sequence[Request]  # those that the command is about to ask, where they are known yet
    ask: Ask

    def journal(self, settings: Mapping[str, Any], revision: Revision) -> Journal:
        return Journal(self.project / ANSWERS, journal_keys.with_found_revision(settings, revision))

    @cached_property
    def _own_settings(self) -> dict[str, Any]:
        return self.model.answer_settings(self.protocol) | self.model.code_settings()

    @cached_property
    def _check_settings(self) -> dict[str, Any]:
        """Greedy, since sampled answers cannot be compared. A hosted service is judged by its name alone."""
        return self._own_settings if self.model.is_hosted else journal_keys.greedy(self._own_settings)

    @cached_property
    def stored(self) -> dict[Revision, list[Journal]]:
        """The journals of each revision that has answers, under any settings."""
        found: dict[Revision, list[Journal]] = {}
        own = self.model.weights_settings()
        for journal in Journal(self.project / ANSWERS, own).of_same_backend():
            revision = journal.settings.get("found_revision")
            is_own = all(journal.settings.get(name) == own.get(name) for name in journal_keys.OF_WEIGHTS)
            if is_own and journal_keys.is_of_benchmarks(revision) and next(iter(journal), None):
                found.setdefault(revision, []).append(journal)
        return found

    def _stored_answers(self, revision: Revision) -> Iterator[Answer]:
        return (answer for journal in self.stored[revision] for answer in journal)

    def likeliest(self) -> list[Revision]:
        """First the revision last found under the entry's name, version and URL, then the latest."""
        uses = [self.record.use_of(self.model), *reversed(self.record.uses)]
        return list(dict.fromkeys([*(use.found.revision for use in uses if use), *self.stored, None]))

    def _names_of_kept_runs(self) -> set[tuple[str, str | None]]:
        """The names and versions under which the first revision's runs are kept."""
        names = set()
        for path in record_paths(self.project):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                kept = json.loads(path.read_bytes())["model"]
                entry, settings = kept["entry"], kept["answer_settings"]
                if entry.get("model") == self.model.model and "found_revision" not in settings:
                    names.add((entry["name"], entry.get("version") or entry.get("date")))
        return names

    def had_label(self, revision: Revision) -> bool:
        """Whether the revision has answered under the entry's name, version and address."""
        if use := self.record.use_of(self.model):
            return use.found.revision == revision
        if revision is not None:
            return False
        # Before uses were noted, only the answers told of an address, and the kept runs of a name.
        name, version, address = self.model.label
        if address and all(answer.url != address for answer in self._stored_answers(None)):
            return False
        names = self._names_of_kept_runs()
        return (name, version) in names if names else all(use.is_assumed for use in self.record.uses)

    def _unused(self) -> Revision:
        """A revision for new weights: one without answers that no other address has taken, else a new one."""
        taken = {use.found.revision for use in self.record.uses if use.label[2] != self.model.address}
        free = (revision for revision in self.likeliest() if revision not in {*self.stored, *taken})
        return next(free, os.urandom(4).hex())

    def _comparable(self, checks: Sequence[Check], revision: Revision) -> dict[int, Answer]:
        """The revision's answers, by the checks' positions. A retry with a higher token limit comes first."""
        found = {}
        for settings, positions in _by_settings(checks, range(len(checks))):
            own = {position: checks[position].request.key for position in positions}
            roomy = {position: journal_keys.retry_key(key, "room") for position, key in own.items()}
            answers = self.journal(settings, revision).recall({*own.values(), *roomy.values()})
            for position, key in own.items():
                answer = answers.get(roomy[position]) or answers.get(key)
                if answer and (self.model.is_hosted or _is_comparable(answer)):
                    found[position] = answer
        return found

    def answered_requests(self, revisions: Sequence[Revision]) -> list[Request]:
        """The command's requests that one of these revisions has answered."""
        if not self.requests:
            return []
        journals = (self.journal(self._check_settings, revision) for revision in revisions)
        answered = {answer.key for journal in journals for answer in journal}
        return [
            request
            for request in _spread(self.requests)
            if request.key in answered or journal_keys.retry_key(request.key, "room") in answered
        ]

    @property
    def _most_requests(self) -> int:
        return 1 if self.model.is_hosted else self.model.spot_check

    def _checks(self, revisions: Sequence[Revision]) -> tuple[list[Check], dict[Revision, dict[int, Answer]]]:
        """The requests to ask again, and each revision's stored answers to them, by position.

        Half are those that most revisions have answered, and among them the command's own. For the rest the
        likeliest revision's come first: it is the previous checkpoint, and so the hardest to tell apart.
        """
        own = [Check(self._check_settings, request) for request in self.answered_requests(revisions)]
        earlier = [check for check in self.record.checks if _can_be_sent(check.request)]
        earlier.sort(key=lambda check: check.settings != self._check_settings)
        checks = _distinct([*own[:_CHECKS_KEPT], *earlier])
        stored = {revision: self._comparable(checks, revision) for revision in revisions}
        counts = [sum(position in found for found in stored.values()) for position in range(len(checks))]
        order = sorted((n for n, count in enumerate(counts) if count), key=lambda n: -counts[n])
        half = (self._most_requests + 1) // 2
        order[half:] = sorted(order[half:], key=lambda n: n not in stored[revisions[0]])
        order = order[: self._most_requests]
        stored = {
            revision: {place: found[n] for place, n in enumerate(order) if n in found}
            for revision, found in stored.items()
        }
        chosen = []
        for place, position in enumerate(order):
            check = checks[position]
            if any(found[place].more_room for found in stored.values() if place in found):
                check = Check(check.settings, retried(check.request, "room"))
            chosen.append(check)
        return chosen, stored

    def _ask_again(self, checks: Sequence[Check], positions: Sequence[int]) -> dict[int, Answer]:
        """They get new keys, in a journal of their own that serves only to count their cost."""
        answers: dict[int, Answer] = {}
        for settings, own in _by_settings(checks, positions):
            requests = [
                with_logprobs(self.model, replace(checks[n].request, key=os.urandom(16).hex())) for n in own
            ]
            answers |= zip(
                own, self.ask(self.journal(settings, journal_keys.SPOT_CHECKS), requests), strict=True
            )
        if all(answer.error for answer in answers.values()):
            raise UserError(f"{self.model.name}: {answers[positions[0]].error}")
        return {position: answer for position, answer in answers.items() if not answer.error}

    def _has_served_name(self, revision: Revision, answer: Answer) -> bool:
        """Whether the model's name in the reply is one that this revision's answers have."""
        if not answer.served_model:
            return True
        # The first is nearly always the one, and a journal can be long.
        names = (stored.served_model for stored in self._stored_answers(revision) if stored.served_model)
        return next(names, answer.served_model) == answer.served_model or answer.served_model in names

    def check(self, command: str, said: Description) -> Verdict | None:
        """None if it needs the command's requests. Raises UserError if the model does not answer."""
        verdict, name = Verdict(command=command, said=said), self.model.name
        if not self.stored:
            return replace(verdict, revision=self._unused())
        possible = [
            revision
            for revision in self.likeliest()
            if revision in self.stored
            and (not said.weights or self.record.weights.get(revision or "", said.weights) == said.weights)
        ]
        if not possible:
            return self._other_weights(verdict, f"the server now has {said.weights}")
        checks, stored = self._checks(possible)
        if not (checks or self.requests):
            return None

        requests = [check.request for check in checks]
        spot = SpotCheck(requests, stored, partial(self._ask_again, checks), self._most_requests)
        fitting = spot.fitting()
        reply = next(iter(spot.fresh.values()), Answer())
        for revision in possible if self.model.is_hosted else fitting:
            compared = len(spot.moves(revision))
            is_known = compared or self.model.is_hosted or self.had_label(revision)
            if is_known and self._has_served_name(revision, reply):
                remark = self._same_weights(revision, compared)
                if self.model.is_hosted or not compared:
                    remark = "taken for the same model as before, by its name."
                return replace(
                    verdict, revision=revision, remark=remark, sent=spot.sent, is_by_name=not compared
                )

        if self.model.is_hosted:
            cause = f"the service now answers as {reply.served_model}, which did not give the stored answers"
            return replace(verdict, refusal=f"{name}: {cause}. {_BOTH_WAYS}")
        if spot.answers_at_random():
            cause = "its answers differ each time, so nothing shows whether it gave the stored ones"
            return replace(verdict, refusal=f"{name}: {cause}. {_BOTH_WAYS}")
        cause = (
            "its answers differ from the stored ones" if spot.fresh else "no stored answer can be compared"
        )
        verdict = self._other_weights(replace(verdict, sent=spot.sent), cause)
        if verdict.refusal:
            return verdict
        for position, answer in spot.fresh.items():  # they are paid for
            key = checks[position].request.key
            with self.journal(checks[position].settings, verdict.revision).appending() as store:
                store(replace(answer, key=key, more_room=journal_keys.has_room(key)))
        return verdict

    def _same_weights(self, revision: Revision, compared: int) -> str:
        """Under a new name or version the user may mean other weights, whose few changes a check can miss."""
        evidence = f"by {compared} stored requests that were asked again."
        owners = [use.label[:2] for use in self.record.uses if use.found.revision == revision]
        name, version, _ = self.model.label
        entries = {(owner.partition(":")[0], when) for owner, when in owners}  # variants share their weights
        if not owners or (name.partition(":")[0], version) in entries:
            return f"the same weights as before, {evidence}"
        owner = " ".join(filter(None, owners[-1]))
        return f"the same weights as {owner}, {evidence} If they are not, give a new `revision`."

    def _other_weights(self, verdict: Verdict, cause: str) -> Verdict:
        if self.model.price:
            return replace(
                verdict, refusal=f"{self.model.name}: these are other weights: {cause}. {_BOTH_WAYS}"
            )
        remark = f"other weights than before: {cause}. They are asked anew, and the earlier answers are kept."
        return replace(verdict, revision=self._unused(), remark=remark)

    def prepare_next_check(self, verdict: Verdict) -> set[str]:
        """Note the requests that a later command is to ask again. Gives the keys of those in this run."""
        chosen = _spread(self.requests)[: self.model.spot_check]
        own = [Check(self._check_settings, request) for request in chosen]
        # The earliest stay, since all revisions have answered those.
        kept = _distinct([*self.record.checks, *own])
        self.record.checks = _distinct([*kept[: _CHECKS_KEPT // 2], *own])
        if self._check_settings == self._own_settings:
            return {request.key for request in chosen}
        lacking = self.model.spot_check - len(self._comparable(self.record.checks, verdict.revision))
        self._buy_greedy_answers(chosen[: max(0, lacking)], verdict)
        return set()

    def _buy_greedy_answers(self, requests: Sequence[Request], verdict: Verdict) -> None:
        """Within what is left of `spot_check`, half of that at a time, since each may need a retry."""
        journal = self.journal(self._check_settings, verdict.revision)
        while requests and (left := self.model.spot_check - verdict.sent) > 0:
            size = max(left // 2, 1)
            answers = self.ask(journal, [with_logprobs(self.model, request) for request in requests[:size]])
            verdict.sent += sum(2 if answer.more_room else 1 for answer in answers)
            requests = requests[size:]


def _by_settings(checks: Sequence[Check], positions: Iterable[int]) -> list[tuple[dict[str, Any], list[int]]]:
    """Each journal's settings, with those of the positions whose checks have them."""
    groups: dict[str, tuple[dict[str, Any], list[int]]] = {}
    for position in positions:
        settings = checks[position].settings
        groups.setdefault(digest_of(settings), (settings, []))[1].append(position)
    return list(groups.values())


def _is_comparable(answer: Answer) -> bool:
    """Not an empty answer, which a fault may have caused, nor one for which our temperature was refused."""
    return "temperature" not in answer.refused_options and (not answer.is_empty or bool(answer.reasoning))


def _distinct(checks: Sequence[Check]) -> list[Check]:
    found: dict[tuple[str, str], Check] = {}
    for check in checks:
        found.setdefault((digest_of(check.settings), check.request.key), check)
    return list(found.values())
