"""Fit stage 3: estimate the sublevel model from pathology, and apply it to a cohort."""

import numpy as np
from scipy.special import log_softmax

from lymphplanner.risk.cohort import Cohort
from lymphplanner.risk.inference import (
    Chain,
    NormalPrior,
    SamplingSettings,
    find_mode,
    make_score_function,
    sample_posterior,
)
from lymphplanner.risk.level_mapping import has_sublevel_contours
from lymphplanner.risk.spread import LEVELS, Floats, SpreadModel
from lymphplanner.risk.sublevels import (
    FEATURES,
    PATTERNS,
    SPLIT_LEVELS,
    SublevelModel,
    build_features,
)

MIN_INVOLVED_LEVELS = 10
"""The minimum number of involved levels with both sublevels dissected, for a level to be split."""
_INTERCEPT_SD, _EFFECT_SD = 2.0, 0.7
_POSITIVE_SUBLEVEL_LOGIT = 2.0
"""The prior mean of the logit that a positive sublevel adds to the patterns that involve it."""


def fit_sublevels(
    cohort: Cohort, model: SpreadModel, sampling: SamplingSettings | None = None
) -> tuple[SublevelModel, dict[str, Chain]]:
    """Fit each level of `model` for which `cohort` has `MIN_INVOLVED_LEVELS`.

    Returns the sublevel model and its MCMC chains by name. If `sampling` is None, the result is the
    posterior mode. Raises `ConvergenceError` if a chain does not converge.
    """
    coefficients: dict[str, Floats] = {}
    chains: dict[str, Chain] = {}
    for index, name in enumerate(SPLIT_LEVELS):
        pathology = cohort.get_sublevel_calls("pathology")[:, index]
        # With one sublevel undissected, the level is recorded as involved only if the other is.
        is_informative = pathology.sum(axis=1) >= 1
        if name not in model.graph.levels or is_informative.sum() < MIN_INVOLVED_LEVELS:
            continue
        pattern = (pathology[:, 0] + 2 * pathology[:, 1])[is_informative] - 1
        features = _build_cohort_features(cohort, name)[:, is_informative]
        samples, chain = _fit_multinomial(features, pattern, sampling, f"sublevels of {name}")
        coefficients[name] = samples.reshape(len(FEATURES), len(PATTERNS), -1)
        chains |= {} if chain is None else {f"sublevels of {name}": chain}
    return SublevelModel(coefficients), chains


def predict_sublevel_risks(sublevels: SublevelModel, cohort: Cohort, risks: Floats) -> Floats:
    """Split `risks[side, level, patient]` of `cohort` into `[side, level, sublevel, patient]`.

    The level axis of the result is `SPLIT_LEVELS`; a level that `sublevels` lacks is NaN.
    """
    result = np.full((2, len(SPLIT_LEVELS), 2, len(cohort)), np.nan)
    for name in sublevels.coefficients:
        features = _build_cohort_features(cohort, name)
        patterns = sublevels.compute_pattern_probabilities(name, features).mean(axis=-1)
        shares = np.einsum("pk,psn->skn", PATTERNS, patterns)
        result[:, SPLIT_LEVELS.index(name)] = shares * risks[:, LEVELS.index(name), None]
    return result


def _build_cohort_features(cohort: Cohort, name: str) -> Floats:
    sublevel_calls = cohort.imaging_sublevel_calls[:, SPLIT_LEVELS.index(name)]
    return build_features(
        cohort.site_group,
        cohort.imaging_calls,
        LEVELS.index(name),
        sublevel_calls if has_sublevel_contours(name) else None,
    )


def _fit_multinomial(
    features: Floats, pattern: Floats, sampling: SamplingSettings | None, label: str
) -> tuple[Floats, Chain | None]:
    """Fit `pattern[level]` on `features[feature, level]`; return `[coefficient, sample]`."""
    cases, counts = np.unique(np.vstack([features, pattern]), axis=1, return_counts=True)
    design, observed = cases[:-1].T, cases[-1].astype(int)
    mean = np.zeros((len(FEATURES), len(PATTERNS)))
    mean[-2:] = _POSITIVE_SUBLEVEL_LOGIT * PATTERNS.T
    sd = np.full_like(mean, _EFFECT_SD)
    sd[0] = _INTERCEPT_SD
    prior = NormalPrior(mean.ravel(), sd.ravel())

    def compute_log_terms(points: Floats) -> Floats:
        logits = (design @ points.reshape(len(FEATURES), -1)).reshape(
            len(design), len(PATTERNS), -1
        )
        return log_softmax(logits, axis=1)[np.arange(len(design)), observed]

    mode = find_mode(make_score_function(compute_log_terms), counts, prior, prior.mean)
    if sampling is None:
        return mode.point[:, None], None
    chain = sample_posterior(
        lambda points: counts @ compute_log_terms(points) + prior.compute_log_density(points),
        mode,
        sampling,
        f"Sampling the {label}",
    )
    return chain.samples, chain
