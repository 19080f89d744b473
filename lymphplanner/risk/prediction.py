"""Per-patient predictions of a fitted model for a cohort, at the posterior mean."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lymphplanner.risk.accuracy import (
    ImagingAccuracy,
    compute_evidence,
    select_best_published_accuracy,
)
from lymphplanner.risk.cohort import NOT_IMAGING, Cohort, select_model_levels
from lymphplanner.risk.posterior import Posterior, Prior
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import Booleans, Floats, Midline

_CHUNK_SIZE = 500


@dataclass(frozen=True)
class Prevalence:
    """Prevalences `[side, level]` in one test fold, over the patients assessed in each level."""

    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats
    """The 95 % interval of the observed fraction, from its beta distribution."""


def stack_patient_priors(groups: Iterable[tuple[PosteriorSamples, Cohort]]) -> Prior:
    """Stack the priors of the (point estimate, cohort) pairs in `groups` along the batch axis."""
    priors = []
    for fitted, cohort in groups:
        keys = list(zip(cohort.subsite.tolist(), cohort.t_category, cohort.midline, strict=True))
        priors_by_key = {
            key: fitted.get_prior(key[0], key[1], Midline(key[2])).sides for key in set(keys)
        }
        priors += [priors_by_key[key] for key in keys]
    terms = max(len(ipsi) for ipsi, _ in priors)
    stacks = [np.zeros((len(priors), terms, side.shape[1])) for side in priors[0]]
    for patient, sides in enumerate(priors):
        for stack, side in zip(stacks, sides, strict=True):
            stack[patient, : len(side)] = side[..., 0]
    return Prior((np.moveaxis(stacks[0], 0, 2), np.moveaxis(stacks[1], 0, 2)))


def predict_occult_risks(fitted: PosteriorSamples, cohort: Cohort) -> tuple[Floats, Floats]:
    """Predict `cohort` from imaging alone, at the posterior mean of `fitted`.

    Returns the marginal risks `[side, level, patient]`, and the joint risk `[patient]` of each
    patient's dissected imaging-negative levels.
    """
    fitted, model = fitted.to_point_estimate(), fitted.model
    risks, joint = [], []
    for part in _iterate_chunks(cohort):
        imaging = select_model_levels(model, part.imaging_calls)
        central = (part.midline == Midline.CENTRAL) & (fitted.accuracy is not None)
        accuracy = fitted.accuracy or _get_published_accuracy(fitted, part)
        prior = stack_patient_priors([(fitted, part)])
        evidence = compute_evidence(
            model,
            accuracy,
            imaging,
            prior.side_involvement[: model.side_count],
            central=central,
            log_odds_ratio=fitted.compute_log_odds_ratio(
                part.evaluate_covariates(tuple(fitted.log_odds_ratios))
            ),
        )
        posterior = Posterior(model, prior, evidence)
        risks.append(posterior.compute_level_risks())
        joint.append(
            posterior.compute_joint_risk_per_item(select_model_levels(model, part.evaluable_mask))
        )
    return np.concatenate(risks, axis=2), np.concatenate(joint)


def predict_ipsilateral_risks(
    fitted: PosteriorSamples, subsite: str, t_category: int, positive: tuple[str, ...]
) -> Floats:
    """Return the ipsilateral risks `[level, sample]` of a lateralised tumour.

    The tumour has `subsite` and `t_category`; only the ipsilateral levels named in `positive` are
    positive on imaging.
    """
    model = fitted.model
    imaging = np.zeros((model.side_count, len(model.graph.levels), 1))
    imaging[0, :, 0] = np.isin(model.graph.levels, positive)
    accuracy = fitted.accuracy or select_best_published_accuracy({"MRI": imaging}, imaging)
    prior = fitted.get_prior(subsite, t_category, Midline.LATERAL)
    evidence = compute_evidence(
        model, accuracy, imaging, prior.side_involvement[: model.side_count]
    )
    return Posterior(model, prior, evidence).compute_level_risks()[0]


def _get_published_accuracy(fitted: PosteriorSamples, cohort: Cohort) -> ImagingAccuracy:
    scans = {
        n: select_model_levels(fitted.model, c)
        for n, c in cohort.calls.items()
        if n not in NOT_IMAGING
    }
    return select_best_published_accuracy(
        scans, select_model_levels(fitted.model, cohort.imaging_calls)
    )


def _iterate_chunks(cohort: Cohort) -> Iterator[Cohort]:
    block = np.arange(len(cohort)) // _CHUNK_SIZE
    for index in np.unique(block):
        patient_mask: Booleans = block == index
        yield cohort.select_patients(patient_mask)
