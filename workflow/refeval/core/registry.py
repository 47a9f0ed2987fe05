"""The one way in which benchmarks, backends, scorers and families are found.

Each kind has a `Registry` in its own package. It holds what refeval ships, and what installed packages
declare under the entry-point group `refeval.<kind>`. Nothing is imported before it is asked for.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from refeval.core.errors import UserError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")


@dataclass(frozen=True)
class Plugin:
    """Where a part that refeval does not ship comes from."""

    package: str
    version: str
    module: str


@functools.cache
def _entry_points() -> Any:
    """All groups at once, since each call reads every installed package's metadata."""
    from importlib.metadata import entry_points

    return entry_points()


def declared_in(package: str, name: str = "") -> Iterator[Any]:
    """Every value of every subpackage, so that a new one needs no entry in any list.

    With `name`, only of the subpackages whose names it starts with, as `refcoco+` does with `refcoco`.
    """
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if module.ispkg and (not name or name.replace("-", "_").startswith(module.name)):
            yield from vars(importlib.import_module(f"{package}.{module.name}")).values()


class Registry(Mapping[str, T], Generic[T]):
    """Parts by name. A plugin's wins, so that a later release that ships the same name changes nothing."""

    def __init__(
        self,
        kind: str,
        candidates: Callable[[], Iterable[Any]],
        name_of: Callable[[object], str | None],
        likely: Callable[[str], Iterable[Any]] = lambda name: (),
    ) -> None:
        """`name_of` gives a part's name, or None for another kind of object, as `candidates` may hold.

        `likely` gives the candidates to look at first for a name, so that a job need not import them all.
        """
        self._group = f"refeval.{kind}"
        self._candidates = candidates
        self._name_of = name_of
        self._among_likely: Callable[[str], T | None] = functools.cache(
            lambda name: next((part for part in likely(name) if name_of(part) == name), None)
        )

    @functools.cached_property
    def _shipped(self) -> dict[str, T]:
        return {name: part for part in self._candidates() if (name := self._name_of(part))}

    @functools.cached_property
    def _declared(self) -> dict[str, list["EntryPoint"]]:
        declared: dict[str, list[EntryPoint]] = {}
        for entry_point in _entry_points().select(group=self._group):
            declared.setdefault(entry_point.name, []).append(entry_point)
        return declared

    def plugin(self, name: str) -> Plugin | None:
        found = [
            Plugin(entry_point.dist.name, entry_point.dist.version, entry_point.module)
            for entry_point in self._declared.get(name, ())
            if entry_point.dist
        ]
        if len(found) > 1:
            packages = " and ".join(sorted(plugin.package for plugin in found))
            raise UserError(f"{packages} each add {name!r} to {self._group}. Uninstall all but one.")
        return found[0] if found else None

    def __getitem__(self, name: str) -> T:
        plugin = self.plugin(name)
        if plugin is None:
            if "_shipped" not in vars(self) and (likely := self._among_likely(name)):
                return likely
            return self._shipped[name]
        entry_point = self._declared[name][0]
        origin = f"The package {plugin.package} adds {name!r} to {self._group}, but {entry_point.value}"
        try:
            part: T = entry_point.load()
        except Exception as error:  # it is the plugin's own code
            raise UserError(f"{origin} cannot be imported ({type(error).__name__}: {error}).") from None
        if self._name_of(part) != name:
            raise UserError(f"{origin} is of another kind, or has another name.")
        return part

    def __contains__(self, name: object) -> bool:
        return name in self._declared or name in self._shipped

    def __iter__(self) -> Iterator[str]:
        return iter({**self._shipped, **self._declared})

    def __len__(self) -> int:
        return len({*self._shipped, *self._declared})

    def working(self) -> list[T]:
        """Every part that loads. A broken plugin stops only the runs that name it."""
        parts = []
        for name in self:
            try:
                parts.append(self[name])
            except UserError:
                continue
        return parts
