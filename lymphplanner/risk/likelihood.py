"""The likelihood of a cohort's findings, for a batch of parameter vectors."""

import numpy as np

from lymphplanner.risk.markov_chain import compute_evolution, expand_level_weights
from lymphplanner.risk.spread import Floats, Integers, Midline, SpreadModel

_SMALLEST = 1e-300


class Likelihood:
    """Deduplicates patients into *cases*, and evaluates each unique one-sided pattern once."""

    def __init__(
        self,
        model: SpreadModel,
        weights: Floats,
        t_category: Integers,
        midline: Integers,
        counts: Floats | None = None,
    ) -> None:
        """`weights[side, level, level state, patient]` holds P(findings | state)."""
        self.model = model
        patients = len(t_category)
        if not model.has_midline:
            symmetric = (midline == Midline.CENTRAL) & (model.side_count == 2)
            midline = np.where(symmetric, Midline.CENTRAL, Midline.LATERAL)
        self._ipsi, ipsi = _find_unique_patterns(weights[0])
        timed, ipsi = _find_unique_columns(np.array([ipsi, model.group_of_t_category[t_category]]))
        self._timed_pattern, self._timed_group = timed

        self._contra: dict[Midline, Floats] = {}
        contra = np.zeros(patients, dtype=np.intp)
        contra_weights = weights[1] if model.side_count == 2 else np.ones((1, 1, patients))
        for state in map(Midline, np.unique(midline).tolist()):
            offset = sum(map(len, self._contra.values()))
            self._contra[state], index = _find_unique_patterns(
                contra_weights[..., midline == state]
            )
            contra[midline == state] = offset + index

        (self._case_ipsi, self._case_contra), case = _find_unique_columns(np.array([ipsi, contra]))
        self.case_of_patient: Integers = case
        self.counts: Floats = np.bincount(case, counts).astype(float)

    def __call__(self, parameters: Floats) -> Floats:
        """Return the cohort's log-likelihood `[batch]` at `parameters[parameter, batch]`."""
        return self.counts @ self.compute_case_log_likelihoods(parameters)

    def compute_case_log_likelihoods(self, parameters: Floats) -> Floats:
        """Return the log-likelihoods `[case, batch]` at `parameters[parameter, batch]`."""
        return np.log(self.compute_case_likelihoods(parameters))

    def compute_case_likelihoods(self, parameters: Floats) -> Floats:
        """Return P(findings, midline state | T category) as `[case, batch]` at `parameters`."""
        evolution = compute_evolution(self.model, parameters)
        sides = [
            (patterns, evolution.get_contralateral_states(state))
            for state, patterns in self._contra.items()
        ]
        total = np.full((len(self.counts), parameters.shape[1]), _SMALLEST)
        # Iterating over time steps keeps every array within the CPU cache.
        for step, states in enumerate(evolution.ipsi):
            ipsi = (self._ipsi @ states).take(self._timed_pattern, axis=0)
            ipsi *= evolution.time[:, step].take(self._timed_group, axis=0)
            contra = np.concatenate([patterns @ side[step] for patterns, side in sides])
            term = ipsi.take(self._case_ipsi, axis=0)
            term *= contra.take(self._case_contra, axis=0)
            total += term
        return total


def _find_unique_columns(columns: np.ndarray) -> tuple[np.ndarray, Integers]:
    distinct, index = np.unique(columns, axis=1, return_inverse=True)
    return np.ascontiguousarray(distinct), index.ravel()


def _find_unique_patterns(weights: Floats) -> tuple[Floats, Integers]:
    """Return one side's unique `weights` as `[pattern, neck state]`, and each patient's index."""
    distinct, index = _find_unique_columns(weights.reshape(-1, weights.shape[-1]))
    return np.ascontiguousarray(
        expand_level_weights(distinct.reshape(*weights.shape[:2], -1)).T
    ), index
