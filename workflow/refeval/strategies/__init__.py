"""The strategies: ways of asking a model more than once about a sample.

Planning imports this file, so a strategy is loaded only when it is named.
"""

from typing import TYPE_CHECKING

from refeval.core.registry import Registry

if TYPE_CHECKING:
    from refeval.strategies.base import Strategy


def _name_of(part: object) -> str | None:
    from refeval.strategies.base import Strategy

    return part.name if isinstance(part, type) and issubclass(part, Strategy) else None


def _shipped() -> list[type["Strategy"]]:
    from refeval.strategies.zoom import Zoom

    return [Zoom]


STRATEGIES: Registry[type["Strategy"]] = Registry("strategies", _shipped, _name_of)
