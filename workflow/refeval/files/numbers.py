"""Numbers as people and spreadsheets write them."""

import contextlib
import math
import re
from collections.abc import Iterable

from refeval.core.errors import UserError, excerpt

_BLANK_GROUPING = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
# The minus sign, and the full-width digits and marks of East Asian keyboards.
_PLAIN_SIGNS = {0x2212: "-", **{ord(sign) + 0xFEE0: sign for sign in "+,-.0123456789"}}
_WHOLE_WITH_MARK = re.compile(r"^(\d+)[.,]00?$")
TRUE_WORDS = ("true", "yes", "y", "1", "1.0")
_LARGEST_COUNT = 10**9
_OTHER = {",": ".", ".": ","}


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves. `1,234` and `7` prove none."""
    last = max(",.", key=text.rfind)
    if last not in text or not text.strip()[-1].isdigit():
        return None
    if _GROUPED[last].fullmatch(text.strip()):
        return _OTHER[last] if text.count(last) > 1 else None
    return last


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """The one decimal mark that a table's numbers prove, if any."""
    marks = set(map(_decimal_mark, cells)) - {None}
    return marks.pop() if len(marks) == 1 else None


def to_number(value: object, table_mark: str | None = None) -> float:
    """Read a number, or a string that spells one. NaN and infinity are left to the caller."""
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return float(value)
        if isinstance(value, str):
            return _spelled_number(value, table_mark)
    except (ValueError, OverflowError):
        pass
    raise UserError(f"{excerpt(value)} is not a number.")


def _spelled_number(value: str, table_mark: str | None) -> float:
    text = _BLANK_GROUPING.sub("", value.translate(_PLAIN_SIGNS).strip().lstrip("'"))
    mark = _decimal_mark(text) or table_mark
    if mark is None and "," in text:
        raise UserError(
            f"{excerpt(value)} could have a decimal comma or a thousands separator. "
            "Write it with a decimal point and no separator."
        )
    mark = mark or "."
    whole, _, fraction = text.partition(mark)
    if "_" in text or (_OTHER[mark] in whole and not _GROUPED[_OTHER[mark]].fullmatch(whole)):
        raise ValueError(text)
    return float(whole.replace(_OTHER[mark], "") + ("." + fraction if fraction else ""))


def to_count(value: object) -> int | None:
    """None for what is no count. A count has no decimals, so `1,024` and `1.024` are one."""
    for mark in ",.":
        with contextlib.suppress(UserError):
            if (number := to_number(value, mark)).is_integer() and 0 <= number <= _LARGEST_COUNT:
                return int(number)
    return None


def to_id(value: object) -> str:
    """An id as text: 7, 7.0 and "7" are one id."""
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise UserError(f"{excerpt(value)} is not an id; write a number or a text.")
    # pandas and spreadsheets write 7.0 for 7. They write no more zeros, and 1.000 may be a thousand.
    return _WHOLE_WITH_MARK.sub(r"\1", str(value).translate(_PLAIN_SIGNS).strip())


def to_flag(value: object) -> bool:
    spelled = str(value).strip().lower()
    if spelled in TRUE_WORDS:
        return True
    if spelled in ("false", "no", "n", "0", "0.0"):
        return False
    raise UserError(f"{excerpt(value)} is neither true nor false.")
