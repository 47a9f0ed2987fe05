"""Finding the sample that a row of predictions answers, by the image, expression and box that it repeats."""

import bisect
import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from refeval.core.records import Sample
from refeval.importers.truth import box_spellings, distance_to_truth

_ORDER_HOLDS = 0.9  # the share of rows that must fit their places for the order to count
_COCO_NAME = re.compile(r"(?:coco_[a-z]+\d{4}_)?(\d{12})(?:_\d+)?")
# Scripts without spaces are compared by the character.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


@functools.lru_cache(maxsize=1 << 16)
def image_key(path: str) -> str:
    """An image's name without its folder and ending, which differ from machine to machine."""
    name = unicodedata.normalize("NFC", path).replace("\\", "/").rpartition("/")[2].casefold()
    stem = re.sub(r"\.[a-z]{3,4}$", "", name)
    return coco[1] if (coco := _COCO_NAME.fullmatch(stem)) else stem


@functools.lru_cache(maxsize=1 << 16)
def words(text: str) -> str:
    """Without case and punctuation, and with a space at each end, so that `in` finds whole words."""
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFKC', text).casefold()))} "


class Clues(NamedTuple):
    """What a row repeats of its sample."""

    image: str | None = None
    prompt: str | None = None  # the expression, or a text that holds it
    truth: tuple[float, ...] | None = None
    echo: str = ""  # the answer, which may repeat the expression; it only breaks ties

    @property
    def can_be_checked(self) -> bool:
        return bool(self.image or self.prompt or self.truth)

    def same_image(self, sample: Sample) -> bool | None:
        return image_key(self.image) == image_key(sample.image) if self.image else None

    def same_expression(self, sample: Sample) -> bool | None:
        return words(sample.expression) in words(self.prompt) if self.prompt else None

    def same_truth(self, sample: Sample) -> bool | None:
        return distance_to_truth(self.truth, sample) <= 1 if self.truth and sample.boxes else None

    def all_agree(self, sample: Sample) -> bool:
        """Whether everything that the row repeats is the sample's."""
        checks = (self.same_image, self.same_expression, self.same_truth)
        return all(check(sample) is not False for check in checks) and self.may_be_of(sample)

    def may_be_of(self, sample: Sample) -> bool:
        """Copies of a benchmark differ in a word or a box, so it is enough that one of the two agrees."""
        if self.same_image(sample) is False:
            return False
        if self.prompt or self.truth:
            # Further lines are a note, such as Point-Bench's given point, which other tools leave out.
            is_asked = self.prompt and words(sample.expression.partition("\n")[0]) in words(self.prompt)
            return bool(is_asked or self.same_truth(sample))
        return bool(self.image)


class _Index:
    """Narrows a split down to the few samples that a row could be of."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples

    @functools.cached_property
    def _by_image(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for number, sample in enumerate(self.samples):
            found[image_key(sample.image)].append(number)
        return found

    @functools.cached_property
    def _by_rarest_word(self) -> dict[str, list[int]]:
        each = [words(sample.expression).split() for sample in self.samples]
        counts = Counter(word for expression in each for word in expression)
        found = defaultdict(list)
        for number, expression in enumerate(each):
            found[min(expression, key=counts.__getitem__, default="")].append(number)
        return found

    @functools.cached_property
    def _by_first_number(self) -> dict[float, list[tuple[float, float, int]]]:
        found = defaultdict(set)
        for number, sample in enumerate(self.samples):
            for spelling, rounding in box_spellings(sample) if sample.boxes else ():
                found[rounding].add((spelling[0], spelling[1], number))
        return {rounding: sorted(entries) for rounding, entries in found.items()}

    def _near_truth(self, first: float, second: float) -> Iterable[int]:
        for rounding, entries in self._by_first_number.items():
            start, end = (bisect.bisect(entries, (first + sign * rounding,)) for sign in (-1, 1))
            yield from (number for _, y, number in entries[start:end] if abs(y - second) <= rounding)

    def near(self, clues: Clues) -> list[Sample]:
        if clues.image:
            return [self.samples[number] for number in self._by_image.get(image_key(clues.image), ())]
        numbers = set(self._near_truth(*clues.truth[:2])) if clues.truth else set()
        for word in set(words(clues.prompt or "").split()):
            numbers.update(self._by_rarest_word.get(word, ()))
        return [self.samples[number] for number in sorted(numbers)]


def _mismatch(clues: Clues, sample: Sample) -> tuple[float, ...]:
    """Orders the samples that a row allows: `left` is in the prompt for `man on the left`, too."""
    expression = words(sample.expression)
    surplus = (
        len(words(clues.prompt)) - len(expression) if clues.prompt and clues.same_expression(sample) else 0
    )
    distance = min(distance_to_truth(clues.truth, sample), 2) if clues.truth else 0
    return (round(distance, 1), surplus, -len(expression) if expression in words(clues.echo) else 0)


@dataclass
class Join:
    samples: list[Sample | None]  # one a row
    ambiguous: dict[int, list[Sample]]  # the rows that fit several targets equally well, with those


def _join_by_content(
    rows: Sequence[Clues], index: _Index, join: Join, test: Callable[[Clues, Sample], bool], *, is_part: bool
) -> None:
    taken = {sample.id: rows[number] for number, sample in enumerate(join.samples) if sample}
    waiting = []

    @functools.cache  # the rows of one object often have the same clues
    def allowed(clues: Clues) -> list[Sample]:
        return [sample for sample in index.near(clues) if test(clues, sample)]

    for number, clues in enumerate(rows):
        if join.samples[number] or number in join.ambiguous:
            continue
        ranked = [(_mismatch(clues, sample), sample) for sample in allowed(clues._replace(echo=""))]
        least = min((mismatch for mismatch, _ in ranked), default=())
        best = [sample for mismatch, sample in ranked if mismatch == least]
        if len({(sample.image, sample.boxes) for sample in best}) > 1:
            join.ambiguous[number] = best
        elif best:
            siblings = [s for _, s in ranked if not clues.prompt and s.boxes == best[0].boxes]
            waiting.append((least, number, best + siblings))
    for _, number, best in sorted(waiting, key=lambda entry: entry[:2]):
        clues = rows[number]
        if free := next((sample for sample in best if sample.id not in taken), None):
            join.samples[number], taken[free.id] = free, clues
        elif not is_part and taken[best[0].id][:3] == clues[:3]:
            join.samples[number] = best[0]  # a repeated row


def _join_by_neighbours(samples: Sequence[Sample], join: Join) -> None:
    """Two screens may share an instruction. Such a row is of the sample beside that of the row beside it."""
    places = {sample.id: place for place, sample in enumerate(samples)}
    taken = {sample.id for sample in join.samples if sample}
    for step in (1, -1):
        for number in sorted(join.ambiguous)[::step]:
            neighbour = join.samples[number - step] if 0 <= number - step < len(join.samples) else None
            if neighbour and 0 <= (place := places[neighbour.id] + step) < len(samples):
                sample = samples[place]
                if sample.id not in taken and sample in join.ambiguous[number]:
                    join.samples[number] = sample
                    del join.ambiguous[number]
                    taken.add(sample.id)


def join_rows(
    rows: Sequence[Clues],
    samples: Sequence[Sample],
    orders: Iterable[Sequence[Sample | None]] = (),
    *,
    is_part: bool = False,
) -> Join:
    """Join by one of `orders` if the rows agree with it, and what is left by content.

    Args:
        rows: What each row repeats of its sample.
        samples: Those to choose from.
        orders: For each row, the sample that its index or its position suggests.
        is_part: The split has further samples, which `limit` left out.
    """
    join = Join([None] * len(rows), {})
    placed: list[tuple[int, Sample]] = []
    for order in orders:
        suggested = [(number, sample) for number, sample in enumerate(order) if sample]
        allowed = [(number, sample) for number, sample in suggested if rows[number].may_be_of(sample)]
        if allowed and len(allowed) >= _ORDER_HOLDS * len(suggested):
            placed = allowed
            break
    for number, sample in placed:
        if rows[number].all_agree(sample):
            join.samples[number] = sample
    index = _Index(samples)
    _join_by_content(rows, index, join, Clues.all_agree, is_part=is_part)
    taken = {sample.id for sample in join.samples if sample}
    for number, sample in placed:
        if not join.samples[number] and sample.id not in taken:
            join.samples[number] = sample
            join.ambiguous.pop(number, None)
    _join_by_content(rows, index, join, Clues.may_be_of, is_part=is_part)
    _join_by_neighbours(samples, join)
    return join
