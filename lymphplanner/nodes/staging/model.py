"""The beta-binomial model of a dissection (Gönen et al. 2009), as applied by Zhao et al.

A patient with nodal disease has a per-node involvement probability drawn from Beta(alpha, beta).
Two distinct quantities follow:

- `missed_given_disease`: P(n nodes are all negative | disease).
- `occult_risk`: P(disease | n nodes are all negative), the complement of the staging score.
"""

from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError

MAX_NODES = 500
ALL_STAGES = "all"
THRESHOLD = 0.05
Z_95 = NormalDist().inv_cdf(0.975)

Floats = NDArray[np.float64]
Interval = tuple[float, float]
Triple = tuple[float, float, float]


class Method(StrEnum):
    """The estimator of alpha and beta, which are fitted to the node-positive patients."""

    TRUNCATED = "truncated"
    """Conditions on at least one positive node. Alpha is below 1 only if the counts identify it."""
    PUBLISHED = "published"
    """Ignores that the patients were selected by a positive node, and so understates misses."""


@dataclass(frozen=True)
class NodeCount:
    """The numbers of examined and positive nodes in a specimen, formatted as `1/12`."""

    examined: int
    positive: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.examined <= MAX_NODES:
            raise InputError(f"The nodes examined must be 0 to {MAX_NODES}, not {self.examined}.")
        if self.positive < 0:
            raise InputError(f"The number of positive nodes cannot be negative ({self.positive}).")
        if self.positive > self.examined:
            raise InputError(
                f"More nodes are positive ({self.positive}) than were examined ({self.examined})."
            )

    def __str__(self) -> str:
        return f"{self.positive}/{self.examined}"


@dataclass(frozen=True)
class BetaBinomial:
    alpha: float
    beta: float
    alpha_interval: Interval | None = None
    beta_interval: Interval | None = None

    def __post_init__(self) -> None:
        if not (0 < self.alpha < np.inf and 0 < self.beta < np.inf):
            raise InputError(
                f"alpha and beta must be finite and above 0; got {self.alpha}, {self.beta}."
            )

    def __str__(self) -> str:
        pairs = ("alpha", self.alpha, self.alpha_interval), ("beta", self.beta, self.beta_interval)
        return ", ".join(
            f"{name} {value:.5g}" + (" ({:.4g}-{:.4g})".format(*interval) if interval else "")
            for name, value, interval in pairs
        )

    def compute_miss_probability(self, examined: int) -> float:
        """Return P(all `examined` nodes are negative | disease)."""
        return float(np.exp(self.compute_log_miss_probabilities()[NodeCount(examined).examined]))

    def compute_log_miss_probabilities(self) -> Floats:
        """Return log P(all nodes are negative | disease) for 0 to `MAX_NODES` examined nodes."""
        node_indices = np.arange(MAX_NODES)
        return _accumulate_from_zero(
            np.log1p(-self.alpha / (self.alpha + self.beta + node_indices))
        )

    def compute_log_miss_gradients(self) -> Floats:
        """Return the log miss probability's gradient `[node count, 2]` in log (alpha, beta)."""
        node_indices = np.arange(MAX_NODES)
        total_term = _accumulate_from_zero(1 / (self.alpha + self.beta + node_indices))
        beta_term = _accumulate_from_zero(1 / (self.beta + node_indices))
        return np.column_stack([-self.alpha * total_term, self.beta * (beta_term - total_term)])


@dataclass(frozen=True)
class Stage:
    """The prevalence estimate for one T category, or for all patients."""

    name: str
    prevalence: float | None
    """The fraction with nodal disease, corrected for false-negative dissections."""
    problem: str = ""
    """The reason if `prevalence` is None."""
    patients: int | None = None
    observed: float | None = None
    """The observed node-positive fraction."""
    median_examined: float | None = None
    covariance: tuple[Triple, Triple, Triple] | None = None
    """The covariance of log alpha, log beta and logit prevalence."""

    def __post_init__(self) -> None:
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise InputError(f"prevalence must be between 0 and 1; got {self.prevalence}.")


@dataclass(frozen=True, eq=False)
class Curve:
    """A probability for 0 to `MAX_NODES` negative nodes, with an optional 95 % confidence band."""

    values: Floats
    band: tuple[Floats, Floats] | None

    def get_interval(self, examined: int) -> Interval | None:
        return self.band and (float(self.band[0][examined]), float(self.band[1][examined]))

    def find_required_count(self, threshold: float) -> int | None:
        """Return the smallest node count >= 1 whose value is below `threshold`, or None."""
        return _find_first_below(self.values, threshold)

    def find_required_count_interval(
        self, threshold: float
    ) -> tuple[int | None, int | None] | None:
        band = self.band
        return band and (
            _find_first_below(band[0], threshold),
            _find_first_below(band[1], threshold),
        )


@dataclass(frozen=True)
class Score:
    """The staging result for one patient with `examined` negative nodes. Probabilities are 0-1."""

    stage: str
    examined: int
    threshold: float
    missed_given_disease: float
    missed_given_disease_interval: Interval | None
    occult_risk: float
    occult_risk_interval: Interval | None
    nodal_staging_score: float
    nodes_needed: int | None
    """The smallest node count with `occult_risk` below `threshold`."""
    nodes_needed_interval: tuple[int | None, int | None] | None
    nodes_needed_given_disease: int | None
    """The smallest node count with `missed_given_disease` below `threshold`."""
    prevalence: float


@dataclass(frozen=True)
class StagingModel:
    """The staging parameters of one tumour site; they are not transferable to other sites."""

    name: str
    description: str
    spread: BetaBinomial
    stages: tuple[Stage, ...]
    caution: str = "The published method tends to understate what a dissection misses."
    credit: str = ""
    licence: str = ""

    @property
    def usable_stages(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in self.stages if stage.prevalence is not None)

    def get_stage(self, t_category: int | str) -> Stage:
        """Return the stage for `t_category`, given as a number or a name (`T2`, `all`).

        Raises `InputError` if the stage is absent or has no prevalence.
        """
        name = t_category if isinstance(t_category, str) else f"T{t_category}"
        stage = next((stage for stage in self.stages if stage.name == name), None)
        if stage is None or stage.prevalence is None:
            known = ", ".join(stage.name for stage in self.usable_stages) or "none"
            reason = f" {stage.problem}" if stage else ""
            cause = f"The parameter set {self.name!r} has no figure for {name}.{reason}"
            raise InputError(cause, advice=f"It covers: {known}.")
        return stage

    def compute_miss_curve(self) -> Curve:
        log_missed = self.spread.compute_log_miss_probabilities()
        covariance = next((stage.covariance for stage in self.stages if stage.covariance), None)
        if covariance is None:
            return Curve(np.exp(log_missed), None)
        half_width = _compute_half_width(
            self.spread.compute_log_miss_gradients(), np.array(covariance)[:2, :2]
        )
        band = np.exp(log_missed - half_width), np.exp(np.minimum(log_missed + half_width, 0))
        return Curve(np.exp(log_missed), band)

    def compute_occult_curve(self, t_category: int | str) -> Curve:
        """Return the occult risk of `t_category` by node count; index 0 is the corrected
        prevalence.
        """
        stage = self.get_stage(t_category)
        assert stage.prevalence is not None
        log_odds = (
            np.log(stage.prevalence / (1 - stage.prevalence))
            + self.spread.compute_log_miss_probabilities()
        )
        if stage.covariance is None:
            return Curve(_to_probability(log_odds), None)
        gradients = np.column_stack(
            [self.spread.compute_log_miss_gradients(), np.ones(MAX_NODES + 1)]
        )
        half_width = _compute_half_width(gradients, np.array(stage.covariance))
        return Curve(
            _to_probability(log_odds),
            (_to_probability(log_odds - half_width), _to_probability(log_odds + half_width)),
        )

    def score(self, t_category: int | str, examined: int, threshold: float = THRESHOLD) -> Score:
        """Score a patient of `t_category` whose `examined` nodes are all negative.

        `threshold` (0-1) is the risk at which required node counts are reported. Raises
        `InputError` for an unavailable stage or an out-of-range argument.
        """
        NodeCount(examined)
        missed, occult = self.compute_miss_curve(), self.compute_occult_curve(t_category)
        return Score(
            self.get_stage(t_category).name,
            examined,
            threshold,
            float(missed.values[examined]),
            missed.get_interval(examined),
            float(occult.values[examined]),
            occult.get_interval(examined),
            1 - float(occult.values[examined]),
            occult.find_required_count(threshold),
            occult.find_required_count_interval(threshold),
            missed.find_required_count(threshold),
            float(occult.values[0]),
        )


def _accumulate_from_zero(steps: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(steps)])


def _to_probability(log_odds: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -log_odds))


def _compute_half_width(gradients: Floats, covariance: Floats) -> Floats:
    """Return the half-width of the 95 % interval by the delta method."""
    return Z_95 * np.sqrt(np.maximum(np.einsum("ni,ij,nj->n", gradients, covariance, gradients), 0))


def _find_first_below(values: Floats, threshold: float) -> int | None:
    if not 0 < threshold < 1:
        raise InputError(
            f"The threshold must be between 0 and 1, not {threshold:g}.", advice="Write 0.05 or 5%."
        )
    below = np.flatnonzero(values[1:] < threshold)
    return int(below[0]) + 1 if below.size else None
