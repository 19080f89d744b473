"""Fit stage 1: estimate spread parameters per site, per subsite or as a mixture."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from lymphplanner.anatomy.tumour import SITES
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.risk.cohort import SOURCES, Cohort, get_pooling_group, select_model_levels
from lymphplanner.risk.crossing import estimate_crossing
from lymphplanner.risk.inference import (
    Chain,
    NormalPrior,
    PosteriorMode,
    SamplingSettings,
    find_mode,
    make_score_function,
    sample_posterior,
)
from lymphplanner.risk.likelihood import Likelihood
from lymphplanner.risk.mixture import Mixture, cluster_subsites
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import Floats, ModelKind, SpreadModel
from lymphplanner.risk.variants import Pooling, SpreadConfiguration

SUBSITE_SD = 0.25
"""The prior sd of a subsite's probits about its group's: a factor of 1.7 on a rate of 3 %."""


def build_training_likelihood(cohort: Cohort, spread: SpreadConfiguration) -> Likelihood:
    """Return the likelihood of `cohort` under `spread.model`.

    Consensus calls are treated as ground truth, unless `spread.noisy` is set or the model has three
    states.
    """
    model = spread.model
    if spread.noisy or model.three_states:
        weights = cohort.compute_state_likelihoods(model.state_count)
    else:
        weights = SOURCES["pathology"].compute_state_likelihoods(
            cohort.consensus_calls, model.state_count
        )
    weights = select_model_levels(model, np.moveaxis(weights, 0, 2))
    return Likelihood(model, weights, cohort.t_category, cohort.midline)


def fit_spread(
    cohort: Cohort,
    spread: SpreadConfiguration,
    sampling: SamplingSettings | None = None,
    progress: Progress = ignore_progress,
) -> tuple[PosteriorSamples, dict[str, Chain]]:
    """Fit `spread` to `cohort`; return the samples and the MCMC chains by component name.

    If `sampling` is None, the result is the posterior mode. Raises `ConvergenceError` if a chain
    does not converge.
    """
    fit = _fit_mixture if spread.pooling is Pooling.MIXTURE else _fit_separate_models
    fitted, chains = fit(cohort, spread, sampling, progress)
    if spread.model.has_midline:
        fitted = replace(fitted, crossing=estimate_crossing(cohort, fitted.weights, sampling))
    return fitted, chains


def _fit_separate_models(
    cohort: Cohort,
    spread: SpreadConfiguration,
    sampling: SamplingSettings | None,
    progress: Progress,
) -> tuple[PosteriorSamples, dict[str, Chain]]:
    pooling_groups = sorted(set(cohort.pooling_group.tolist()))
    subsite_weights = _average_by_subsite(cohort, cohort.pooling_group[:, None] == pooling_groups)
    uniform = NormalPrior.from_uniform_probabilities(len(spread.model.parameter_names))
    jobs = {
        pooling_group: (cohort.pooling_group == pooling_group, uniform)
        for pooling_group in pooling_groups
    }
    if spread.pooling is Pooling.SUBSITE:
        group_modes = np.array(
            [
                _fit_mode(cohort.select_patients(patient_mask), spread).point
                for patient_mask, _ in jobs.values()
            ]
        )
        group_masks = [patient_mask for patient_mask, _ in jobs.values()]
        jobs = {}
        for code, weight in subsite_weights.items():
            patient_mask = cohort.subsite == code
            is_only_subsite = any(
                np.array_equal(patient_mask, pooling_group) for pooling_group in group_masks
            )
            jobs[code] = (
                patient_mask,
                uniform
                if is_only_subsite
                else NormalPrior(weight @ group_modes, SUBSITE_SD * uniform.sd),
            )
        subsite_weights = dict(zip(subsite_weights, np.eye(len(subsite_weights)), strict=True))

    count = 1 if sampling is None else sampling.samples
    points, chains = [], {}
    for index, (name, (patient_mask, prior)) in enumerate(jobs.items()):
        if not patient_mask.any():
            points.append(np.repeat(prior.mean[:, None], count, axis=1))
            continue
        likelihood = build_training_likelihood(cohort.select_patients(patient_mask), spread)
        mode = _maximise_posterior(likelihood, prior, None if prior is uniform else prior.mean)
        if sampling is not None:
            chains[name] = sample_spread(
                likelihood,
                prior,
                mode,
                replace(sampling, seed=sampling.seed + index),
                f"Sampling the spread of {name}",
                scale_progress(progress, index / len(jobs), (index + 1) / len(jobs)),
            )
        points.append(mode.point[:, None] if sampling is None else chains[name].samples)
    weights = {
        code: np.repeat(weight[:, None], count, axis=1) for code, weight in subsite_weights.items()
    }
    return PosteriorSamples(spread.model, tuple(jobs), ndtr(np.array(points)), weights), chains


def sample_spread(
    likelihood: Likelihood,
    prior: NormalPrior,
    mode: PosteriorMode,
    sampling: SamplingSettings,
    step: str,
    progress: Progress,
) -> Chain:
    """Sample the probit-scale posterior of `likelihood` and `prior`, starting at `mode`.

    `step` labels the progress messages. Raises `ConvergenceError` after `sampling.max_steps`.
    """
    return sample_posterior(
        lambda u: likelihood(ndtr(u)) + prior.compute_log_density(u), mode, sampling, step, progress
    )


def _fit_mode(cohort: Cohort, spread: SpreadConfiguration) -> PosteriorMode:
    prior = NormalPrior.from_uniform_probabilities(len(spread.model.parameter_names))
    return _maximise_posterior(build_training_likelihood(cohort, spread), prior, None)


def _maximise_posterior(
    likelihood: Likelihood, prior: NormalPrior, start: Floats | None
) -> PosteriorMode:
    evaluate = make_score_function(
        lambda probits: likelihood.compute_case_log_likelihoods(ndtr(probits))
    )
    start = _make_initial_point(likelihood.model) if start is None else start
    return find_mode(evaluate, likelihood.counts, prior, start)


def _make_initial_point(model: SpreadModel) -> Floats:
    rate = 0.2 if model.kind is ModelKind.BAYESIAN_NETWORK else 0.05
    initial_values = {"b ipsi": rate, "b contra": rate / 5, "t ": 0.2, "crossing": 0.2}
    names = model.parameter_names
    return ndtri(
        [next((v for k, v in initial_values.items() if n.startswith(k)), 0.4) for n in names]
    )


def _average_by_subsite(cohort: Cohort, by_patient: np.ndarray) -> dict[str, Floats]:
    """Average `by_patient[patient, component]` per subsite.

    A subsite without patients gets the mean of its pooling group. That applies only to held-out
    patients, since a bundle covers only subsites in its training data.
    """
    subsite_weights = {}
    for site in sorted(SITES, key=lambda site: site.code):
        patient_mask = cohort.subsite == site.subsite
        source_mask = (
            patient_mask if patient_mask.any() else cohort.pooling_group == get_pooling_group(site)
        )
        if source_mask.any():
            subsite_weights[site.subsite] = by_patient[source_mask].mean(axis=0)
    return subsite_weights


def _fit_mixture(
    cohort: Cohort,
    spread: SpreadConfiguration,
    sampling: SamplingSettings | None,
    progress: Progress,
) -> tuple[PosteriorSamples, dict[str, Chain]]:
    codes, subsite = np.unique(cohort.subsite, return_inverse=True)
    progress(0, "Finding the mixture's components")
    group = cluster_subsites(cohort.consensus_calls[0], subsite, spread.components)[subsite]
    start = [
        _fit_mode(cohort.select_patients(group == index), spread).point
        for index in range(spread.components)
    ]
    mixture = Mixture(build_training_likelihood(cohort, spread), subsite, spread.components)
    mode, subsite_weights = mixture.find_joint_mode(np.array(start))
    probits, weights, chains = mode.point[:, None], subsite_weights[..., None], {}
    if sampling is not None:
        chains["mixture"], weights = mixture.run_em(mode, subsite_weights, sampling, progress)
        probits = chains["mixture"].samples
    mean_weights = _average_by_subsite(cohort, weights.mean(axis=2)[subsite])
    by_code = {c: np.repeat(w[:, None], weights.shape[2], axis=1) for c, w in mean_weights.items()}
    by_code |= dict(zip(codes.tolist(), weights, strict=True))
    names = tuple("ABCDEF"[: spread.components])
    parameters = ndtr(probits).reshape(spread.components, -1, probits.shape[1])
    return PosteriorSamples(spread.model, names, parameters, by_code), chains
