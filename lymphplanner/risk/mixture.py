"""A mixture of spread models over subsites, fitted by Monte Carlo EM with emcee in the E-step.

A patient of subsite s has the likelihood sum_m weight[s, m] * P(findings | component m).
"""

import numpy as np
from scipy.special import ndtr, softmax

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, scale_progress
from lymphplanner.risk.inference import (
    Chain,
    ConvergenceError,
    NormalPrior,
    PosteriorMode,
    Sampler,
    SamplingSettings,
    find_mode,
    make_score_function,
)
from lymphplanner.risk.likelihood import Likelihood
from lymphplanner.risk.spread import Floats, Integers

MAX_EM_ITERATIONS = 30
EM_TOLERANCE = 0.015
"""EM has converged when the largest change of a weight in one iteration is below this value."""
_LOGIT_SD = 2.0
_PSEUDO_COUNT = 0.5
"""The Dirichlet pseudo-count per subsite and component, which keeps all weights positive."""


def cluster_subsites(calls: Floats, subsite: Integers, count: int) -> Integers:
    """Cluster the subsites by prevalence into `count` groups, with farthest-point initialisation.

    `calls` is `[level, patient]` and `subsite` holds each patient's subsite index. Returns each
    subsite's group index. Raises `InputError` if there are fewer than `count` subsites.
    """
    sizes = np.bincount(subsite)
    if len(sizes) < count:
        cause = f"A mixture of {count} needs as many subsites, and there are {len(sizes)}."
        raise InputError(cause, advice="Use fewer components, or one model per subsite.")
    positive_counts = np.array([np.bincount(subsite, level == 1) for level in calls]).T
    profiles = np.sqrt(positive_counts / sizes[:, None])
    distances = np.linalg.norm(profiles[:, None] - profiles, axis=2) + 1e-9 * (
        1 - np.eye(len(sizes))
    )
    seeds = [int(sizes.argmax())]
    while len(seeds) < count:
        seeds.append(int((distances[seeds].min(axis=0) * np.minimum(sizes, 100)).argmax()))
    return distances[seeds].argmin(axis=0)


class _LikelihoodCache:
    """Caches the last two evaluations of one component's likelihood.

    While another block is updated, each walker's parameters for this component equal those of one
    of the last two calls.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._entries: list[tuple[Floats, Floats]] = []

    def __call__(self, probits: Floats) -> Floats:
        values, is_cached = np.empty(()), np.zeros(probits.shape[1], dtype=bool)
        for cached_probits, result in self._entries[::-1]:
            same = (cached_probits == probits).all(axis=0)
            if same.any() and not is_cached.all():
                values = np.where(same, result, values) if is_cached.any() else result
                is_cached |= same
        if not is_cached.all():
            values = self._likelihood.compute_case_likelihoods(ndtr(probits))
        self._entries = [*self._entries[-1:], (probits, values)]
        return values


class Mixture:
    """A mixture with concatenated per-component probits and weights `[subsite, component]`."""

    def __init__(self, likelihood: Likelihood, subsite: Integers, components: int) -> None:
        self._likelihood = likelihood
        self._components = components
        pairs = [likelihood.case_of_patient, subsite]
        (self._case, self._subsite), counts = np.unique(pairs, axis=1, return_counts=True)
        self._counts = counts.astype(float)
        self._members = self._subsite == np.arange(subsite.max() + 1)[:, None]
        self._size = components * len(likelihood.model.parameter_names)

    def find_joint_mode(self, start: Floats) -> tuple[PosteriorMode, Floats]:
        """Return the joint mode of parameters and weights, which initialises EM.

        `start` holds the initial probits `[component, parameter]`.
        """
        score_component = make_score_function(
            lambda probits: self._likelihood.compute_case_log_likelihoods(ndtr(probits))
        )

        def get_weights(point: Floats) -> Floats:
            return softmax(point[self._size :].reshape(-1, self._components), axis=1)

        def compute_scores(point: Floats) -> tuple[Floats, Floats]:
            parts = [
                score_component(part) for part in np.split(point[: self._size], self._components)
            ]
            weights = get_weights(point)[self._subsite]
            joint = weights * np.exp([terms[self._case] for terms, _ in parts]).T
            total = joint.sum(axis=1)
            responsibilities = joint / total[:, None]
            scores = [
                responsibilities[:, [m]] * part[1][self._case] for m, part in enumerate(parts)
            ]
            weight_scores = self._members.T[:, :, None] * (responsibilities - weights)[:, None]
            return np.log(total), np.hstack([*scores, weight_scores.reshape(len(total), -1)])

        logits = np.zeros(len(self._members) * self._components)
        sd = np.concatenate([np.ones(self._size), logits + _LOGIT_SD])
        initial_point = np.concatenate([start.ravel(), logits])
        mode = find_mode(compute_scores, self._counts, NormalPrior(0 * sd, sd), initial_point)
        conditional_covariance = np.linalg.inv(
            np.linalg.inv(mode.covariance)[: self._size, : self._size]
        )
        return PosteriorMode(mode.point[: self._size], conditional_covariance), get_weights(
            mode.point
        )

    def run_em(
        self, mode: PosteriorMode, weights: Floats, sampling: SamplingSettings, progress: Progress
    ) -> tuple[Chain, Floats]:
        """Run EM from `mode` and `weights`; return the chain and `[subsite, component, sample]`.

        The E-step samples the parameters given the weights. The M-step maximises the mean
        log-likelihood of those samples over the weights. Raises `ConvergenceError` if EM or the
        final chain does not converge.
        """
        weights = weights.copy()
        prior = NormalPrior.from_uniform_probabilities(self._size)

        caches = [_LikelihoodCache(self._likelihood) for _ in range(self._components)]

        def compute_log_density(probits: Floats) -> Floats:
            parts = zip(caches, np.split(probits, self._components), weights.T, strict=True)
            total = sum(
                cache(part)[self._case] * weight[self._subsite, None]
                for cache, part, weight in parts
            )
            return self._counts @ np.log(total) + prior.compute_log_density(probits)

        sampler = Sampler(compute_log_density, mode, sampling.seed, blocks=self._components)
        for index in range(MAX_EM_ITERATIONS):
            done, step = 0.4 * index / (index + 4), f"Fitting the mixture, EM round {index + 1}"
            walkers = sampler.warm_up(1, lambda: progress(done, step))  # noqa: B023
            updated_weights = self._maximise_weights(
                self._compute_component_likelihoods(walkers), weights
            )
            max_change = np.abs(updated_weights - weights).max()
            # A decreasing step size averages out the Monte Carlo noise.
            weights += (updated_weights - weights) * min(1.0, 4 / (index + 1))
            if index >= 5 and max_change * min(1.0, 4 / (index + 1)) < EM_TOLERANCE:
                break
        else:
            cause = (
                f"The mixture weights have not converged after {MAX_EM_ITERATIONS} EM iterations."
            )
            raise ConvergenceError(cause, advice="Fit fewer components.")
        chain = sampler.run_until_converged(
            sampling, "Sampling the mixture", scale_progress(progress, 0.4, 1)
        )
        return chain, self._sample_weights(
            self._compute_component_likelihoods(chain.samples), weights, sampling.seed
        )

    def _compute_component_likelihoods(self, probits: Floats) -> Floats:
        """Return the likelihoods `[case, component, batch]` at `probits`."""
        stacked_parameters = np.hstack(np.split(ndtr(probits), self._components))
        by_case = self._likelihood.compute_case_likelihoods(stacked_parameters)
        return by_case.reshape(len(by_case), self._components, -1)[self._case]

    def _compute_responsibilities(self, by_component: Floats, weights: Floats) -> Floats:
        """Return the responsibilities per case under `weights[subsite, component, batch]`."""
        joint = weights[self._subsite] * by_component
        return joint / joint.sum(axis=1, keepdims=True)

    def _maximise_weights(self, by_component: Floats, weights: Floats) -> Floats:
        for _ in range(50):
            responsibilities = self._compute_responsibilities(
                by_component, weights[..., None]
            ).mean(axis=2)
            patients = (self._members * self._counts) @ responsibilities + _PSEUDO_COUNT
            weights = patients / patients.sum(axis=1, keepdims=True)
        return weights

    def _sample_weights(self, by_component: Floats, weights: Floats, seed: int) -> Floats:
        """Gibbs-sample the weights per parameter sample, to include them in credible intervals."""
        rng = np.random.default_rng(seed)
        samples = weights[..., None]
        counts = self._counts.astype(int)[:, None]
        for _ in range(12):
            assigned = rng.multinomial(
                counts, self._compute_responsibilities(by_component, samples).swapaxes(1, 2)
            )
            patients = np.tensordot(self._members.astype(float), assigned, 1).swapaxes(1, 2)
            samples = rng.gamma(patients + _PSEUDO_COUNT)
            samples /= samples.sum(axis=1, keepdims=True)
        return samples
