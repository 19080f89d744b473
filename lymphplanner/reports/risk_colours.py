"""The risk colour map, shared by the CT viewer, the neck diagram and the report."""

import math
from functools import cache

import numpy as np

Colour = tuple[int, int, int]

MIN_RISK, MAX_RISK = 0.01, 0.5
"""The range of the logarithmic scale."""
LEGEND = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
NO_MODEL: Colour = (150, 150, 150)
POSITIVE: Colour = (214, 60, 200)
"""Magenta, which differs from the red of the high-dose CTV and from the colours of the GTVs."""

_STEP_COUNT = 17
"""Ten steps per decade, so that a small change of risk causes no repaint."""
_VIRIDIS = ((65, 68, 135), (42, 120, 142), (34, 168, 132), (122, 209, 81), (253, 231, 37))
"""Viridis without its darkest fifth. Its monotonic lightness is safe for colour-blind readers."""


def get_risk_colour(risk: float | None) -> Colour:
    """Return the RGB colour of the probability `risk` on a logarithmic scale; `NO_MODEL` for
    None.
    """
    if risk is None:
        return NO_MODEL
    position = math.log(max(risk, MIN_RISK) / MIN_RISK, MAX_RISK / MIN_RISK)
    return _compute_step_colour(round(position * _STEP_COUNT))


@cache
def _compute_step_colour(step: int) -> Colour:
    position = step / _STEP_COUNT
    stops = np.linspace(0, 1, len(_VIRIDIS))
    red, green, blue = (round(np.interp(position, stops, part)) for part in np.transpose(_VIRIDIS))
    return red, green, blue


def get_text_colour(colour: Colour) -> Colour:
    """Return black or white, whichever has more contrast with the background `colour`."""
    return (0, 0, 0) if np.dot(colour, (0.299, 0.587, 0.114)) > 135 else (255, 255, 255)
