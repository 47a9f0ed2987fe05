"""Knowing a model before its first request: how it is asked, what it sees, and which weights it has."""

import contextlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from refeval.backends.base import Description, Identity, RequestBackend
from refeval.backends.job import InferenceJob
from refeval.core import journal_keys
from refeval.core.errors import StopError, UserError
from refeval.core.records import Answer, Request
from refeval.core.summaries import Weights
from refeval.families import DEFAULT_FAMILY, family_of_model_type, guess_family
from refeval.inference.asking import Asking
from refeval.inference.budget import Budget
from refeval.inference.frames import in_words, with_written_limits
from refeval.inference.journal import Journal, journals_of
from refeval.inference.probe import drawn_samples, probe
from refeval.inference.revisions import ModelRecord, Revisions, Verdict, opened_record, read_model_record
from refeval.inference.rounds import Question, bare_question
from refeval.inference.spot_check import Revision

log = logging.getLogger(__name__)

_PROBE_IMAGES = 10
_FAILED_PROBE = "a probe that failed"


def _json_in(folder: str, name: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Path(folder, name).read_bytes()))
    return {}


def _family_in_files(folder: str) -> str | None:
    """An adapter's folder only names the model under it."""
    base = str(_json_in(folder, "adapter_config.json").get("base_model_name_or_path") or "")
    config = _json_in(folder, "config.json") or (_json_in(base, "config.json") if base else {})
    return guess_family(base) or family_of_model_type(config)


@dataclass(frozen=True)
class Identified:
    model: RequestBackend  # with what was found
    is_off: bool = False  # it is down or was not started, so it is unchecked and must be sent nothing
    check_keys: frozenset[str] = frozenset()  # of the requests that a later command will ask again


@dataclass(frozen=True, kw_only=True)
class Identifying:
    """The stage `identify` for one entry. A command may call it often, and the model is checked once."""

    model: RequestBackend
    protocol: str
    cache: Path
    command: str  # new for each command, and the same in all of its jobs
    project: Path = Path()
    weights: Weights | None = None
    budget: Budget | None = None
    requests: Sequence[Request] = ()  # the benchmark's, once they are rendered
    wants_family: bool = False  # it has a grounding task, and neither its entry nor its name gives a family
    must_answer: bool = False  # the journal lacks some of its answers
    job: InferenceJob = field(default_factory=lambda: InferenceJob({}))

    def _say(self, line: str) -> None:
        log.info("%s: %s", self.model.name, line)

    def _ask_requests(self, journal: Journal, requests: Sequence[Request]) -> list[Answer]:
        is_reference = journal.settings.get("found_revision") != journal_keys.SPOT_CHECKS
        model, more_room = replace(self.model, redo=()), is_reference and self.model.gets_more_room
        questions = [bare_question(model, request, more_room=more_room) for request in requests]
        return Asking.quiet(model, self.job, journal, self.budget).last_answers(questions)

    def _folders(self, said: Description) -> Iterator[str]:
        """Where the checkpoint's files may be. A server's folder is often on this machine too."""
        if self.weights:
            yield from filter(None, (self.weights.adapter_folder, self.weights.folder))
        else:
            yield from (self.model.model, *said.names)

    # Are these the weights that gave the stored answers?

    def _checked(self, revisions: Revisions) -> Verdict | None:
        must_answer = self.must_answer or not revisions.stored
        try:
            said = self.model.describe()
        except UserError as error:
            if not must_answer:
                return Verdict(command=self.command, outage=str(error))
            said = Description()  # the requests wait for a server that is starting, or say what is wrong
        try:
            return revisions.check(self.command, said)
        except StopError as error:
            refusal = f"{error} The stored answers could not be checked; `spot_check: 0` trusts them."
            return Verdict(command=self.command, refusal=refusal)
        except UserError as error:
            if must_answer:
                raise
            return Verdict(command=self.command, outage=str(error))

    def _still_holds(self, verdict: Verdict, revisions: Revisions) -> bool:
        """A command checks a model once, unless that check had no stored answer to compare."""
        if verdict.command != self.command:
            return False
        if verdict.outage:
            return not self.must_answer
        if verdict.is_by_name and not verdict.sent:
            return not revisions.answered_requests([verdict.revision])
        return True

    def _verdict(self, revisions: Revisions) -> Verdict | None:
        """None if the check has to wait until the requests are rendered."""
        model, record = self.model, revisions.record
        verdict = record.verdicts.get(model.address or "")
        if verdict is None or not self._still_holds(verdict, revisions):
            if (verdict := self._checked(revisions)) is None:
                return None
            record.verdicts[model.address or ""] = verdict
            if verdict.remark:
                self._say(verdict.remark)
        if verdict.refusal:
            raise UserError(verdict.refusal)
        if verdict.said.weights:
            record.weights[verdict.revision or ""] = verdict.said.weights
        if not verdict.outage and (files := model.weights_files_state()):
            record.files[verdict.revision or ""] = files
        return verdict

    def _need_not_start(self, record: ModelRecord) -> bool:
        """No server is started only to be checked, while the files that its command names are unchanged."""
        use, files = record.use_of(self.model), self.model.weights_files_state()
        if self.must_answer or not (use and files):
            return False
        return record.files.get(use.found.revision or "") == files

    def _while_off(self, revisions: Revisions, outage: str) -> Identified:
        """The server is down. Stored answers count only under a name, version and URL that they had."""
        model, use = self.model, revisions.record.use_of(self.model)
        if use is None and not (None in revisions.stored and revisions.had_label(None)):
            raise UserError(
                f"{outage} Its stored answers were given under another name, version or URL, so they may be "
                "those of other weights. To use them all the same, give `spot_check: 0`."
            )
        if use is None or use.command != self.command:
            cause = outage.removeprefix(f"{model.name}: ")
            self._say(f"not checked, so its stored answers count as they are. ({cause})")
        found = use.found if use else Identity()
        revisions.record.note_use(model, self.command, found, is_assumed=use.is_assumed if use else True)
        return Identified(replace(model, found=found), is_off=True)

    # How is it asked?

    def _probed_family(self, model: RequestBackend) -> tuple[str, str]:
        def ask(asked: RequestBackend, questions: Sequence[Question]) -> list[Answer]:
            found = replace(model.found, revision=journal_keys.probe_revision(model.found.revision))
            journals = journals_of(replace(asked, found=found), self.protocol, self.weights, self.project)
            return Asking.quiet(asked, self.job, journals[0], self.budget).last_answers(questions)

        trial = probe(model, drawn_samples(self.cache / "images" / "probe", _PROBE_IMAGES), self.cache, ask)
        if trial.reading:
            return str(trial.asked_as), "a probe"
        return DEFAULT_FAMILY, _FAILED_PROBE if trial.failure else "a probe that no family fits"

    def _stated_family(self, said: Description) -> tuple[str, str] | None:
        """The family that the server or the checkpoint's files state, and where it was found."""
        for name in said.names:
            if family := guess_family(name):
                return family, "the name that the server gives"
        for folder in self._folders(said):
            if family := _family_in_files(folder):
                return family, "the checkpoint's config.json"
        return None

    def _family(self, found: Identity, said: Description, record: ModelRecord) -> tuple[str, str]:
        model = replace(self.model, found=found)
        revision = self.weights.identity if self.weights else found.revision or ""
        if stated := self._stated_family(said):
            return stated
        journal = journals_of(model, self.protocol, self.weights, self.project)[0]
        has_answers = next(iter(journal), None) is not None
        # Once the benchmark is answered with one family's prompt, another family would pay for it again.
        known = record.families.get(revision)
        if known and (has_answers or known[1] != _FAILED_PROBE):
            return known
        if self.requests:
            rendered = self.model.found
            known = rendered.family or DEFAULT_FAMILY, rendered.family_source or ""
        elif has_answers and not record.uses:  # from a release that did not probe
            return DEFAULT_FAMILY, "its stored answers"
        else:
            known = self._probed_family(model)
        record.families[revision] = known
        return known

    def _with_limits(self, found: Identity, said: Description) -> Identity:
        """A local model is loaded with its own processor, never with an adapter's."""
        folders = [self.weights.folder] if self.weights else self._folders(said)
        model = with_written_limits(replace(self.model, found=found), folders)
        if not model.found.limits_source:
            return found
        if sentence := in_words(model, (request.size for request in self.requests)):
            self._say(f"{sentence}.")
        return model.found

    def _found(self, revision: Revision, said: Description | None, record: ModelRecord) -> Identity:
        """`said` is None if the server has not been asked."""
        use, heard = record.use_of(self.model), said or Description()
        # Without a check, what an earlier command found still holds.
        earlier = use.found if use and not (self.model.spot_check or self.weights) else Identity()
        found = replace(earlier, revision=revision, context=heard.context or earlier.context)
        found = self._with_limits(found, heard)
        if not self.wants_family:
            return replace(found, family=None, family_source=None)
        if self.requests and not self.model.spot_check:
            rendered = self.model.found
            return replace(found, family=rendered.family, family_source=rendered.family_source)
        if not found.family:
            if said is None and not self.requests:
                with contextlib.suppress(UserError):
                    heard = self.model.describe()
            family, source = self._family(found, heard, record)
            found = replace(found, family=family, family_source=source)
        if not self.requests:
            self._say(f"family {found.family}, from {found.family_source}.")
        return found

    def assumed(self) -> RequestBackend:
        """As `run` would find it if nothing has changed, with nothing sent or written."""
        record = read_model_record(self.project / self.model.record_path)
        use = record.use_of(self.model) or next(reversed(record.uses), None)
        found = replace(use.found, family=None, family_source=None) if use else Identity()
        if self.wants_family and (stated := self._stated_family(Description())):
            found = replace(found, family=stated[0], family_source=stated[1])
        elif self.wants_family and use:
            found = use.found
        return replace(self.model, found=found)

    def _run(self, record: ModelRecord) -> Identified:
        model = self.model
        revisions = Revisions(model, self.protocol, self.project, record, self.requests, self._ask_requests)
        is_trusted = bool(self.weights) or not model.spot_check  # weights are in the journal's key
        is_off = not is_trusted and self._need_not_start(record)
        if is_trusted or is_off:
            found = self._found(revisions.likeliest()[0], None, record)
            record.note_use(model, self.command, found)
            return Identified(replace(model, found=found), is_off=is_off)

        verdict = self._verdict(revisions)
        if verdict is None:
            return Identified(replace(model, found=self._found(revisions.likeliest()[0], None, record)))
        if verdict.outage:
            return self._while_off(revisions, verdict.outage)
        found = self._found(verdict.revision, verdict.said, record)
        record.note_use(model, self.command, found)
        check_keys = revisions.prepare_next_check(verdict) if self.requests else set()
        return Identified(replace(model, found=found), check_keys=frozenset(check_keys))

    def run(self) -> Identified:
        with opened_record(self.project / self.model.record_path) as record:
            return self._run(record)
