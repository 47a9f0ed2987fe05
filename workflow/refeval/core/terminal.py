"""What a terminal is shown: bold, underlined and dim text, and no chatter of other libraries."""

import os
import re
import sys

_STYLE = re.compile(r"\x1b\[\d+m")


def bold(text: str) -> str:
    return text and f"\x1b[1m{text}\x1b[0m"


def underlined(text: str) -> str:
    return f"\x1b[4m{text}\x1b[0m"


def dim(text: str) -> str:
    """Line by line, so that a pager may start anywhere."""
    return "\n".join(line and f"\x1b[2m{line}\x1b[0m" for line in text.split("\n"))


def unstyled(text: str) -> str:
    return _STYLE.sub("", text)


def quiet_the_hub() -> None:
    """Its warnings, such as the advice to log in, would come first. Call it before the hub is imported."""
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def shows_styles() -> bool:
    """Whether the standard output is a terminal whose user wants them. See no-color.org."""
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
