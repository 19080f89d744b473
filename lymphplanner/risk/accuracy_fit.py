"""Fit stage 2: estimate imaging accuracy from patients with both imaging and pathology."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.accuracy import PUBLISHED_ACCURACY, ImagingAccuracy, compute_evidence
from lymphplanner.risk.cohort import Cohort, select_model_levels
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.inference import (
    Chain,
    NormalPrior,
    SamplingSettings,
    find_mode,
    make_score_function,
    sample_posterior,
)
from lymphplanner.risk.markov_chain import expand_level_weights
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.prediction import stack_patient_priors
from lymphplanner.risk.spread import Floats, Midline, SpreadModel
from lymphplanner.risk.variants import AccuracyMethod

MIN_EVALUABLE_LEVELS, MIN_OCCULT_LEVELS = 100, 5
_POOLED_LEVELS = 10
"""The weight, in pseudo-observations, of the pooled estimate in counted accuracy."""
_LEVEL_SD = 0.3
"""The prior standard deviation (probit scale) of a level's or side's offset in accuracy."""
_BACKGROUND_PRIOR = (-2.3, 0.6)
"""Prior mean and sd (probit scale) of a background rate: median 1 %, 95 % within 0.03-13 %."""
_STRAY_PRIOR = (-2.0, 0.6)
"""The prior of `stray`: twice the median, as it is scaled by the probability of any spread."""
_OWN_CALL_PRIOR = (-0.5, 0.7)
"""The prior of `own_call`: median 31 %, 95 % within 3-81 %."""
_LOG_ODDS_RATIO_PRIOR = (0.0, 0.5)
_CHUNK_SIZE = 64


class AccuracyGroup(NamedTuple):
    """A spread model, the patients that it predicts, and their weight in the likelihood."""

    fitted: PosteriorSamples
    cohort: Cohort
    weight: float = 1.0


class AccuracyFit(NamedTuple):
    accuracy: ImagingAccuracy
    chain: Chain | None
    log_odds_ratios: dict[Covariate, Floats]
    """By covariate: `[side, sample]`."""


def can_fit_accuracy(cohort: Cohort, model: SpreadModel) -> bool:
    """Return whether `cohort` has enough pathology in the levels of `model` to fit accuracy.

    The minimum is `MIN_EVALUABLE_LEVELS` dissected imaging-negative levels, of which
    `MIN_OCCULT_LEVELS` are involved.
    """
    pathology = select_model_levels(model, cohort.pathology_calls)[
        select_model_levels(model, cohort.evaluable_mask)
    ]
    return len(pathology) >= MIN_EVALUABLE_LEVELS and pathology.sum() >= MIN_OCCULT_LEVELS


def fit_accuracy(
    groups: Sequence[AccuracyGroup],
    learning: AccuracyMethod,
    sampling: SamplingSettings | None = None,
    progress: Progress = ignore_progress,
    covariates: Sequence[Covariate] = (),
) -> AccuracyFit:
    """Fit imaging accuracy by the method `learning`, jointly with the effects of `covariates`.

    If `sampling` is None, the result is the posterior mode. Raises `ConvergenceError` if the chain
    does not converge.
    """
    model = groups[0][0].model
    if learning is AccuracyMethod.COUNTED:
        cohort = Cohort.from_cohorts([group.cohort for group in groups])
        return AccuracyFit(_estimate_from_counts(cohort, model, sampling), None, {})
    parameterisation = _AccuracyParameterisation(model, learning, len(covariates))
    likelihood = _PathologyLikelihood(groups, covariates)

    def compute_log_terms(probits: Floats) -> Floats:
        return likelihood(*parameterisation.build_parameters(probits))

    def build_fit(points: Floats, chain: Chain | None) -> AccuracyFit:
        accuracy, log_odds_ratios = parameterisation.build_parameters(points)
        return AccuracyFit(accuracy, chain, dict(zip(covariates, log_odds_ratios, strict=True)))

    mode = find_mode(
        make_score_function(compute_log_terms),
        likelihood.counts,
        parameterisation.prior,
        parameterisation.prior.mean,
    )
    if sampling is None:
        return build_fit(mode.point[:, None], None)
    chain = sample_posterior(
        lambda probits: (
            likelihood.counts @ compute_log_terms(probits)
            + parameterisation.prior.compute_log_density(probits)
        ),
        mode,
        sampling,
        "Sampling the accuracy of imaging",
        progress,
    )
    return build_fit(chain.samples, chain)


def _estimate_from_counts(
    cohort: Cohort, model: SpreadModel, sampling: SamplingSettings | None
) -> ImagingAccuracy:
    imaging, truth = (
        select_model_levels(model, cohort.imaging_calls),
        select_model_levels(model, cohort.pathology_calls),
    )
    rng = np.random.default_rng(0 if sampling is None else sampling.seed)
    estimates = []
    for state in (1, 0):
        correct_count = ((truth == state) & (imaging == state)).sum(axis=2, keepdims=True)
        incorrect_count = ((truth == state) & (imaging == 1 - state)).sum(axis=2, keepdims=True)
        pooled = (correct_count.sum() + 1) / (correct_count.sum() + incorrect_count.sum() + 2)
        a, b = (
            correct_count + _POOLED_LEVELS * pooled,
            incorrect_count + _POOLED_LEVELS * (1 - pooled),
        )
        if sampling is None:
            estimates.append(a / (a + b))
        else:
            estimates.append(rng.beta(a, b, (*a.shape[:2], sampling.samples)))
    return ImagingAccuracy.without_background(*estimates)


class _AccuracyParameterisation:
    """Maps a probit vector to an `ImagingAccuracy`, and holds its prior.

    Layout: intercept, contralateral offset and one offset per level for sensitivity; the same for
    specificity; then the background rates; then a log odds ratio per covariate and side.
    """

    def __init__(self, model: SpreadModel, learning: AccuracyMethod, covariate_count: int) -> None:
        self._model = model
        self._learning = learning
        offset_priors = [(0.0, _LEVEL_SD)] * (1 + len(model.graph.levels))
        nearby = [_OWN_CALL_PRIOR, _BACKGROUND_PRIOR, _BACKGROUND_PRIOR]
        rates = {
            AccuracyMethod.FITTED: [],
            AccuracyMethod.NEARBY: nearby,
            AccuracyMethod.BACKGROUND: nearby + [_BACKGROUND_PRIOR] * 2,
            AccuracyMethod.PROPORTIONAL: nearby + [_STRAY_PRIOR] * 2,
        }[learning]
        self._rate_count = len(rates)
        effects = [_LOG_ODDS_RATIO_PRIOR] * (covariate_count * model.side_count)
        self.prior = NormalPrior(
            *np.array([(0.5, 0.7), *offset_priors, (1.0, 0.7), *offset_priors, *rates, *effects]).T
        )

    def build_parameters(self, probits: Floats) -> tuple[ImagingAccuracy, Floats]:
        """Return the accuracy and the log odds ratios `[covariate, side, batch]` at `probits`."""
        levels, sides = self._model.graph.levels, self._model.side_count
        size = 2 + len(levels)
        is_contralateral = np.arange(sides)[:, None, None]
        sensitivity, specificity = (
            ndtr(part[0] + is_contralateral * part[1] + part[2:])
            for part in np.split(probits[: 2 * size], 2)
        )
        rate_probits, effects = np.split(probits[2 * size :], [self._rate_count])
        rates = np.zeros((5, probits.shape[1]))
        rates[: self._rate_count] = ndtr(rate_probits)
        # The rates come from dissection specimens, which do not include level VII.
        dissected = np.ones((sides, 1, 1)) * np.array([n != "VII" for n in levels])[:, None]
        by_side = dissected * rates[3 : 3 + sides, None]
        accuracy = ImagingAccuracy(
            sensitivity,
            specificity,
            background=by_side * (self._learning is AccuracyMethod.BACKGROUND),
            stray=by_side * (self._learning is AccuracyMethod.PROPORTIONAL),
            same_side=dissected * rates[1],
            neighbour=dissected * rates[2],
            own_call=np.ones_like(dissected) * rates[0],
        )
        return accuracy, effects.reshape(-1, sides, probits.shape[1])


class _PathologyLikelihood:
    """Computes log P(pathology | imaging, tumour) as `[case, batch]`.

    Conditioning on imaging removes the verification bias of imaging-guided dissection.
    """

    def __init__(self, groups: Sequence[AccuracyGroup], covariates: Sequence[Covariate]) -> None:
        self._model = model = groups[0][0].model
        merged = [
            (fitted.to_point_estimate(), *_find_paired_cases(fitted, cohort, covariates))
            for fitted, cohort, _ in groups
        ]
        self.counts = np.concatenate(
            [group.weight * counts for group, (_, _, counts) in zip(groups, merged, strict=True)]
        )
        cases = Cohort.from_cohorts([cases for _, cases, _ in merged])
        prior = stack_patient_priors((fitted, cases) for fitted, cases, _ in merged)
        self._side_involvement = prior.side_involvement[: model.side_count][..., None]
        self._priors = [np.ascontiguousarray(np.moveaxis(side, 2, 0)) for side in prior.sides]
        self._imaging = select_model_levels(model, cases.imaging_calls)[..., None]
        pathology = select_model_levels(model, cases.pathology_calls)[..., None]
        self._direct = PUBLISHED_ACCURACY["pathology"].compute_likelihoods(pathology)
        self._indicators = cases.evaluate_covariates(covariates)
        self._central = (cases.midline == Midline.CENTRAL)[:, None]

    def __call__(self, accuracy: ImagingAccuracy, log_odds_ratios: Floats) -> Floats:
        terms = []
        for start in range(0, len(self.counts), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            effect = None
            if len(log_odds_ratios):
                effect = np.einsum("cn,csb->snb", self._indicators[:, chunk], log_odds_ratios)
            with_pathology, without_pathology = (
                self._compute_marginal_likelihood(accuracy, effect, chunk, direct)
                for direct in (self._direct[:, :, :, chunk], None)
            )
            terms.append(np.log(with_pathology / without_pathology + 1e-300))
        return np.concatenate(terms)

    def _compute_marginal_likelihood(
        self,
        accuracy: ImagingAccuracy,
        log_odds_ratio: Floats | None,
        chunk: slice,
        direct: Floats | None,
    ) -> Floats:
        weights = compute_evidence(
            self._model,
            accuracy,
            self._imaging[:, :, chunk],
            self._side_involvement[:, chunk],
            central=self._central[chunk],
            direct_likelihoods=direct,
            log_odds_ratio=log_odds_ratio,
        ).weights
        product = np.ones(())
        for prior, side in zip(self._priors, weights, strict=False):
            product = product * (prior[chunk] @ expand_level_weights(side).swapaxes(0, 1))
        return np.sum(product, axis=1)


def _find_paired_cases(
    fitted: PosteriorSamples, cohort: Cohort, covariates: Sequence[Covariate]
) -> tuple[Cohort, Floats]:
    """Return the unique patients with imaging and pathology in one level, and their counts."""
    is_paired = select_model_levels(
        fitted.model, ~np.isnan(cohort.imaging_calls + cohort.pathology_calls)
    ).any(axis=(0, 1))
    cohort = cohort.select_patients(is_paired & np.isin(cohort.subsite, list(fitted.weights)))
    subsite = np.unique(cohort.subsite, return_inverse=True)[1]
    calls = np.nan_to_num(np.vstack([*cohort.imaging_calls, *cohort.pathology_calls]), nan=2)
    case_keys = np.vstack(
        [subsite, cohort.t_category, cohort.midline, cohort.evaluate_covariates(covariates), calls]
    )
    _, first_indices, counts = np.unique(case_keys, axis=1, return_index=True, return_counts=True)
    return cohort.select_patients(np.isin(np.arange(len(cohort)), first_indices)), counts[
        np.argsort(first_indices)
    ].astype(float)
