"""Discrimination and calibration metrics for held-out predictions of nodal metastasis."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Booleans = NDArray[np.bool_]
Indices = NDArray[np.intp]

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class IntervalEstimate:
    """A point estimate with its 95 % confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True)
class Performance:
    """Held-out metrics; a metric is None if a class that it requires has no nodes."""

    metastatic: int
    benign: int
    auc: IntervalEstimate | None
    sensitivity: IntervalEstimate | None
    specificity: IntervalEstimate | None
    brier: float

    def __str__(self) -> str:
        return (
            f"On {self.metastatic + self.benign} held-out nodes: AUC {self.auc}, "
            f"sensitivity {self.sensitivity}, specificity {self.specificity}."
        )


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's predictions for nodes that were excluded from its training."""

    label: Booleans
    probability: Floats
    positive: Booleans
    patient: Indices

    def select_nodes(self, node_mask: Booleans) -> Predictions:
        """Return the predictions of the nodes for which `node_mask` is true."""
        return Predictions(*(values[node_mask] for values in vars(self).values()))

    def compute_performance(self) -> Performance:
        label, positive = self.label, self.positive
        return Performance(
            int(label.sum()),
            int((~label).sum()),
            self.compute_auc() if label.any() and not label.all() else None,
            _estimate_proportion(positive[label]),
            _estimate_proportion(~positive[~label]),
            float(np.mean((self.probability - label) ** 2)),
        )

    def compute_auc(self) -> IntervalEstimate:
        """Return the AUC with DeLong's interval on the logit scale, clustered by patient."""
        auc, influence = self._compute_influence()
        error = self._compute_standard_error(influence)
        if error < 1e-9:
            # Perfect separation, or only ties: bound the AUC by the size of the minority class.
            lower_bound = 0.025 ** (1 / min(self.label.sum(), (~self.label).sum()))
            return IntervalEstimate(
                auc, float(auc * lower_bound), float(1 - (1 - auc) * lower_bound)
            )
        bounds = np.log(auc / (1 - auc)) + np.array([-_Z, _Z]) * error / (auc * (1 - auc))
        return IntervalEstimate(auc, *(1 / (1 + np.exp(-bounds))).tolist())

    def compute_auc_difference(self, other: Predictions) -> IntervalEstimate:
        """Return this model's AUC minus that of `other`, paired on the same nodes."""
        (auc, influence), (reference_auc, reference_influence) = (
            self._compute_influence(),
            other._compute_influence(),
        )
        gain, half_width = (
            auc - reference_auc,
            _Z * self._compute_standard_error(influence - reference_influence),
        )
        return IntervalEstimate(gain, gain - half_width, gain + half_width)

    def compute_roc_curve(self) -> tuple[Floats, Floats]:
        """Return the false and true positive rates in descending order of threshold."""
        thresholds = np.concatenate([[np.inf], np.unique(self.probability)[::-1]])
        return self._compute_positive_rate(thresholds, ~self.label), self._compute_positive_rate(
            thresholds, self.label
        )

    def compute_net_benefit(self, thresholds: Floats) -> Floats:
        """Return the net benefit at each probability in `thresholds` (Vickers and Elkin, 2006)."""
        prevalence = self.label.mean()
        true_positives = prevalence * self._compute_positive_rate(thresholds, self.label)
        false_positives = (1 - prevalence) * self._compute_positive_rate(thresholds, ~self.label)
        return true_positives - false_positives * thresholds / (1 - thresholds)

    def compute_calibration(self) -> list[tuple[float, IntervalEstimate]]:
        """Return the mean prediction and observed metastatic fraction in 2-10 quantile bins."""
        order = np.argsort(self.probability, kind="stable")
        groups = np.array_split(order, int(np.clip(len(order) // 30, 2, 10)))
        fractions = (
            (self.probability[g].mean(), _estimate_proportion(self.label[g])) for g in groups
        )
        return [(float(mean), fraction) for mean, fraction in fractions if fraction]

    def _compute_positive_rate(self, thresholds: Floats, node_mask: Booleans) -> Floats:
        return (
            1 - np.searchsorted(np.sort(self.probability[node_mask]), thresholds) / node_mask.sum()
        )

    def _compute_influence(self) -> tuple[float, Floats]:
        """Return the AUC and each node's influence-function value."""
        label, placement = self.label, np.zeros(len(self.label))
        for class_mask in (label, ~label):
            other_class_values, values = (
                np.sort(self.probability[~class_mask]),
                self.probability[class_mask],
            )
            ranks = np.searchsorted(other_class_values, values) + np.searchsorted(
                other_class_values, values, "right"
            )
            placement[class_mask] = ranks / (2 * len(other_class_values))
        auc = float(placement[label].mean())
        of_benign = (1 - placement - auc) / (~label).sum()
        return auc, np.where(label, (placement - auc) / label.sum(), of_benign)

    def _compute_standard_error(self, influence: Floats) -> float:
        sums = np.bincount(np.unique(self.patient, return_inverse=True)[1], influence)
        return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))


def _estimate_proportion(successes: Booleans) -> IntervalEstimate | None:
    """Return the mean of `successes` with its Wilson interval, or None if it is empty."""
    if not successes.size:
        return None
    fraction, shrinkage = float(successes.mean()), _Z**2 / successes.size
    centre = (fraction + shrinkage / 2) / (1 + shrinkage)
    half_width = float(np.sqrt(shrinkage * fraction * (1 - fraction) + shrinkage**2 / 4)) / (
        1 + shrinkage
    )
    return IntervalEstimate(
        fraction,
        min(max(centre - half_width, 0), fraction),
        max(min(centre + half_width, 1), fraction),
    )
