"""The distribution of disease between the two sublevels of an involved level.

An involved level has one of three patterns: sublevel a only, b only, or both. Their probabilities
are a multinomial logistic function of the site group and of that side's imaging calls.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lymphplanner.anatomy.tumour import SiteGroup
from lymphplanner.risk.spread import Floats

SPLIT_LEVELS = ("I", "II", "V")
"""The levels for which cohorts record the sublevels a and b."""
PATTERNS = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
"""`[pattern, sublevel]`: 1 where the pattern involves the sublevel."""
FEATURES = (
    "intercept",
    "oral cavity",
    "oropharynx",
    "other site",
    "another level positive",
    "level positive",
    "level not imaged",
    "a positive",
    "b positive",
)


@dataclass(frozen=True)
class SublevelModel:
    coefficients: Mapping[str, Floats]
    """By level name, for a subset of `SPLIT_LEVELS`: logits `[feature, pattern, sample]`."""

    def compute_pattern_probabilities(self, name: str, features: Floats) -> Floats:
        """Return P(pattern | level `name` is involved) as `[pattern, ..., sample]`.

        `features` is `[feature, ...]`, from `build_features`.
        """
        logits = np.einsum("f...,fps->p...s", features, self.coefficients[name])
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)


def build_features(
    site_group: np.ndarray | str,
    level_calls: Floats,
    index: int,
    sublevel_calls: Floats | None,
) -> Floats:
    """Return the `FEATURES` of the level at `index` as `[feature, side, patient]`.

    `site_group` holds values of `SiteGroup`. The imaging calls are `level_calls[side, level,
    patient]` and `sublevel_calls[side, sublevel, patient]`; the latter is None if findings do not
    distinguish the sublevels.
    """
    positive = np.nan_to_num(level_calls)
    is_oral, is_oropharynx = (
        np.equal(site_group, group.value) for group in (SiteGroup.ORAL_CAVITY, SiteGroup.OROPHARYNX)
    )
    columns = np.broadcast_arrays(
        1.0,
        is_oral,
        is_oropharynx,
        ~(is_oral | is_oropharynx),
        np.minimum(positive.sum(axis=1) - positive[:, index], 1),
        positive[:, index],
        np.isnan(level_calls[:, index]),
        *((0.0, 0.0) if sublevel_calls is None else np.nan_to_num(sublevel_calls).swapaxes(0, 1)),
    )
    return np.array(columns, dtype=float)
