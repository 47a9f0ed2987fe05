"""Joining the rows of a predictions file to their samples: by id, checked against what else a row holds."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from refeval.benchmarks.base import PredictionFormat
from refeval.benchmarks.split import Split
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.records import Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.numbers import to_id
from refeval.files.rows import Row
from refeval.files.shapes import CORNERS
from refeval.importers.matching import Clues, image_key, join_rows, words
from refeval.importers.result_files import is_batch_output, is_click_log
from refeval.importers.truth import is_resized_truth, numbers_in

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
        truth = _first(row, ["bbox"]) or [row.fields.get(name) for name in CORNERS]
    numbers = numbers_in(truth) if truth is not None else []
    echo = row.fields.get("answer")
    return Clues(
        image if isinstance(image, str) and len(image) <= _LONGEST_NAME else None,
        prompt if isinstance(prompt, str) else None,
        tuple(numbers) if len(numbers) == 4 else None,
        echo[:500] if isinstance(echo, str) and prompt is None else "",
    )


def _agrees(clues: Clues, sample: Sample) -> bool:
    """Whether a row agrees with the sample of its id. Its true box may be for a slightly resized image."""
    return clues.may_be_of(sample) or bool(
        clues.truth and not clues.image and is_resized_truth(clues.truth, sample)
    )


Joined = Sequence[tuple[Row, Clues, Sample]]
_OTHER_RUN = (
    "So this run is not of that split: check the benchmark, split and source. "
    "To score it there regardless, keep only each row's `id` and answer."
)


def _has_other_truth(row: Row, sample: Sample) -> bool:
    """Whether a row's differing box is surely meant as the truth: a plain `bbox` may be the answer."""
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
        """The ids, with wrong ones corrected. None if the rows are this split's, but numbered otherwise."""
        checked = [n for n, each in enumerate(clues) if each.can_be_checked and ids[n] not in self.left_out]
        stated = {n: self._by_id.get(ids[n]) for n in checked}
        doubtful = [n for n, sample in stated.items() if not (sample and _agrees(clues[n], sample))]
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
