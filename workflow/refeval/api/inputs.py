"""The forms in which Python callers hold values and predictions."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.core.errors import UserError, excerpt

# Python arguments as the values that a config can hold.

Names = str | Sequence[str]


def listed(*given: Names) -> list[str]:
    """A name stands for a list of it."""
    return [name for names in given for name in ([names] if isinstance(names, str) else names)]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """With numpy's numbers, paths and the like made plain."""
    return dict(json.loads(json.dumps(values, default=_plain)))


# Predictions, as a file, rows, or bare answers.


def is_message(value: object) -> bool:
    return isinstance(value, Mapping) and ("role" in value or "content" in value)


def is_chat(value: object) -> bool:
    """Whether it is a message, or a list of them."""
    return is_message(value) or (isinstance(value, list | tuple) and any(map(is_message, value)))


@dataclass(frozen=True)
class Given:
    rows: Path | Sequence[Mapping[str, Any]] = ()  # a predictions file, or such a file's rows
    answers: Mapping[Any, Any] | Sequence[Any] = ()  # by id, or in the samples' order

    def answers_to(self, ids: Sequence[str]) -> Iterable[tuple[Any, Any]]:
        if isinstance(self.answers, Mapping):
            return self.answers.items()
        if len(self.answers) not in (0, len(ids)):
            raise UserError(
                f"predictions: {len(self.answers):,} answers without ids cannot be matched to {len(ids):,} "
                "samples. Give one for each, or rows such as {'id': 7, 'answer': '...'}."
            )
        return zip(ids, self.answers, strict=False)


def _frame_rows(frame: Any) -> list[dict[str, Any]]:
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    # An empty cell is a file's null.
    rows: list[dict[str, Any]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows


def given_predictions(predictions: Any) -> Given:
    if isinstance(predictions, Given):
        return predictions
    if isinstance(predictions, str | os.PathLike):
        return Given(rows=Path(predictions))
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    if pandas and isinstance(predictions, pandas.DataFrame):
        return Given(rows=_frame_rows(predictions))
    if pandas and isinstance(predictions, pandas.Series):
        return Given(answers=predictions.astype(object).where(predictions.notna(), None).to_dict())
    if isinstance(predictions, Mapping):
        return Given(answers=predictions)
    if isinstance(predictions, bytes) or not isinstance(predictions, Iterable):
        raise UserError(f"predictions: {excerpt(predictions)} is not a file, a list or a DataFrame.")
    items = list(predictions)
    is_row = [isinstance(item, Mapping) and "counts" not in item and not is_chat(item) for item in items]
    if any(is_row) and not all(is_row):
        raise UserError(f"predictions: item {is_row.index(False)} is not a row, as the others are.")
    return Given(rows=items) if any(is_row) else Given(answers=items)
