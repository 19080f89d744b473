"""Calibration of predicted risks against pathology in imaging-negative levels."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lymphplanner.risk.spread import Floats, Integers

LOW_RISK = 0.05
_BIN_EDGES = (0.0, 0.025, LOW_RISK, 0.10, 0.20, 1.0)
_RESAMPLES = 1000


@dataclass(frozen=True)
class CalibrationBin:
    """Observed and expected numbers of involved levels in one subset of the dissected levels."""

    label: str
    levels: int
    observed: int
    expected: float
    observed_low: float
    observed_high: float
    """The 95 % bootstrap interval (by patient) of the involved fraction (0-1)."""

    @property
    def ratio(self) -> float:
        """The observed/expected ratio; above 1, the model underestimates the risk."""
        return self.observed / self.expected

    @property
    def ratio_interval(self) -> tuple[float, float]:
        scale = self.levels / self.expected
        return self.observed_low * scale, self.observed_high * scale


@dataclass(frozen=True)
class Calibration:
    method: str
    """A description of the validation scheme."""
    patients: int
    log_loss: float
    overall: CalibrationBin
    low_risk: CalibrationBin | None
    """The levels with a predicted risk below `LOW_RISK`, which are candidates for sparing."""
    bins: tuple[CalibrationBin, ...]
    by_level: tuple[CalibrationBin, ...]
    by_centre: tuple[CalibrationBin, ...]
    remark: str = ""

    @property
    def summary(self) -> str:
        overall, low = self.overall, self.low_risk
        text = (
            f"{self.method}: pathology found disease in {overall.observed} of {overall.levels:,}"
            f" imaging-negative levels, where the model expected {overall.expected:.0f}"
            f" (ratio {overall.ratio:.2f})."
        )
        if low is not None:
            text += (
                f" Of the {low.levels:,} levels rated under 5 %, {low.observed} were involved and"
                f" {low.expected:.0f} expected (ratio {low.ratio:.2f})."
            )
        caveat = "Only dissected levels can be checked, and surgeons choose those."
        return " ".join(filter(None, (text, self.remark, caveat)))


def compute_log_loss(predicted: Floats, involved: Floats) -> float:
    """Return the mean binary cross-entropy (nats) of `predicted` against the labels `involved`."""
    likelihood = np.where(involved == 1, predicted, 1 - predicted)
    return float(-np.log(np.maximum(likelihood, 1e-12)).mean())


def count_failed_criteria(predicted: Floats, involved: Floats) -> int:
    """Return how many of three calibration criteria `predicted` fails against `involved`.

    The criteria: observed/expected is 0.85-1.15; at least 35 % of the levels have a risk below
    `LOW_RISK`; and observed/expected among those is at most 1.3.
    """
    low = predicted < LOW_RISK
    criteria = (
        0.85 <= involved.sum() / predicted.sum() <= 1.15,
        low.mean() >= 0.35,
        involved[low].sum() <= 1.3 * predicted[low].sum(),
    )
    return len(criteria) - sum(map(bool, criteria))


def compute_calibration(
    method: str,
    predicted: Floats,
    involved: Floats,
    *,
    patient: Integers,
    level: np.ndarray,
    centre: np.ndarray,
) -> Calibration:
    """Compare the probabilities `predicted` with the pathology labels `involved` (0 or 1).

    Every array has one entry per dissected level. `patient` gives the bootstrap clusters, and
    `level` and `centre` the strata. `method` describes the validation scheme in the report.
    """
    patient_index = np.unique(patient, return_inverse=True)[1]
    patients = int(patient_index.max()) + 1

    def make_bin(label: str, mask: np.ndarray) -> CalibrationBin:
        # Patients with the same numbers of levels and of involved ones are exchangeable.
        counts = [np.bincount(patient_index, mask * values, patients) for values in (1, involved)]
        unique_counts, frequencies = np.unique(counts, axis=1, return_counts=True)
        draws = np.random.default_rng(0).multinomial(patients, frequencies / patients, _RESAMPLES)
        levels, involved_counts = unique_counts @ draws.T
        low, high = np.quantile(involved_counts / np.maximum(levels, 1), (0.025, 0.975))
        observed, expected = int(involved[mask].sum()), float(predicted[mask].sum())
        return CalibrationBin(
            label, int(mask.sum()), observed, max(expected, 1e-9), float(low), float(high)
        )

    def make_bins(masks: dict[str, np.ndarray]) -> tuple[CalibrationBin, ...]:
        return tuple(make_bin(label, mask) for label, mask in masks.items() if mask.any())

    risk_ranges = {
        f"{100 * low:g}-{100 * high:g} %": (predicted >= low) & ((predicted < high) | (high == 1))
        for low, high in pairwise(_BIN_EDGES)
    }
    low_risk = make_bins({"rated under 5 %": predicted < LOW_RISK})
    return Calibration(
        method,
        patients,
        compute_log_loss(predicted, involved),
        make_bin("all", np.ones(len(predicted), dtype=bool)),
        low_risk[0] if low_risk else None,
        make_bins(risk_ranges),
        make_bins({str(name): level == name for name in np.unique(level)}),
        make_bins({str(name): centre == name for name in np.unique(centre)}),
    )
