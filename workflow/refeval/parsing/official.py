"""How a benchmark's authors read an answer, flaws included. Never under protocol `standard`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from refeval.core.geometry import Box

if TYPE_CHECKING:
    from refeval.core.records import Prediction, Sample

_LARGEST = 1e9  # far past any image; areas stay finite below it


@dataclass(frozen=True, kw_only=True)
class OfficialParser:
    # From an answer's text, its sample and our `Parser`. Where it gives None, that parser reads the answer.
    parse: Callable[[str, "Sample", Any], "Prediction | None"] | None = None
    # Applied to every prediction that was read, from text or from geometry.
    adjust: Callable[["Prediction", "Sample"], "Prediction"] | None = None
    uses_truth: bool = False  # the authors choose an answer's scale by it
    follow_up: str | None = None  # what the authors say to a model whose answer they cannot read


def to_coordinates(values: Sequence[object]) -> list[float] | None:
    """None unless every value can be a coordinate."""
    try:
        numbers = [float(value) for value in values]  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if all(abs(number) < _LARGEST for number in numbers) else None


def to_box(value: object) -> Box | None:
    """None unless the value is a list of four coordinates."""
    numbers = to_coordinates(value) if isinstance(value, list | tuple) and len(value) == 4 else None
    return (numbers[0], numbers[1], numbers[2], numbers[3]) if numbers else None
