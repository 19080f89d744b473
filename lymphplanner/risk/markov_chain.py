"""State distributions of the Markov chain, vectorised over a batch of parameter vectors.

The batch is always the last, contiguous axis. The two sides are conditionally independent given the
time of diagnosis, so each is stored per time step and their joint table is never built.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from lymphplanner.risk.spread import Floats, Midline, ModelKind, SpreadModel


@dataclass(frozen=True)
class Evolution:
    """Distributions `[time step, neck state, batch]`, and the time prior `[group, step, batch]`."""

    time: Floats
    ipsi: Floats
    lateral: Floats
    """The contralateral distribution, jointly with a tumour that does not cross the midline."""
    crossing: Floats | None = None
    """The contralateral distribution, jointly with midline crossing; None if not modelled."""

    def get_contralateral_states(self, midline: Midline) -> Floats:
        """Return the contralateral distribution, jointly with the midline state `midline`."""
        if midline is Midline.CENTRAL and self.lateral.shape == self.ipsi.shape:
            return self.ipsi
        if self.crossing is None or midline is Midline.LATERAL:
            return self.lateral
        return self.crossing if midline is Midline.CROSSING else self.lateral + self.crossing


def compute_evolution(model: SpreadModel, parameters: Floats) -> Evolution:
    """Return the state distributions of `model` for `parameters[parameter, batch]`.

    The parameter axis is in the order of `model.parameter_names`.
    """
    named_parameters = dict(zip(model.parameter_names, parameters, strict=True))
    count, batch_size = len(model.graph.levels), parameters.shape[1]
    ipsi_rates, contra_rates = parameters[:count], parameters[count : 2 * count]
    if model.kind is ModelKind.BAYESIAN_NETWORK:
        one = np.ones((1, 1, batch_size))
        return Evolution(
            one, _compute_network_distribution(model, named_parameters, ipsi_rates)[None], one
        )

    time = compute_time_prior(model, named_parameters, batch_size)
    # One allocation for all chains is reused by the allocator, which avoids page faults.
    history = np.empty(
        (model.side_count + model.has_midline, time.shape[1], model.state_count**count, batch_size)
    )
    with np.errstate():
        # Stop numpy from buffering short strided rows, which triples the run time.
        np.setbufsize(16)
        _Chain(model, named_parameters, ipsi_rates).fill_history(history[0])
        if model.side_count == 2:
            _run_contralateral(model, named_parameters, ipsi_rates, contra_rates, history[1:])
    if model.side_count == 1:
        return Evolution(time, history[0], np.ones((time.shape[1], 1, batch_size)))
    return Evolution(time, *history)


def _run_contralateral(
    model: SpreadModel,
    named_parameters: dict[str, Floats],
    ipsi: Floats,
    contra: Floats,
    history: Floats,
) -> None:
    lateral = _Chain(model, named_parameters, contra)
    if not model.has_midline:
        lateral.fill_history(history[0])
        return
    mixing, probability = named_parameters["mixing"], named_parameters["crossing"]
    crossed = _Chain(model, named_parameters, mixing * ipsi + (1 - mixing) * contra)
    lateral_history, crossing_history = history
    if model.kind is ModelKind.FIXED_MIDLINE:
        lateral.fill_history(lateral_history, 1 - probability)
        crossed.fill_history(crossing_history, probability)
        return
    lateral.distribution[0] = 1
    lateral_history[0], crossing_history[0] = lateral.distribution, crossed.distribution
    for step in range(1, len(lateral_history)):
        crossing = lateral.distribution * probability
        lateral.distribution -= crossing
        crossed.distribution += crossing
        lateral_history[step], crossing_history[step] = (
            lateral.advance_step(),
            crossed.advance_step(),
        )


def compute_time_prior(
    model: SpreadModel, named_parameters: dict[str, Floats], batch_size: int
) -> Floats:
    """Return the binomial prior of the time of diagnosis as `[time group, step, batch]`.

    `named_parameters` maps each parameter name of `model` to `batch_size` values.
    """
    fitted = [named_parameters[f"p {group}"] for group in model.time_groups[1:]]
    p = np.array([np.full(batch_size, model.early_p), *fitted])[:, None]
    last = model.max_time
    steps = np.arange(last + 1)[:, None]
    coefficients = np.array([comb(last, step) for step in range(last + 1)], dtype=float)[:, None]
    return coefficients * p**steps * (1 - p) ** (last - steps)


def compute_transition_matrix(model: SpreadModel, parameters: Floats) -> Floats:
    """Return the ipsilateral transition matrix `[from, to, batch]` of `model` at `parameters`."""
    named_parameters = dict(zip(model.parameter_names, parameters, strict=True))
    return _Chain(model, named_parameters, parameters[: len(model.graph.levels)]).build_matrix()


def expand_level_weights(level_weights: Floats) -> Floats:
    """Return the Kronecker product `[neck state, ...]` of `level_weights[level, state, ...]`."""
    product = level_weights[-1]
    for weights in level_weights[-2::-1]:
        product = (weights[:, None] * product).reshape(-1, *product.shape[1:])
    return product


def _compute_seeding(
    model: SpreadModel, named_parameters: dict[str, Floats], rates: Floats
) -> list[Floats]:
    """Return each level's seeding probability, with one axis per level and a last batch axis."""
    levels, batch_size = model.graph.levels, rates.shape[1]
    complements = [(1 - rate).reshape((1,) * len(levels) + (batch_size,)) for rate in rates]
    for source, target in model.graph.arcs:
        rate = named_parameters[f"t {source}>{target}"]
        by_state = (
            [0 * rate, named_parameters["micro"] * rate, rate]
            if model.three_states
            else [0 * rate, rate]
        )
        shape = [model.state_count if name == source else 1 for name in levels]
        index = levels.index(target)
        complements[index] = complements[index] * (1 - np.array(by_state)).reshape(
            *shape, batch_size
        )
    return [1 - complement for complement in complements]


def _broadcast_to_states(model: SpreadModel, probability: Floats) -> Floats:
    shape = (model.state_count,) * len(model.graph.levels) + probability.shape[-1:]
    return np.broadcast_to(probability, shape).reshape(-1, shape[-1])


def _compute_network_distribution(
    model: SpreadModel, named_parameters: dict[str, Floats], rates: Floats
) -> Floats:
    probabilities = np.array(
        [
            _broadcast_to_states(model, probability)
            for probability in _compute_seeding(model, named_parameters, rates)
        ]
    )
    return np.where(model.state_table[..., None] == 1, probabilities, 1 - probabilities).prod(
        axis=0
    )


class _Chain:
    """The Markov chain of one side at fixed rates. `distribution` is `[neck state, batch]`."""

    def __init__(
        self, model: SpreadModel, named_parameters: dict[str, Floats], rates: Floats
    ) -> None:
        self._model = model
        self._seeding = _compute_seeding(model, named_parameters, rates)
        self._growth = named_parameters.get("growth")
        self._matrix = (
            self.build_matrix() if model.graph.reverse_topological_order is None else None
        )
        self.distribution = np.zeros((model.state_table.shape[1], rates.shape[1]))
        # Per level: views of the neck states in which it is healthy, seeded (and grown).
        self._update_order = []
        state_tensor = self.distribution.reshape((model.state_count,) * len(rates) + (-1,))
        scratch = np.empty(state_tensor.size // model.state_count)
        for level in model.graph.reverse_topological_order or ():
            views = [
                state_tensor[*(slice(None),) * level, s : s + 1] for s in range(model.state_count)
            ]
            self._update_order.append(
                (views, self._seeding[level], scratch.reshape(views[0].shape))
            )

    def fill_history(self, history: Floats, start: Floats | float = 1.0) -> None:
        self.distribution[0] = start
        history[0] = self.distribution
        for row in history[1:]:
            row[:] = self.advance_step()

    def advance_step(self) -> Floats:
        """Advance `distribution` by one time step in place, and return it.

        Levels are updated in reverse topological order, so each reads its parents' previous state.
        Only a cyclic graph needs the transition matrix.
        """
        if self._matrix is not None:
            self.distribution[:] = np.einsum("xb,xyb->yb", self.distribution, self._matrix)
        for views, seeding, transferred in self._update_order:
            if self._growth is not None:
                np.multiply(views[1], self._growth, transferred)
                views[1] -= transferred
                views[2] += transferred
            np.multiply(views[0], seeding, transferred)
            views[0] -= transferred
            views[1] += transferred
        return self.distribution

    def build_matrix(self) -> Floats:
        model = self._model
        matrix = np.ones((1, 1, 1))
        growth = 0.0 if self._growth is None else self._growth
        for states, seeding in zip(model.state_table, self._seeding, strict=True):
            current_state = states[:, None]
            transition_probability = np.where(
                current_state == 0,
                _broadcast_to_states(model, seeding),
                (current_state == 1) * growth,
            )[:, None]
            change = (states[None, :] - current_state)[..., None]
            matrix = matrix * (
                (change == 1) * transition_probability
                + (change == 0) * (1 - transition_probability)
            )
        return matrix
