"""Compare a fitted miss probability with the observed node-positive rate by node yield.

Alpha and beta are fitted to the node-positive patients alone. If small dissections miss as much
disease as they imply, the node-positive rate must rise with the yield accordingly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from lymphplanner.nodes.staging.cohort import Dissections
from lymphplanner.nodes.staging.model import BetaBinomial

_SIGNIFICANCE_LEVEL = 0.001
_MAX_RATE_DIFFERENCE = 0.1


@dataclass(frozen=True)
class YieldGroup:
    """The node-positive rates (0-1) of one quintile of the examined node count."""

    median_examined: float
    patients: int
    observed: float
    expected: float


@dataclass(frozen=True)
class YieldCheck:
    groups: tuple[YieldGroup, ...]
    p_value: float | None
    """From a chi-square test of observed against expected; None if there is only one group."""

    @property
    def is_contradicted(self) -> bool:
        """Whether the difference is both significant and over 10 points in some group."""
        difference = max(abs(group.observed - group.expected) for group in self.groups)
        is_significant = self.p_value is not None and self.p_value < _SIGNIFICANCE_LEVEL
        return is_significant and difference > _MAX_RATE_DIFFERENCE

    def __str__(self) -> str:
        rates = ", ".join(
            f"{group.observed:.0%} ({group.expected:.0%}) at {group.median_examined:g}"
            for group in self.groups
        )
        test = "" if self.p_value is None else f"; p = {self.p_value:.2g}"
        return f"Node-positive rate, observed (expected): {rates} nodes{test}."


def check_yield(spread: BetaBinomial, cohort: Dissections) -> YieldCheck:
    """Return the rates of `cohort` against those that `spread` implies within each T category."""
    is_positive = cohort.positive > 0
    detected = -np.expm1(spread.compute_log_miss_probabilities())[cohort.examined]
    _, strata = np.unique(cohort.t_category, return_inverse=True)
    prevalences = np.bincount(strata, is_positive) / np.bincount(strata, detected)
    rates = np.minimum(prevalences[strata] * detected, 1)
    edges = np.quantile(cohort.examined, [0.2, 0.4, 0.6, 0.8])
    quintiles = np.searchsorted(edges, cohort.examined)
    groups, chi_square = [], 0.0
    for mask in (quintiles == quintile for quintile in np.unique(quintiles)):
        observed, expected = is_positive[mask], rates[mask]
        variance = max(expected @ (1 - expected), 1)
        chi_square += (observed.sum() - expected.sum()) ** 2 / variance
        median = float(np.median(cohort.examined[mask]))
        groups.append(
            YieldGroup(median, len(observed), float(observed.mean()), float(expected.mean()))
        )
    p_value = float(chdtrc(len(groups) - 1, chi_square)) if len(groups) > 1 else None
    return YieldCheck(tuple(groups), p_value)
