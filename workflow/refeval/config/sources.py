"""A config's sources, one over another, and which of them a mistake stands in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from refeval.config.yaml_file import ConfigFile
from refeval.core.config_keys import ConfigError
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG, DEMO_CONFIG


def base_config() -> Path:
    """The file that others override: the working folder's, else the demo."""
    return DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else DEMO_CONFIG


class ConfigSources:
    """Later files, and then `overrides`, replace whole top-level keys."""

    def __init__(
        self, paths: Sequence[Path], overrides: Mapping[str, Any], overrides_name: str = "--config"
    ) -> None:
        self._last = paths[-1] if paths else overrides_name
        self._overrides_name = overrides_name
        self.values: dict[str, Any] = {}
        self._files: dict[str, ConfigFile | None] = {}
        for file in map(ConfigFile, paths):
            self._add(file.values, file)
        self._add(overrides, None)

    def _add(self, values: Mapping[str, Any], file: ConfigFile | None) -> None:
        for key, value in values.items():
            self.values[str(key).lower()], self._files[str(key).lower()] = value, file

    def inherited(self, path: Path) -> list[str]:
        """A note on the keys of this file that no later source has replaced."""
        keys = [key for key, file in self._files.items() if file and file.path == path]
        shown = [
            key if isinstance(self.values[key], list | dict) else f"{key}: {self.values[key]}" for key in keys
        ]
        return [f"Kept from {path}: {', '.join(shown)}."] if shown else []

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """Put the file and the line before the message of a mistake that the block finds."""
        try:
            yield
        except ConfigError as error:
            key = str(error.keys[0]) if error.keys else ""
            if key not in self._files:
                raise UserError(f"{self._last}: {error}") from None
            file = self._files[key]
            origin = f"{file.path}, line {file.line_of(error.keys)}" if file else self._overrides_name
            raise UserError(f"{origin}: {error}") from None
        except (UserError, OSError) as error:
            raise UserError(f"{self._last}: {error}") from None
