"""The sample browser: its server, its documents and exports, and the front end that report.html shares."""

import graphlib
import re
from pathlib import Path

STATIC = Path(__file__).with_name("static")
STYLE_SHEETS = ("base.css", "tables.css", "charts.css", "gallery.css", "scene.css", "detail.css", "print.css")

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def joined_styles() -> str:
    return "\n".join((STATIC / name).read_text("utf-8") for name in STYLE_SHEETS)


def joined_script(entry: str) -> str:
    """The module and all that it imports, as one. So no two modules may share a top-level name."""
    sources: dict[str, str] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = (STATIC / name).read_text("utf-8")
            pending += _IMPORT.findall(sources[name])
    order = graphlib.TopologicalSorter({name: _IMPORT.findall(text) for name, text in sources.items()})
    return "\n".join(_EXPORT.sub("", _IMPORT.sub("", sources[name])) for name in order.static_order())
