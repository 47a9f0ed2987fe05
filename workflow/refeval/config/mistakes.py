"""An error that knows which config key it is about."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from refeval.core.errors import UserError


class ConfigError(UserError):
    def __init__(self, keys: Sequence[str | int], problem: str) -> None:
        self.keys = list(keys)
        self.problem = problem
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        super().__init__(f"{path}: {problem}" if path else problem)


@contextmanager
def about(*keys: str | int) -> Iterator[None]:
    """Attribute the errors of a block to a key. Blocks nest."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError([*keys, *error.keys], error.problem) from None
    except UserError as error:
        raise ConfigError(keys, str(error)) from None
