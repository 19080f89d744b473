"""Maximum-likelihood fits of the staging model."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.cohort import UNKNOWN_T, Dissections
from lymphplanner.nodes.staging.model import (
    ALL_STAGES,
    MAX_NODES,
    Z_95,
    BetaBinomial,
    Floats,
    Method,
    Stage,
    StagingModel,
)
from lymphplanner.nodes.staging.yield_check import check_yield

MIN_POSITIVE_PATIENTS = 10
"""The minimum number of node-positive patients for estimating alpha and beta."""
MIN_STAGE_PATIENTS = 20
"""The minimum number of patients for estimating a T category's prevalence."""
_MIN_PARAMETER, _MAX_PARAMETER = 0.01, 10_000
_MAX_LOG_ALPHA_ERROR = 0.25
"""The largest standard error of log alpha at which an alpha below 1 counts as identified."""

type _Objective = Callable[[Floats], tuple[float, Floats]]


def fit_staging_model(
    cohort: Dissections, name: str = "own cohort", *, method: Method = Method.TRUNCATED
) -> StagingModel:
    """Fit alpha, beta and each stage's corrected prevalence to `cohort`, as a model called `name`.

    Raises `InputError` if the parameters cannot be estimated or, unless `method` is the published
    one, if the node-positive rate by yield contradicts them.
    """
    node_positive = cohort.positive > 0
    if node_positive.all():
        raise InputError(
            "Every patient is node-positive, so no prevalence can be estimated.",
            advice="Include the node-negative patients.",
        )
    spread, covariance = fit_beta_binomial(cohort.examined, cohort.positive, method=method)
    if method is Method.TRUNCATED and (check := check_yield(spread, cohort)).is_contradicted:
        raise InputError(
            f"These patients contradict the model ({spread}). {check}",
            advice="The extent of surgery probably depended on the findings: fit each kind of "
            "dissection separately. The published method makes no such check.",
        )
    stages = tuple(
        _estimate_stage(
            stage, cohort.examined[patient_mask], node_positive[patient_mask], spread, covariance
        )
        for stage, patient_mask in group_by_stage(cohort)
    )
    if all(stage.prevalence is None for stage in stages):
        raise InputError(f"The model does not fit these patients. {stages[-1].problem}")
    patients = f"{len(cohort):,} patients, {node_positive.sum():,} of them node-positive."
    if method is Method.PUBLISHED:
        return StagingModel(name, f"The published method, fitted to {patients}", spread, stages)
    caution = (
        "These counts do not identify an alpha below 1, so it is held at 1."
        if spread.alpha == 1
        else "The parameters hold only for the site and the surgery that they were fitted to."
    )
    return StagingModel(name, f"A zero-truncated fit to {patients}", spread, stages, caution)


def group_by_stage(cohort: Dissections) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield the name and patient mask of each T category in `cohort`, then of all patients."""
    for category in np.unique(cohort.t_category[cohort.t_category != UNKNOWN_T]):
        yield f"T{category}", cohort.t_category == category
    yield ALL_STAGES, np.ones(len(cohort), bool)


def fit_beta_binomial(
    examined: NDArray[np.intp], positive: NDArray[np.intp], *, method: Method = Method.TRUNCATED
) -> tuple[BetaBinomial, Floats]:
    """Fit the per-patient counts `examined` and `positive` by `method`.

    Returns alpha and beta with Wald intervals, and the covariance of their logarithms. Raises
    `InputError` for fewer than `MIN_POSITIVE_PATIENTS` node-positive patients or a degenerate fit.
    """
    patient_count = len(examined)
    examined, positive = examined[positive > 0], positive[positive > 0]
    if len(positive) < MIN_POSITIVE_PATIENTS:
        count_text = f"only {len(positive)}" if len(positive) else "none"
        raise InputError(
            f"The fit needs {MIN_POSITIVE_PATIENTS} node-positive patients, and has {count_text}."
        )
    objective = _create_objective(examined, positive, truncated=method is Method.TRUNCATED)
    logs, covariance = _minimise_objective(objective, _MIN_PARAMETER / 2)
    if method is Method.TRUNCATED and logs[0] < 0:
        # Below 1, the density diverges at a per-node rate of 0. The truncated likelihood of real
        # cohorts then drifts to alpha = 0: unlimited disease that no dissection could find.
        log_missed = BetaBinomial(*np.exp(logs)).compute_log_miss_probabilities()[examined]
        is_identified = (
            covariance is not None
            and covariance[0, 0] / len(positive) < _MAX_LOG_ALPHA_ERROR**2
            and (-1 / np.expm1(log_missed)).sum() < patient_count
        )
        if not is_identified:
            logs, covariance = _minimise_objective(objective, 1)
    if covariance is None:
        raise InputError(
            "The positive node fraction varies too little between patients to fit alpha and beta."
        )
    covariance = covariance / len(positive)
    intervals = np.exp(
        logs[:, None] + Z_95 * np.sqrt(np.diag(covariance))[:, None] * [-1, 1]
    ).tolist()
    alpha, beta = np.exp(logs).tolist()
    return BetaBinomial(alpha, beta, tuple(intervals[0]), tuple(intervals[1])), covariance


def _create_objective(
    examined: NDArray[np.intp], positive: NDArray[np.intp], *, truncated: bool
) -> _Objective:
    """Return the mean negative log-likelihood and its gradient in log (alpha, beta)."""
    # The likelihood is a product of factors (a + i), so their frequencies are sufficient.
    node_indices = np.arange(MAX_NODES)
    count_frequencies = np.bincount(examined, minlength=MAX_NODES + 1)[1:] / len(positive)
    tail_frequencies = np.array(
        [
            1 - np.bincount(counts, minlength=MAX_NODES + 1).cumsum()[:-1] / len(positive)
            for counts in (positive, examined - positive, examined)
        ]
    )
    tail_frequencies[2] *= -1

    def compute_objective(logs: Floats) -> tuple[float, Floats]:
        alpha, beta = values = np.exp(logs)
        factors = np.array([alpha, beta, alpha + beta])[:, None] + node_indices
        likelihood = (tail_frequencies * np.log(factors)).sum()
        gradients = (tail_frequencies / factors).sum(axis=1)
        gradient = values * (gradients[:2] + gradients[2])
        if truncated:
            spread = BetaBinomial(alpha, beta)
            detected = -np.expm1(spread.compute_log_miss_probabilities()[1:])
            likelihood -= count_frequencies @ np.log(detected)
            gradient += (
                count_frequencies * (1 / detected - 1)
            ) @ spread.compute_log_miss_gradients()[1:]
        return -likelihood, -gradient

    return compute_objective


def _minimise_objective(objective: _Objective, min_alpha: float) -> tuple[Floats, Floats | None]:
    """Return the optimal log (alpha, beta), and their covariance for one patient.

    The covariance is None if the fit is degenerate. It includes alpha's uncertainty even if alpha
    is held at `min_alpha`.
    """
    bounds = np.log([(low, _MAX_PARAMETER * 2) for low in (min_alpha, _MIN_PARAMETER / 2)])
    logs = minimize(objective, [0, 1.5], jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-13).x
    steps = 1e-4 * np.eye(2)
    hessian = np.array([objective(logs + h)[1] - objective(logs - h)[1] for h in steps]) / 2e-4
    hessian = (hessian + hessian.T) / 2
    within_bounds = np.log(_MIN_PARAMETER) < logs.min() and logs.max() < np.log(_MAX_PARAMETER)
    if not within_bounds or np.linalg.eigvalsh(hessian)[0] < 1e-5:
        return logs, None
    return logs, np.linalg.inv(hessian)


def _estimate_stage(
    name: str,
    examined: NDArray[np.intp],
    node_positive: NDArray[np.bool_],
    spread: BetaBinomial,
    covariance: Floats,
) -> Stage:
    count = len(node_positive)
    stage = Stage(name, None, "", count, float(node_positive.mean()), float(np.median(examined)))
    missed = np.exp(spread.compute_log_miss_probabilities())[examined]
    # Horvitz-Thompson weights: the inverse detection probability of each node-positive patient.
    weights = node_positive / (1 - missed)
    prevalence = float(weights.mean())
    if count < MIN_STAGE_PATIENTS:
        return replace(
            stage, problem=f"There are {count} patients, and it takes {MIN_STAGE_PATIENTS}."
        )
    if prevalence == 0:
        return replace(stage, problem="No patient is node-positive.")
    if prevalence >= 1:
        return replace(stage, problem=f"The corrected prevalence would be {prevalence:.0%}.")
    logit_slope = 1 / (prevalence * (1 - prevalence))
    gradients = (
        (weights * missed / (1 - missed)) @ spread.compute_log_miss_gradients()[examined] / count
    )
    jacobian = np.vstack([np.eye(2), logit_slope * gradients])
    joint = jacobian @ covariance @ jacobian.T
    joint[2, 2] += logit_slope**2 * weights.var(ddof=1) / count
    first, second, third = (tuple(row) for row in joint.tolist())
    return replace(stage, prevalence=prevalence, covariance=(first, second, third))
