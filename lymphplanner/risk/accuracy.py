"""The observation model: published diagnostic accuracy, and imaging accuracy fitted to pathology.

A *call* is 1 (positive), 0 (negative), 0.5 (equivocal) or NaN (not assessed).
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from lymphplanner.risk.posterior import Evidence
from lymphplanner.risk.spread import Floats, SpreadModel


class DiagnosticAccuracy(NamedTuple):
    """Sensitivity and specificity (0-1) of one diagnostic test."""

    sensitivity: float
    specificity: float
    sees_microscopic: bool = False

    def compute_likelihoods(self, calls: Floats) -> Floats:
        """Return `[2, *calls.shape]`: P(call | healthy) and P(call | involved)."""
        positive, negative = _split_calls(calls)
        return np.array(
            [
                (1 - self.specificity) ** positive * self.specificity**negative,
                self.sensitivity**positive * (1 - self.sensitivity) ** negative,
            ]
        )

    def compute_state_likelihoods(self, calls: Floats, states: int) -> Floats:
        """Return P(call | state) as `[states, *calls.shape]`, where `states` is 2 or 3."""
        rows = [0, 1] if states == 2 else [0, int(self.sees_microscopic), 1]
        return self.compute_likelihoods(calls)[rows]


PUBLISHED_ACCURACY = {
    "CT": DiagnosticAccuracy(0.81, 0.76),
    "MRI": DiagnosticAccuracy(0.81, 0.63),
    "PET": DiagnosticAccuracy(0.79, 0.86),
    "ultrasound": DiagnosticAccuracy(0.87, 0.86),
    "planning CT": DiagnosticAccuracy(0.81, 0.86),
    "imaging": DiagnosticAccuracy(0.81, 0.86),
    "FNA": DiagnosticAccuracy(0.80, 0.98, sees_microscopic=True),
    "pathology": DiagnosticAccuracy(1.0, 1.0, sees_microscopic=True),
}
"""The values used in the spread-model papers, from the meta-analyses of de Bondt et al. (2007) and
Kyzas et al. (2008). `imaging` is the consensus of all imaging modalities."""

_ADJACENT_LEVELS = (
    ("I", "II"),
    ("II", "III"),
    ("III", "IV"),
    ("II", "V"),
    ("III", "V"),
    ("IV", "V"),
)
"""Adjacent levels, between which radiology and pathology may assign a node differently."""


@dataclass(frozen=True)
class ImagingAccuracy:
    """Parameters of the observation model for a merged imaging call, each `[side, level, batch]`.

    The five background rates are probabilities of disease that the Markov chain does not generate.
    They are zero in a purely Markov model.
    """

    sensitivity: Floats
    specificity: Floats
    background: Floats
    """The constant rate."""
    stray: Floats
    """An additional rate, scaled by the prior probability of any disease on that side."""
    same_side: Floats
    """An additional rate if another level on the same side is positive."""
    neighbour: Floats
    """An additional rate per adjacent positive level."""
    own_call: Floats
    """An additional rate if the level itself is positive on imaging."""

    @staticmethod
    def without_background(sensitivity: Floats, specificity: Floats) -> ImagingAccuracy:
        """Return an accuracy with `sensitivity`, `specificity` and zero background rates."""
        zero = np.zeros_like(sensitivity)
        return ImagingAccuracy(sensitivity, specificity, zero, zero, zero, zero, zero)

    def to_array(self) -> Floats:
        """Return the fields in declaration order as one array `[field, side, level, batch]`."""
        return np.array([getattr(self, field.name) for field in fields(self)])


def select_best_published_accuracy(scans: Mapping[str, Floats], imaging: Floats) -> ImagingAccuracy:
    """Return, per level, the highest published accuracy among the concordant modalities.

    `scans` maps modality names to calls, and `imaging` is their merged call; all are `[side, level,
    batch]`. A modality is concordant where its call equals `imaging`.
    """
    sensitivity_specificity = np.full((2, *imaging.shape), 0.5)
    for name in sorted(scans, key=lambda name: sum(PUBLISHED_ACCURACY[name][:2])):
        published = np.reshape(PUBLISHED_ACCURACY[name][:2], (2, 1, 1, 1))
        sensitivity_specificity = np.where(
            scans[name] == imaging, published, sensitivity_specificity
        )
    return ImagingAccuracy.without_background(*sensitivity_specificity)


def compute_evidence(
    model: SpreadModel,
    accuracy: ImagingAccuracy,
    imaging: Floats,
    side_involvement: Floats,
    *,
    central: Floats | np.ndarray | bool = False,
    direct_likelihoods: Floats | None = None,
    background_calls: Floats | None = None,
    log_odds_ratio: Floats | None = None,
) -> Evidence:
    """Convert the calls `imaging[side, level, ...]` to likelihoods per level state of `model`.

    The trailing axes of `imaging` broadcast against the batch axis of `accuracy`.
    `side_involvement[side, ...]` is the prior probability of any disease on each side.
    `direct_likelihoods[2, side, level, ...]` is P(non-imaging findings | healthy, involved).
    `background_calls` activates the background rates, and defaults to `imaging`.
    `log_odds_ratio[side, ...]` is the covariates' effect on the levels that are not positive.
    Where `central` is true, both sides use the ipsilateral accuracy and odds ratio.
    """
    stacked_accuracy = accuracy.to_array()
    stacked_accuracy = stacked_accuracy.reshape(
        *stacked_accuracy.shape[:3], *(1,) * (imaging.ndim - 3), -1
    )
    sensitivity, specificity = np.clip(stacked_accuracy[:2], 1e-12, 1 - 1e-12)
    ratios = [sensitivity / (1 - specificity), (1 - sensitivity) / specificity]
    log_terms = np.concatenate([np.log(ratios), np.log1p(-stacked_accuracy[2:])])
    if np.any(central):
        log_terms = np.where(central, log_terms[:, :1], log_terms)
    positive, negative = _split_calls(imaging)
    ratio = np.exp(positive * log_terms[0] + negative * log_terms[1])

    positive_calls = positive if background_calls is None else _split_calls(background_calls)[0]
    same_side_positive = np.minimum(positive_calls.sum(axis=1, keepdims=True) - positive_calls, 1)
    adjacent_positive_count = np.einsum(
        "uv,sv...->su...", _build_adjacency_matrix(model.graph.levels), positive_calls
    )
    no_background = np.exp(
        log_terms[2]
        + side_involvement[:, None] * log_terms[3]
        + same_side_positive * log_terms[4]
        + adjacent_positive_count * log_terms[5]
        + positive * log_terms[6]
    )

    if_healthy, if_involved = (1.0, 1.0) if direct_likelihoods is None else direct_likelihoods
    if log_odds_ratio is not None:
        by_side = np.where(central, log_odds_ratio[:1], log_odds_ratio)[:, None]
        if_involved = if_involved * np.exp((1 - positive) * by_side)
    truly_healthy = no_background * if_healthy
    healthy = truly_healthy + (1 - no_background) * if_involved
    microscopic = [np.ones_like(healthy) * if_involved] if model.three_states else []
    weights = np.stack(np.broadcast_arrays(healthy, *microscopic, ratio * if_involved), axis=2)
    return Evidence(weights, truly_healthy / np.maximum(healthy, 1e-300))


def _split_calls(calls: Floats) -> tuple[Floats, Floats]:
    """Return the positive and negative exponents of `calls`; both are 0 where a call is NaN."""
    assessed = calls == calls
    return np.where(assessed, calls, 0.0), np.where(assessed, 1 - calls, 0.0)


def _build_adjacency_matrix(levels: tuple[str, ...]) -> Floats:
    adjacent = [
        [(a, b) in _ADJACENT_LEVELS or (b, a) in _ADJACENT_LEVELS for b in levels] for a in levels
    ]
    return np.array(adjacent, dtype=float)
