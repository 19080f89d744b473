"""MAP estimation, and MCMC sampling with emcee (Foreman-Mackey et al., PASP 125:306, 2013).

Probabilities are probit-transformed. A uniform prior then becomes a standard normal one, and the
posterior of a rare event is approximately normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.optimize import minimize

from lymphplanner.errors import LymphPlannerError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.spread import Floats

WALKER_COUNT = 48
MIN_AUTOCORRELATION_TIMES = 50
"""The minimum chain length in autocorrelation times, as recommended by emcee's authors."""
MAX_R_HAT = 1.05
_DIFFERENCE_STEP = 1e-6
_DEGREES_OF_FREEDOM = 12
"""The degrees of freedom of the proposal's t distribution."""

BatchedFunction = Callable[[Floats], Floats]


class ConvergenceError(LymphPlannerError):
    """An MCMC chain or the EM algorithm did not meet its convergence criteria."""


@dataclass(frozen=True)
class NormalPrior:
    """Independent normal priors."""

    mean: Floats
    sd: Floats

    @staticmethod
    def from_uniform_probabilities(count: int) -> NormalPrior:
        """Return the probit-scale prior of `count` probabilities that are uniform on 0-1."""
        return NormalPrior(np.zeros(count), np.ones(count))

    def compute_log_density(self, points: Floats) -> Floats:
        """Return the unnormalised log density of `points[parameter, ...]`."""
        return -0.5 * (((points.T - self.mean) / self.sd) ** 2).sum(axis=-1)


@dataclass(frozen=True)
class PosteriorMode:
    point: Floats
    covariance: Floats


@dataclass(frozen=True)
class SamplingSettings:
    """MCMC settings: the number of retained samples, the step limit and the random seed."""

    samples: int = 200
    max_steps: int = 20_000
    seed: int = 0


DEFAULT_SAMPLING = SamplingSettings()


@dataclass(frozen=True)
class Chain:
    samples: Floats
    """`[parameter, sample]`, drawn from the whole of a converged chain."""
    steps: int
    autocorrelation_time: float
    r_hat: float


def make_score_function(log_terms: BatchedFunction) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return a function from a point to per-case log-likelihoods and their gradients.

    `log_terms` maps `[parameter, batch]` to `[case, batch]`. The gradients are forward differences
    from one batched call.
    """

    def compute_scores(point: Floats) -> tuple[Floats, Floats]:
        terms = log_terms(point[:, None] + _DIFFERENCE_STEP * np.eye(len(point), len(point) + 1, 1))
        return terms[:, 0], (terms[:, 1:] - terms[:, :1]) / _DIFFERENCE_STEP

    return compute_scores


def find_mode(
    evaluate: Callable[[Floats], tuple[Floats, Floats]],
    counts: Floats,
    prior: NormalPrior,
    start: Floats,
) -> PosteriorMode:
    """Maximise the log posterior by L-BFGS-B from `start`, under `prior`.

    `evaluate` returns per-case log-likelihoods and scores, which are weighted by `counts`. The
    outer product of the scores approximates the Hessian.
    """

    def compute_covariance(point: Floats) -> Floats:
        scores = evaluate(point)[1]
        return np.linalg.inv((scores.T * counts) @ scores + np.diag(prior.sd**-2.0)).astype(float)

    scale = np.linalg.cholesky(compute_covariance(start))

    def compute_objective(whitened: Floats) -> tuple[float, Floats]:
        point = start + scale @ whitened
        terms, scores = evaluate(point)
        gradient = counts @ scores - (point - prior.mean) / prior.sd**2
        return -float(counts @ terms + prior.compute_log_density(point)), -gradient @ scale

    options = {"gtol": 0.02, "ftol": 1e-9, "maxcor": 30, "maxiter": 500}
    result = minimize(
        compute_objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options
    )
    point = start + scale @ result.x
    return PosteriorMode(point, compute_covariance(point))


class Sampler:
    """A preconditioned Crank-Nicolson sampler whose t reference distribution adapts in warm-up.

    Its efficiency is robust to dimension (Cotter et al., Stat Sci 28:424, 2013). The walkers are
    independent chains, so R-hat is a valid diagnostic. With `blocks` above 1, each step updates
    that many equal parameter blocks in sequence.
    """

    def __init__(
        self, log_density: BatchedFunction, mode: PosteriorMode, seed: int, blocks: int = 1
    ) -> None:
        import emcee

        count = len(mode.point)
        self._rng = np.random.default_rng(seed)
        self._blocks = np.split(np.arange(count), blocks)
        self._block_cycle = cycle(range(blocks))
        self._step_size = 0.7
        self._set_reference(mode.point, mode.covariance)
        self._emcee = emcee.EnsembleSampler(
            WALKER_COUNT,
            count,
            lambda points: np.nan_to_num(log_density(np.ascontiguousarray(points.T)), nan=-np.inf),
            moves=emcee.moves.MHMove(self._propose_points),
            vectorize=True,
        )
        self._emcee.random_state = np.random.RandomState(seed).get_state()
        self._points: Floats = self._rng.multivariate_normal(
            mode.point, mode.covariance, WALKER_COUNT, method="cholesky"
        )

    def warm_up(self, rounds: int, report: Callable[[], None]) -> Floats:
        """Adapt the proposal for `rounds` rounds; return the positions `[parameter, walker]`.

        `report` is called periodically to report progress.
        """
        for _ in range(rounds):
            chain = self._run_steps(20 + 2 * len(self._blocks[0]), report)
            accepted = self._emcee.acceptance_fraction.mean()
            self._step_size = min(1.0, self._step_size * np.exp(2 * (accepted - 0.27)))
            points = chain[len(chain) // 4 :].reshape(-1, chain.shape[-1])
            self._set_reference(points.mean(axis=0), 0.5 * (np.cov(points.T) + self._covariance))
        return self._points.T

    def run_until_converged(
        self, settings: SamplingSettings, step: str, progress: Progress = ignore_progress
    ) -> Chain:
        """Extend the chain until its length and R-hat criteria hold, and draw `settings.samples`.

        `step` labels the progress messages. Raises `ConvergenceError` after `settings.max_steps`.
        """
        from emcee.autocorr import integrated_time

        chain = np.empty((0, *self._points.shape))
        target, time, r_hat = min(300, settings.max_steps), np.inf, np.inf
        while target > len(chain):
            done = len(chain) / (len(chain) + 300)
            extension = self._run_steps(target - len(chain), lambda done=done: progress(done, step))  # type: ignore[misc]
            chain = np.concatenate([chain, extension])
            thin = 1 + len(chain) // 1000
            with np.errstate(all="ignore"):
                time = thin * float(np.max(integrated_time(chain[::thin], tol=0)))
                r_hat = compute_split_r_hat(chain)
            if len(chain) >= MIN_AUTOCORRELATION_TIMES * max(time, 1) and r_hat <= MAX_R_HAT:
                flat = chain.reshape(-1, chain.shape[-1])
                sample_indices = self._rng.choice(len(flat), settings.samples, replace=False)
                return Chain(flat[sample_indices].T, len(chain), time, r_hat)
            required_steps = np.fmin(
                np.fmax(1.1 * MIN_AUTOCORRELATION_TIMES * time, 1.25 * len(chain)), 3 * len(chain)
            )
            target = min(int(required_steps), settings.max_steps)
        raise ConvergenceError(
            f"{step}: the chain has not converged after {len(chain)} steps (autocorrelation time"
            f" {time:.0f}, R-hat {r_hat:.2f}; required: {MIN_AUTOCORRELATION_TIMES} "
            "such times and R-hat <="
            f" {MAX_R_HAT}).",
            advice="Increase --max-steps, or fit fewer components or levels.",
        )

    def _run_steps(self, steps: int, report: Callable[[], None]) -> Floats:
        self._emcee.reset()
        states = self._emcee.sample(
            self._points, iterations=steps, thin_by=len(self._blocks), skip_initial_state_check=True
        )
        for index, state in enumerate(states):
            self._points = state.coords
            if index % 25 == 0:
                report()
        return self._emcee.get_chain()

    def _set_reference(self, centre: Floats, covariance: Floats) -> None:
        """Set each block's conditional normal from the joint mean `centre` and `covariance`."""
        self._centre, self._covariance = centre, covariance
        precision = np.linalg.inv(covariance)
        self._scales, self._whiteners = [], []
        for block in self._blocks:
            scale = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(block, block)]))
            self._scales.append(scale)
            self._whiteners.append(scale.T @ precision[block])

    def _propose_points(self, points: Floats, _: object) -> tuple[Floats, Floats]:
        """Return new points, and the log ratio of the reverse to the forward proposal."""
        block_index = next(self._block_cycle)
        old = self._whiteners[block_index] @ (points - self._centre).T
        shape, old_size = _DEGREES_OF_FREEDOM + len(old), _DEGREES_OF_FREEDOM + (old**2).sum(axis=0)
        radial_scale = np.sqrt(old_size / self._rng.chisquare(shape, len(points)))
        step_size = np.minimum(self._step_size * self._rng.uniform(0.5, 1.3, len(points)), 1)
        new = np.sqrt(1 - step_size**2) * old + step_size * radial_scale * self._rng.normal(
            size=old.shape
        )
        proposals = points.copy()
        proposals[:, self._blocks[block_index]] += (self._scales[block_index] @ (new - old)).T
        return proposals, shape / 2 * np.log(
            (_DEGREES_OF_FREEDOM + (new**2).sum(axis=0)) / old_size
        )


def sample_posterior(
    log_density: BatchedFunction,
    mode: PosteriorMode,
    settings: SamplingSettings,
    step: str,
    progress: Progress = ignore_progress,
) -> Chain:
    """Warm up a `Sampler` of `log_density` at `mode`, and run it to convergence.

    `step` labels the progress messages. Raises `ConvergenceError` after `settings.max_steps`.
    """
    sampler = Sampler(log_density, mode, settings.seed)
    sampler.warm_up(4, lambda: progress(0, step))
    return sampler.run_until_converged(settings, step, progress)


def compute_split_r_hat(chain: Floats) -> float:
    """Return the maximum over parameters of the split R-hat of `chain[step, walker, parameter]`."""
    half = len(chain) // 2
    if half < 2:
        return np.inf
    parts = np.concatenate([chain[:half], chain[-half:]], axis=1)
    within, between = parts.var(axis=0, ddof=1).mean(axis=0), parts.mean(axis=0).var(axis=0, ddof=1)
    return float(np.sqrt((half - 1) / half + between / within).max())
