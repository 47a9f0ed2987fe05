"""The stated limits on input. docs/files.md lists them."""

from refeval.core.errors import UserError

IMAGE_PIXELS = 100_000_000
MASK_PIXELS = 100_000_000
POLYGON_VERTICES = 100_000
ANSWER_CHARACTERS = 4_000_000
CAPTION_WORDS = 1_000
LINE_CHARACTERS = 64_000_000
NESTING_DEPTH = 64
CONFIG_VALUES = 100_000
SHAPES_PER_ANSWER = 10_000


def check_limit(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise UserError(f"{what}: {amount:,} is past the limit of {limit:,}.")
