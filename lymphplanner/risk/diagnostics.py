"""Data for the diagnostic plots of a fit: held-out prevalences and a Bayesian network baseline."""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.bundle import RiskModel
from lymphplanner.risk.cohort import Cohort, select_model_levels
from lymphplanner.risk.inference import SamplingSettings
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.prediction import Prevalence, predict_occult_risks
from lymphplanner.risk.spread import ModelKind, SpreadModel
from lymphplanner.risk.spread_fit import fit_spread
from lymphplanner.risk.validation import CrossValidator, assign_stratified_folds, transfer_accuracy
from lymphplanner.risk.variants import Pooling, SpreadConfiguration


def cross_validate_prevalence(
    cohort: Cohort, spread: SpreadConfiguration, seed: int = 0, progress: Progress = ignore_progress
) -> list[Prevalence]:
    """Fit `spread` by three-fold cross-validation of `cohort`; return one result per test fold.

    `seed` determines the fold assignment.
    """
    validator = CrossValidator(cohort, assign_stratified_folds(cohort, seed), "")
    prevalences = []
    for index, fold in enumerate(np.unique(validator.folds).tolist()):
        progress(index / 3, "Cross-validating the prevalences")
        fitted = validator.fit_spread(spread, {fold})
        test_cohort = cohort.select_patients(
            (validator.folds == fold) & np.isin(cohort.subsite, list(fitted.weights))
        )
        calls = select_model_levels(spread.model, test_cohort.consensus_calls)
        risks = predict_occult_risks(fitted, replace(test_cohort, calls={}))[0]
        positive_count, negative_count = (calls == 1).sum(axis=2), (calls == 0).sum(axis=2)
        assessed = np.where(
            positive_count + negative_count, positive_count + negative_count, np.nan
        )
        bounds = (betaincinv(positive_count + 1, negative_count + 1, q) for q in (0.025, 0.975))
        predicted = (risks * ~np.isnan(calls)).sum(axis=2) / assessed
        prevalences.append(Prevalence(predicted, positive_count / assessed, *bounds))
    return prevalences


def select_example_subsite(model: RiskModel, cohort: Cohort) -> str:
    """Return the subsite code of `model` with the most node-positive patients in `cohort`."""
    positive = (cohort.consensus_calls == 1).any(axis=(0, 1))
    return max(model.patients, key=lambda code: positive[cohort.subsite == code].sum())


def fit_bayesian_network(
    model: RiskModel,
    cohort: Cohort,
    sampling: SamplingSettings,
    progress: Progress = ignore_progress,
) -> PosteriorSamples | None:
    """Fit a Bayesian network with the graph and accuracy of `model` to the example subsite.

    `sampling` supplies the sample count and the seed. Returns None if the graph is cyclic.
    """
    graph = model.fitted.model.graph
    if graph.reverse_topological_order is None:
        return None
    spread = SpreadConfiguration(SpreadModel(ModelKind.BAYESIAN_NETWORK, graph), Pooling.SITE)
    patients = cohort.select_patients(cohort.subsite == select_example_subsite(model, cohort))
    network = fit_spread(
        patients, spread, SamplingSettings(sampling.samples, seed=sampling.seed), progress
    )[0]
    return replace(network, accuracy=transfer_accuracy(model.fitted, network))
