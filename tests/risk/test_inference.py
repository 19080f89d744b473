import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from lymphplanner.risk.inference import (
    ConvergenceError,
    NormalPrior,
    PosteriorMode,
    Sampler,
    SamplingSettings,
    compute_split_r_hat,
    find_mode,
    make_score_function,
    sample_posterior,
)

SUCCESSES, FAILURES = np.array([0, 3, 40]), np.array([60, 200, 10])
PRIOR = NormalPrior.from_uniform_probabilities(3)


def compute_log_terms(probits):
    return np.log(np.vstack([ndtr(probits), ndtr(-probits)]))


def test_binomial_posterior_matches_beta_distribution():
    counts = np.concatenate([SUCCESSES, FAILURES]).astype(float)
    mode = find_mode(make_score_function(compute_log_terms), counts, PRIOR, np.zeros(3))
    chain = sample_posterior(
        lambda u: counts @ compute_log_terms(u) + PRIOR.compute_log_density(u),
        mode,
        SamplingSettings(2000),
        "",
    )
    for samples, successes, failures in zip(ndtr(chain.samples), SUCCESSES, FAILURES, strict=True):
        assert stats.kstest(samples, stats.beta(successes + 1, failures + 1).cdf).statistic < 0.04


@pytest.mark.parametrize("blocks", [1, 3])
def test_sampler_recovers_covariance_from_biased_start(blocks):
    covariance = 0.6 * np.eye(12) + 0.4
    precision = np.linalg.inv(covariance)
    start = PosteriorMode(np.full(12, 0.5), 0.3 * np.eye(12))
    sampler = Sampler(lambda u: -0.5 * (u * (precision @ u)).sum(axis=0), start, 1, blocks)
    sampler.warm_up(5, lambda: None)
    samples = sampler.run_until_converged(SamplingSettings(2000), "").samples
    assert samples.std(axis=1).mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(np.cov(samples), covariance, atol=0.15)


def test_bimodal_chain_raises_convergence_error():
    def compute_bimodal_density(points):
        return -0.5 * ((np.abs(points[0]) - 5) / 0.001) ** 2

    with pytest.raises(ConvergenceError, match="not converged after 400 steps"):
        sample_posterior(
            compute_bimodal_density,
            PosteriorMode(np.zeros(1), np.full((1, 1), 25.0)),
            SamplingSettings(max_steps=400),
            "Test",
        )


def test_r_hat_detects_drift():
    noise = np.random.default_rng(0).normal(size=(400, 8, 1))
    assert compute_split_r_hat(noise) < 1.01
    assert compute_split_r_hat(noise + np.linspace(0, 3, 400)[:, None, None]) > 1.1
