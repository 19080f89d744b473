"""Parse the assignment of levels and structures to doses."""

import re
from collections.abc import Iterable

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import parse_levels

_ASSIGNMENT = re.compile(
    r"[\s,;]*([^=]+?)\s*=\s*(\d+(?:[.,]\d+)?)\s*(c?gy)?(?:[\s,;]+|$)", re.IGNORECASE
)
_MAX_DOSE_GY = 100


def parse_dose_levels(texts: Iterable[str]) -> dict[Level | str, float]:
    """Parse `texts` such as `L-III=63`, `L-III,L-IVa=63 Gy` or `Muscle=6300` into doses in Gy, by
    level or else by ROI name.

    Raises `InputError` for invalid syntax, or two doses for one level.
    """
    doses_gy: dict[Level | str, float] = {}
    for text in texts:
        start = 0
        while start < len(text) or not text:
            if (match := _ASSIGNMENT.match(text, start)) is None:
                advice = "Write a level and a dose in Gy, such as L-III=63."
                raise InputError(f"Cannot read the dose level {text!r}.", advice=advice)
            value, start = float(match[2].replace(",", ".")), match.end()
            dose_gy = value / 100 if value > _MAX_DOSE_GY else value
            for subject in _parse_subjects(match[1]):
                if doses_gy.setdefault(subject, dose_gy) != dose_gy:
                    raise InputError(f"{subject} is given two dose levels.")
    return doses_gy


def _parse_subjects(text: str) -> Iterable[Level | str]:
    try:
        return sorted(parse_levels(text)) or [text]
    except InputError:
        return [text]
