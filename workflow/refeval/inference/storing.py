"""Storing answers as they arrive, and saying what was reused and what failed."""

import contextlib
import datetime
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from refeval.core.errors import UserError
from refeval.core.progress import progress
from refeval.core.records import Answer
from refeval.inference.journal import Journal, claiming

log = logging.getLogger(__name__)

# So many failures in a row mean that the model is down, not that some requests are bad.
_FAILURES_IN_A_ROW = 100


def check_failures(name: str, errors: Collection[str], requests: int, allowed: int) -> None:
    if len(errors) > allowed:
        commonest = "; ".join(f"{count:,} x {cause}" for cause, count in Counter(errors).most_common(3))
        message = f"{name}: {len(errors):,} of {requests:,} requests failed ({commonest})."
        if len(errors) < requests:
            message += (
                " The other answers are kept: run again to send only the rest, or set "
                f"`allow_failed: {len(errors)}` to score the failures as wrong."
            )
        raise UserError(message)


def describe_reuse(name: str, reused: Collection[Answer], pending: int = 0) -> str:
    message = f"{name}: {pending:,} requests to make, {len(reused):,} stored answers reused"
    if reused:
        urls = sorted({answer.url for answer in reused if answer.url}) or ["this model"]
        dates = sorted({(answer.date or "")[:10] for answer in reused})
        span = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
        message += f" (from {', '.join(urls[:3])}, {span})"
    return message + "."


@contextlib.contextmanager
def storing(
    name: str, journal: Journal, total: int, allow_failed: int = 0
) -> Iterator[Callable[[Answer, int], None]]:
    """Give a function that takes each answer or failure as it arrives, and how many requests are left."""
    failures = failures_in_a_row = 0
    with journal.appending() as store, progress(name, total, unit=" answers") as bar:

        def keep(answer: Answer, left: int) -> None:
            nonlocal failures, failures_in_a_row
            if answer.error is None:
                failures_in_a_row = 0
                answer.date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
                store(answer)
                bar.total = max(total, bar.n + 1 + left)
                bar.update()
                return
            failures, failures_in_a_row = failures + 1, failures_in_a_row + 1
            bar.set_postfix_str(f"{failures:,} failed", refresh=False)
            if failures_in_a_row > max(_FAILURES_IN_A_ROW, allow_failed) and left:
                raise UserError(
                    f"{name}: stopped after {failures_in_a_row} requests in a row failed "
                    f"({answer.error}). The answers so far are kept; run again to go on."
                )

        yield keep


@contextlib.contextmanager
def taking_turn(name: str, journal: Journal, keys: Sequence[str]) -> Iterator[set[str]]:
    """Give the keys that no other job is working on. Afterwards, wait for the jobs that have the rest."""
    with claiming(journal.folder, keys) as claim:
        yield set(claim.keys)
    if claim.rivals:
        log.info("%s: another job is sending the same requests. Waiting for its answers.", name)
        claim.wait_for_rivals()
