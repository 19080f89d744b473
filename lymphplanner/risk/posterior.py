"""Condition a prior over neck states on evidence, and compute marginal and joint risks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.risk.markov_chain import Evolution, expand_level_weights
from lymphplanner.risk.spread import Booleans, Floats, Midline, SpreadModel


@dataclass(frozen=True)
class Prior:
    """P(both sides' states) as a sum of products: each side is `[term, neck state, batch]`.

    There is a term for every time step of every mixture component.
    """

    sides: tuple[Floats, Floats]

    @staticmethod
    def from_components(
        model: SpreadModel,
        components: Sequence[tuple[Evolution, Floats | float]],
        t_category: int,
        midline: Midline,
        crossing_probability: Floats | None = None,
    ) -> Prior:
        """Mix the (evolution, weight) pairs in `components` for `t_category` and `midline`.

        For an unknown `midline`, `crossing_probability[batch]` replaces the model's own.
        """
        if midline is Midline.UNKNOWN and crossing_probability is not None:
            contra: Floats = np.zeros(())
            for state, probability in (
                (Midline.LATERAL, 1 - crossing_probability),
                (Midline.CROSSING, crossing_probability),
            ):
                ipsi, joint = Prior.from_components(model, components, t_category, state).sides
                total = (ipsi.sum(axis=1) * joint.sum(axis=1)).sum(axis=0)
                contra = contra + joint * (probability / total)
            return Prior((ipsi, contra))
        group = model.group_of_t_category[t_category]
        steps, *rest = components[0][0].ipsi.shape
        ipsi = np.empty((len(components), steps, *rest))
        for terms, (part, weight) in zip(ipsi, components, strict=True):
            np.multiply(part.ipsi, (part.time[group] * weight)[:, None], terms)
        parts = [part.get_contralateral_states(midline) for part, _ in components]
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return Prior((ipsi.reshape(-1, *rest), joined))

    @cached_property
    def side_involvement(self) -> Floats:
        """The probability `[side, batch]` that at least one level of each side is involved."""
        totals = [side.sum(axis=1) for side in self.sides]
        healthy = [(self.sides[s][:, 0] * totals[1 - s]).sum(axis=0) for s in (0, 1)]
        return 1 - np.array(healthy) / (totals[0] * totals[1]).sum(axis=0)


@dataclass(frozen=True)
class Evidence:
    """Likelihoods of the findings. The batch axis indexes samples or patients, or has length 1."""

    weights: Floats
    """`[side, level, level state, batch]`: proportional to P(findings | state)."""
    healthy_probability: Floats | None = None
    """`[side, level, batch]`: P(no background disease | healthy in the Markov chain)."""


class Posterior:
    """The distribution of neck states given `evidence`; raises `InputError` at zero likelihood."""

    def __init__(self, model: SpreadModel, prior: Prior, evidence: Evidence) -> None:
        self._healthy = model.state_table == 0
        self._tensor_shape = (model.state_count,) * len(model.graph.levels)
        self._prior = prior.sides
        self._weights = [
            expand_level_weights(side) for side in evidence.weights[: model.side_count]
        ]
        if model.side_count == 1:
            self._weights.append(np.ones((1, 1)))
        shape = (model.side_count, len(self._healthy), 1)
        self._healthy_probability = (
            np.ones(shape)
            if evidence.healthy_probability is None
            else evidence.healthy_probability[: model.side_count]
        )
        self._terms: dict[tuple[int, bytes], Floats] = {}
        self._side_likelihoods = [
            _contract_states(*pair) for pair in zip(self._prior, self._weights, strict=True)
        ]
        self.likelihood: Floats = (self._side_likelihoods[0] * self._side_likelihoods[1]).sum(
            axis=0
        )
        if not (self.likelihood > 0).all():
            raise InputError("These findings contradict each other, so the risk is undefined.")

    def compute_level_risks(self) -> Floats:
        """Return the marginal probabilities of involvement as `[side, level, batch]`."""
        healthy = []
        for side, healthy_probability in enumerate(self._healthy_probability):
            states = np.einsum(
                "rk...,r...->k...", self._prior[side], self._side_likelihoods[1 - side]
            )
            healthy.append(healthy_probability * (self._healthy @ (states * self._weights[side])))
        return np.clip(1 - np.array(healthy) / self.likelihood, 0, 1)

    def compute_joint_risk(self, fractions: Floats | Booleans) -> Floats:
        """Return the probability `[batch]` of any disease within a region of the neck.

        `fractions[side, level]` or `[side, level, batch]` is the probability that the region holds
        disease of that level if it is involved: 1 or 0 for a level wholly inside or outside.
        """
        terms = list(self._side_likelihoods)
        by_side = np.atleast_3d(fractions).astype(float)[: len(self._healthy_probability)]
        for side, levels in enumerate(by_side):
            if levels.any():
                terms[side] = self._compute_healthy_term(side, levels)
        return self._compute_complement(terms)

    def compute_joint_risk_per_item(self, level_mask: Booleans) -> Floats:
        """Return the joint risk `[batch]` with a per-item `level_mask[side, level, batch]`."""
        terms = list(self._side_likelihoods)
        for side, levels in enumerate(level_mask):
            allowed = ~(~self._healthy.T @ levels)
            healthy_probability = np.where(levels, self._healthy_probability[side], 1).prod(axis=0)
            terms[side] = (
                _contract_states(self._prior[side], self._weights[side] * allowed)
                * healthy_probability
            )
        return self._compute_complement(terms)

    def _compute_complement(self, terms: list[Floats]) -> Floats:
        return np.clip(1 - (terms[0] * terms[1]).sum(axis=0) / self.likelihood, 0, 1)

    def _compute_healthy_term(self, side: int, fractions: Floats) -> Floats:
        key = (side, fractions.tobytes())
        if key not in self._terms:
            prior, weights = self._prior[side], self._weights[side]
            levels = (fractions == 1).all(axis=1)
            for level in np.flatnonzero(fractions.any(axis=1) & ~levels):
                healthy = self._healthy[level, :, None] * self._healthy_probability[side, level]
                weights = weights * (1 - fractions[level] * (1 - healthy))
            # Slices of the state tensor are views, so the large prior is never copied.
            free = "abcdefghij"[: (~levels).sum()]
            index = tuple(0 if is_inside else slice(None) for is_inside in levels)
            term = np.einsum(
                f"r{free}s,{free}s->rs",
                prior.reshape(len(prior), *self._tensor_shape, -1)[:, *index],
                weights.reshape(*self._tensor_shape, -1)[index],
            )
            self._terms[key] = term * self._healthy_probability[side, levels].prod(axis=0)
        return self._terms[key]


def _contract_states(prior: Floats, weights: Floats) -> Floats:
    return np.einsum("rk...,k...->r...", prior, weights)
