"""Joining the rows of a predictions file to their samples."""

import bisect
import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from refeval.benchmarks.base import PredictionFormat
from refeval.benchmarks.split import Split
from refeval.core import geometry
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.geometry import Box, Size
from refeval.core.records import Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.numbers import to_id
from refeval.files.rows import Row
from refeval.importers.result_files import is_batch_output, is_click_log

# Recognising the truth where a row of predictions repeats it, in whichever convention.

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e-?\d+)?")
_LONGEST_TEXT = 20_000
# How far rounding moves a number. Fractions are often written with two decimals.
_PIXEL_ROUNDING = 1.01
_FRACTION_ROUNDING = 0.0051


def numbers_in(value: object) -> list[float]:
    return [float(number) for number in _NUMBER.findall(str(value)[-_LONGEST_TEXT:])]


def _frames(truth: tuple[Box, ...], size: Size | None) -> Iterator[tuple[list[Box], float]]:
    """The true boxes in pixels, fractions and thousandths."""
    yield list(truth), _PIXEL_ROUNDING
    if size:
        width, height = size
        for scale, rounding in ((1, _FRACTION_ROUNDING), (1000, 2 * _PIXEL_ROUNDING)):
            yield [geometry.scale_box(box, scale / width, scale / height) for box in truth], rounding


@functools.lru_cache(maxsize=1 << 13)
def _spellings(truth: tuple[Box, ...], size: Size | None) -> list[tuple[list[float], float]]:
    return [
        (numbers, rounding)
        for boxes, rounding in _frames(truth, size)
        for numbers in (
            [n for box in boxes for n in box],
            [n for x1, y1, x2, y2 in boxes for n in (x1, y1, x2 - x1, y2 - y1)],
            [n for x1, y1, x2, y2 in boxes for n in (y1, x1, y2, x2)],
        )
    ]


def box_spellings(sample: Sample) -> list[tuple[list[float], float]]:
    """The numbers of the true boxes in each convention, with the error that rounding explains."""
    return _spellings(sample.boxes, sample.size)


def _gap(numbers: Sequence[float], spelling: Sequence[float], rounding: float) -> float:
    if len(numbers) != len(spelling):
        return math.inf
    return max((abs(a - b) for a, b in zip(numbers, spelling, strict=True)), default=0) / rounding


def distance_to_truth(numbers: Sequence[float], sample: Sample) -> float:
    """At most 1 where the numbers are the sample's true boxes, but for rounding."""
    near = (
        each
        for each in box_spellings(sample)
        if not (numbers and each[0]) or abs(numbers[0] - each[0][0]) <= each[1]
    )
    return min((_gap(numbers, *spelling) for spelling in near), default=math.inf)


def is_truth(numbers: Sequence[float], sample: Sample) -> bool:
    """Whether the numbers are the true boxes, or their centres."""
    return distance_to_truth(numbers, sample) <= 1 or any(
        _gap(numbers, [number for box in boxes for number in geometry.centre(box)], rounding) <= 1
        for boxes, rounding in _frames(sample.boxes, sample.size)
    )


def is_resized_truth(numbers: Sequence[float], sample: Sample) -> bool:
    """Rounding an image's sides to a model's patches moves its coordinates by a few percent."""
    truth = [number for box in sample.boxes for number in box]
    return len(numbers) == len(truth) and all(
        math.isclose(a, b, rel_tol=0.05, abs_tol=_PIXEL_ROUNDING) for a, b in zip(numbers, truth, strict=True)
    )


def text_is_truth(text: object, sample: Sample) -> bool:
    """A reference answer ends with the truth, perhaps in the slightly resized image that a model sees."""
    numbers = numbers_in(text)
    if not sample.boxes:
        return not numbers
    last = numbers[-4 * len(sample.boxes) :]
    if len(last) == 4 and geometry.iou((last[0], last[1], last[2], last[3]), sample.boxes[0]) >= 0.9:
        return True
    return is_truth(last, sample)


# Finding the sample that a row of predictions answers, from what the row repeats of it.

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

    def fit(self, sample: Sample) -> bool:
        """Nothing speaks against the sample."""
        checks = (self.same_image, self.same_expression, self.same_truth)
        return all(check(sample) is not False for check in checks) and self.allow(sample)

    def allow(self, sample: Sample) -> bool:
        """Copies of a benchmark differ in a word or a box, so one of the two is enough."""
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


def _misfit(clues: Clues, sample: Sample) -> tuple[float, ...]:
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
        ranked = [(_misfit(clues, sample), sample) for sample in allowed(clues._replace(echo=""))]
        least = min((misfit for misfit, _ in ranked), default=())
        best = [sample for misfit, sample in ranked if misfit == least]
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
    """Join by one of `orders` if the rows bear it out, and what is left by content.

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
        allowed = [(number, sample) for number, sample in suggested if rows[number].allow(sample)]
        if allowed and len(allowed) >= _ORDER_HOLDS * len(suggested):
            placed = allowed
            break
    for number, sample in placed:
        if rows[number].fit(sample):
            join.samples[number] = sample
    index = _Index(samples)
    _join_by_content(rows, index, join, Clues.fit, is_part=is_part)
    taken = {sample.id for sample in join.samples if sample}
    for number, sample in placed:
        if not join.samples[number] and sample.id not in taken:
            join.samples[number] = sample
            join.ambiguous.pop(number, None)
    _join_by_content(rows, index, join, Clues.allow, is_part=is_part)
    _join_by_neighbours(samples, join)
    return join


# The sample of each row: by its id where it has one, and always checked by what else the row holds.

ID_COLUMNS = ("id", "idx", "sent_id", "refexp_index", "question_id", "img_id", "ref_id", "custom_id")
_IMAGES = ("image", "image_path", "img_path", "img_filename", "file_name", "filename", "image_name")
_EXPRESSIONS = (
    "expression",
    "prompt_to_evaluate",
    "instruction",
    "normal_caption",
    "sent",
    "sents",
    "sentence",
)
_PROMPTS = (*_EXPRESSIONS, "question", "problem", "query", "prompt")
_TRUTHS = ("gt_bbox", "gt_box", "gt_bbox_xyxy", "gt_boxes", "true_boxes", "ground_truth", "solution")
CLUE_COLUMNS = ("index", *_IMAGES, *_PROMPTS, *_TRUTHS, "bbox")
_CORNERS = ("x1", "y1", "x2", "y2")
_OUR_FORMAT = PredictionFormat()
_LONGEST_NAME = 1024  # a longer `image` is the image itself, in base64


def id_column(row: Row, own: PredictionFormat | None) -> str | None:
    if is_batch_output(row.fields):
        return "custom_id"  # `id` is the request's
    names = (own.id_column, *ID_COLUMNS) if own and own.id_column else ID_COLUMNS
    return next((name for name in names if name in row.fields), None)


def _first(row: Row, names: Iterable[str | None]) -> object:
    fields = row.fields
    for name in names:
        if name in fields and row.has(name):
            return fields[name]
    return None


def _clues(row: Row, own: PredictionFormat | None, task: str) -> Clues:
    own = own or _OUR_FORMAT
    image = _first(row, (own.image_column, *_IMAGES))
    prompt = None if task in CAPTION_TASKS else _first(row, (own.expression_column, *_PROMPTS))
    # VLMEvalKit keeps the truth in `answer`.
    truth = _first(row, (own.truth_column, *_TRUTHS, "answer" if "prediction" in row.fields else None))
    # These may be the answer instead, and then the prompt still joins the row.
    if truth is None and (prompt or is_click_log(row.fields)):
        truth = _first(row, ["bbox"]) or [row.fields.get(name) for name in _CORNERS]
    numbers = numbers_in(truth) if truth is not None else []
    echo = row.fields.get("answer")
    return Clues(
        image if isinstance(image, str) and len(image) <= _LONGEST_NAME else None,
        prompt if isinstance(prompt, str) else None,
        tuple(numbers) if len(numbers) == 4 else None,
        echo[:500] if isinstance(echo, str) and prompt is None else "",
    )


def _bears_out(clues: Clues, sample: Sample) -> bool:
    """Enough for a row that has the sample's id. Its true box may be for a slightly resized image."""
    return clues.allow(sample) or bool(
        clues.truth and not clues.image and is_resized_truth(clues.truth, sample)
    )


Joined = Sequence[tuple[Row, Clues, Sample]]
_OTHER_RUN = (
    "So this run is not of that split: check the benchmark, split and source. "
    "To score it there regardless, keep only each row's `id` and answer."
)


def _has_other_truth(row: Row, sample: Sample) -> bool:
    """Of a row whose box differs. A plain `bbox` may be the answer, and fractions need the image's size."""
    return sample.size is not None and (is_click_log(row.fields) or _first(row, _TRUTHS) is not None)


def _is_foreign(row: Row, clues: Clues, sample: Sample) -> bool:
    has_other_truth = clues.same_truth(sample) is False and _has_other_truth(row, sample)
    return has_other_truth or clues.same_image(sample) is False


def _reworded(joined: Joined) -> Joined:
    """The rows that asked something else than their sample does.

    A prompt wraps every expression in the same words. Words that only one row adds make another expression.
    """

    def added_words(clues: Clues, sample: Sample) -> str:
        return re.sub(r"\d+", "", words(clues.prompt or "").replace(words(sample.expression), " ")).strip()

    added = [
        added_words(clues, sample) if clues.prompt and clues.prompt == _first(row, _EXPRESSIONS) else ""
        for row, clues, sample in joined
    ]
    counts = Counter(added)
    return [
        (row, clues, sample)
        for (row, clues, sample), extra in zip(joined, added, strict=True)
        if clues.same_expression(sample) is False or (extra and counts[extra] == 1 and len(joined) > 2)
    ]


def _relabelled(joined: Joined) -> Joined:
    """The rows whose true box is not their sample's."""
    compared = [each for each in joined if each[1].truth and each[2].boxes]
    differing = [
        (row, clues, sample)
        for row, clues, sample in compared
        if not (clues.same_truth(sample) or is_resized_truth(clues.truth or (), sample))
    ]
    if 2 * len(differing) <= len(compared):
        return differing
    return [(row, clues, sample) for row, clues, sample in differing if _has_other_truth(row, sample)]


@dataclass
class RowSamples:
    """Joins the rows of one file to the samples of one split."""

    split: Split
    samples: Sequence[Sample]
    left_out: Collection[str]
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._by_id = {sample.id: sample for sample in self.samples}

    def _warn(self, rows: Sequence[Row], problem: str) -> None:
        if rows:
            places = first_few([row.position for row in rows])
            self.warnings.append(f"{len(rows):,} {'row' if len(rows) == 1 else 'rows'} ({places}) {problem}")

    def _check_wording(self, joined: Joined) -> None:
        """Copies of a benchmark differ in a few rows. A run that differs in most is not of this split."""
        reworded = _reworded(joined)
        if 2 * len(reworded) > len(joined):
            row, clues, sample = reworded[0]
            raise UserError(
                f"{row.place}: the row asked {excerpt(clues.prompt, 160)} where {self.split} has "
                f"{excerpt(sample.expression)}. {len(reworded):,} of {len(joined):,} rows have another "
                f"expression. {_OTHER_RUN}"
            )

    def _warn_of_differences(self, joined: Joined) -> None:
        reworded = [row for row, _, _ in _reworded(joined)]
        self._warn(reworded, "with another expression than the sample of that target.")
        relabelled = [row for row, _, _ in _relabelled(joined)]
        self._warn(relabelled, f"with another true box than in {self.split}, whose own box counts.")

    def _all_clues(self, rows: Sequence[Row], formats: Sequence[PredictionFormat | None]) -> list[Clues]:
        clues = [_clues(row, own, self.split.task) for row, own in zip(rows, formats, strict=True)]
        named = {image_key(each.image) for each in clues if each.image}
        has_ids = id_column(rows[0], formats[0]) is not None
        is_numbered = has_ids or "index" in rows[0].fields
        if has_ids and len(rows) > 1 and len({each.prompt for each in clues}) == 1:
            clues = [each._replace(prompt=None) for each in clues]  # a template, which says nothing
        if named and is_numbered and named.isdisjoint(image_key(sample.image) for sample in self.samples):
            return [each._replace(image=None) for each in clues]  # a repackaged copy renames its images
        return clues

    def _by_content(self, rows: Sequence[Row], clues: Sequence[Clues]) -> list[str | None]:
        for row, each in zip(rows, clues, strict=True):
            if not each.can_be_checked:
                raise UserError(
                    f"{row.place}: `id` is missing (found: {excerpt(list(row.fields), 120)}). Without one, a "
                    "row needs its sample's `image`, `expression` or `gt_bbox`, to check the join by."
                )
        positions = range(len(rows))
        orders = [
            [self._by_id.get(str(row.fields.get("index"))) for row in rows],
            [self._by_id.get(str(position)) for position in positions],
            [] if self.left_out else self.samples[: len(rows)],
        ]
        join = join_rows(clues, self.samples, orders, is_part=bool(self.left_out))
        joined = [(rows[n], clues[n], sample) for n, sample in enumerate(join.samples) if sample]
        lost = [n for n in positions if not join.samples[n] and n not in join.ambiguous]
        if 2 * len(joined) <= min(len(rows) - len(self.left_out), len(self.samples)) or not joined:
            example = min(join.ambiguous) if len(join.ambiguous) > len(lost) else lost[0]
            raise UserError(
                f"{rows[example].place}: by its image, expression and true box, this row is of "
                f"{'several samples' if example in join.ambiguous else 'no sample'} of {self.split}. "
                f"Only {len(joined):,} of {len(rows):,} rows can be joined. "
                "Check the benchmark, split and source, or give each row its sample's `id`."
            )
        self._check_wording(joined)
        self._warn_of_differences(joined)
        self._warn([rows[n] for n in sorted(join.ambiguous)], "that could be of several samples, ignored.")
        if len(lost) > len(self.left_out):
            self._warn([rows[n] for n in lost], "of no sample, ignored. Is the file of another split?")
        return [sample.id if sample else None for sample in join.samples]

    def _checked_ids(
        self, rows: Sequence[Row], ids: Sequence[str], clues: Sequence[Clues]
    ) -> list[str] | None:
        """With wrong ones put right. None where the rows are this split's, but numbered otherwise."""
        checked = [n for n, each in enumerate(clues) if each.can_be_checked and ids[n] not in self.left_out]
        stated = {n: self._by_id.get(ids[n]) for n in checked}
        doubtful = [n for n, sample in stated.items() if not (sample and _bears_out(clues[n], sample))]
        # Under a limit, the rows of this part's samples may bear the ids of any others.
        tried = range(len(rows)) if self.left_out and doubtful else doubtful
        found = join_rows([clues[n] for n in tried], self.samples, is_part=bool(self.left_out)).samples
        misplaced = {
            n: sample for n, sample in zip(tried, found, strict=True) if sample and sample.id != ids[n]
        }
        is_mostly = 2 * min(len(misplaced), len(doubtful)) > min(len(checked), len(self.samples))
        if is_mostly and all(each.can_be_checked for each in clues):
            return None
        settled = {ids[n] for n in set(range(len(rows))).difference(doubtful)}
        moved = {n: misplaced[n] for n in doubtful if n in misplaced and misplaced[n].id not in settled}
        joined = {n: (rows[n], clues[n], sample) for n, sample in (stated | moved).items() if sample}
        self._check_wording(list(joined.values()))
        foreign = [n for n in doubtful if n in joined and n not in moved and _is_foreign(*joined[n])]
        if len(foreign) > max(1, len(checked) / 2):
            raise UserError(
                f"{rows[foreign[0]].place}: this row has another image or true box than the sample of its id "
                f"in {self.split}, as {len(foreign):,} of {len(checked):,} rows do. {_OTHER_RUN}"
            )
        self._warn(
            [rows[n] for n in moved], "with the id of another sample, joined by their content instead."
        )
        strays = [n for n in doubtful if n in joined and n in misplaced and n not in moved]
        self._warn(
            [rows[n] for n in strays],
            "with another image, expression or true box than the sample of that id. "
            "Is the file of another split or source?",
        )
        self._warn_of_differences([joined[n] for n in sorted(joined.keys() - set(strays))])
        return [moved[n].id if n in moved else each for n, each in enumerate(ids)]

    def ids(self, rows: Sequence[Row], formats: Sequence[PredictionFormat | None]) -> list[str | None]:
        """None for a row that is of no sample, and has been warned of."""
        if not rows:
            return []
        clues = self._all_clues(rows, formats)
        columns = [id_column(row, own) for row, own in zip(rows, formats, strict=True)]
        if not any(columns):
            return self._by_content(rows, clues)
        ids = []
        for row, column in zip(rows, columns, strict=True):
            with within(row.place):
                ids.append(to_id(row.required(column or "id")))
        if (checked := self._checked_ids(rows, ids, clues)) is not None:
            return list(checked)
        self.warnings.append(
            f"its `{columns[0]}` is not that of {self.split}, so its rows are joined by image, expression "
            "and true box."
        )
        return self._by_content(rows, clues)
