"""Model families: each one's prompts, and what its coordinates mean.

The Snakefile imports this package, so it may use the standard library only.
"""

from refeval.families.family import Family, Spec
from refeval.families.formats import (
    PIXEL_LIMITS,
    coordinate_formats,
    covered_area,
    describe,
    resizes_as_qwen,
    seen_size,
    sent_size,
    within_limits,
)
from refeval.families.prompts import Prompt, Targets, family_prompt, framing, placeholders
from refeval.families.table import (
    DEFAULT_FAMILY,
    FAMILIES,
    families_in_name,
    family_of_model_type,
    family_over,
    get_family,
    guess_family,
)

__all__ = [
    "DEFAULT_FAMILY",
    "FAMILIES",
    "PIXEL_LIMITS",
    "Family",
    "Prompt",
    "Spec",
    "Targets",
    "coordinate_formats",
    "covered_area",
    "describe",
    "families_in_name",
    "family_of_model_type",
    "family_over",
    "family_prompt",
    "framing",
    "get_family",
    "guess_family",
    "placeholders",
    "resizes_as_qwen",
    "seen_size",
    "sent_size",
    "within_limits",
]
