"""argparse keeps only the last of a flag that is given twice. Here lists add up, and the rest is refused."""

import argparse
from collections.abc import Callable
from typing import Any


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if option_string and earlier is not self.default:
            if self.nargs in ("+", "*"):
                values = [*earlier, *values]
            elif earlier != values:
                raise argparse.ArgumentError(self, "it is given twice, with different values. Give it once.")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.register("action", None, _Once)
        self._deferred: list[Callable[[argparse.ArgumentParser], None]] = []

    def add_when_used(self, add_flags: Callable[[argparse.ArgumentParser], None]) -> None:
        """For flags that take a while to make, so that other commands and --help do not wait for them."""
        self._deferred.append(add_flags)

    def parse_known_args(self, *arguments: Any, **keywords: Any) -> Any:
        while self._deferred:
            self._deferred.pop(0)(self)
        return super().parse_known_args(*arguments, **keywords)
