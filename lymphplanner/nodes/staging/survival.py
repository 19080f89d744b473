"""External validation of the staging score: survival of node-negative patients by quartile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from lymphplanner.nodes.staging.cohort import Dissections
from lymphplanner.nodes.staging.fitting import MIN_STAGE_PATIENTS, group_by_stage
from lymphplanner.nodes.staging.model import ALL_STAGES, Floats, StagingModel


@dataclass(frozen=True, eq=False)
class Quartile:
    name: str
    """Q1 has the lowest scores."""
    examined: tuple[int, int]
    patients: int
    events: int
    times: Floats
    surviving: Floats
    """The Kaplan-Meier estimate from each of `times` on."""


@dataclass(frozen=True, eq=False)
class SurvivalComparison:
    stage: str
    quartiles: tuple[Quartile, ...]
    """Tied scores are in the same quartile, so there may be fewer than four."""
    chi_square: float
    p_value: float


def compare_quartiles(model: StagingModel, cohort: Dissections) -> list[SurvivalComparison]:
    """Compare survival in `cohort` between score quartiles, for each usable stage of `model`.

    The comparison is stratified because the T category affects both the score and survival.
    """
    if cohort.time is None or cohort.event is None:
        return []
    has_follow_up = (cohort.positive == 0) & ~np.isnan(cohort.time + cohort.event)
    groups = dict(group_by_stage(cohort))
    comparisons = []
    for stage in model.usable_stages:
        patient_mask = has_follow_up & groups[stage.name]
        if patient_mask.sum() < MIN_STAGE_PATIENTS or (
            stage.name == ALL_STAGES and len(groups) > 1
        ):
            continue
        examined, time = cohort.examined[patient_mask], cohort.time[patient_mask]
        event = cohort.event[patient_mask] == 1
        # Within one stage, the score rises with the number of nodes.
        quartile = np.searchsorted(np.quantile(examined, [0.25, 0.5, 0.75]), examined)
        members = {f"Q{number + 1}": quartile == number for number in np.unique(quartile)}
        if len(members) > 1 and event.any():
            quartiles = tuple(
                Quartile(
                    name,
                    (int(examined[group_mask].min()), int(examined[group_mask].max())),
                    int(group_mask.sum()),
                    int(event[group_mask].sum()),
                    *estimate_kaplan_meier(time[group_mask], event[group_mask]),
                )
                for name, group_mask in members.items()
            )
            test = run_log_rank_test(time, event, list(members.values()))
            comparisons.append(SurvivalComparison(stage.name, quartiles, *test))
    return comparisons


def estimate_kaplan_meier(time: Floats, event: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the unique values of `time` and the survival estimates; `event` marks deaths."""
    times = np.unique(time)
    at_risk, deaths = _compute_life_table(times, time, event)
    return times, np.cumprod(1 - deaths / at_risk)


def run_log_rank_test(
    time: Floats, event: NDArray[np.bool_], groups: Sequence[NDArray[np.bool_]]
) -> tuple[float, float]:
    """Return the chi-square statistic and p-value for the patient masks in `groups`.

    `time` is each patient's follow-up, and `event` marks deaths.
    """
    times = np.unique(time[event])
    at_risk, deaths = np.stack(
        [_compute_life_table(times, time[group_mask], event[group_mask]) for group_mask in groups],
        1,
    )
    total_at_risk, total_deaths = at_risk.sum(axis=0), deaths.sum(axis=0)
    fraction = at_risk / total_at_risk
    excess = (deaths - fraction * total_deaths).sum(axis=1)
    weighted = (
        fraction * total_deaths * (total_at_risk - total_deaths) / np.maximum(total_at_risk - 1, 1)
    )
    covariance = np.diag(weighted.sum(axis=1)) - weighted @ fraction.T
    chi_square = float(excess @ np.linalg.pinv(covariance, 1e-10, hermitian=True) @ excess)
    degrees_of_freedom = np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True)
    return chi_square, float(
        chdtrc(degrees_of_freedom, max(chi_square, 0))
    ) if degrees_of_freedom else 1.0


def _compute_life_table(times: Floats, time: Floats, event: NDArray[np.bool_]) -> Floats:
    """Return `[2, len(times)]`: the numbers at risk and the numbers of deaths at `times`."""
    at_risk = len(time) - np.searchsorted(np.sort(time), times)
    deaths = np.bincount(np.searchsorted(times, time[event]), minlength=len(times))
    return np.array([at_risk, deaths], dtype=float)
