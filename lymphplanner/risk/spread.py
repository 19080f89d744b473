"""The structure of a spread model: its graph, its sides and the names of its parameters.

The hidden Markov model is that of Ludwig et al. (Sci Rep 11:12261, 2021), and its two-sided form
that of doi:10.1038/s41598-025-99978-7. docs/cohorts.md has the equations.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Booleans = NDArray[np.bool_]

LEVELS = ("I", "II", "III", "IV", "V", "VII")
"""The levels recorded in cohorts; `level_mapping` maps them to contours."""
SIDES = ("ipsi", "contra")
MAX_TIME_STEPS = 50
T_CATEGORY_COUNT = 5


class ModelKind(Enum):
    BAYESIAN_NETWORK = "bayesian-network"
    ONE_SIDED = "one-sided"
    TWO_SIDED = "two-sided"
    FIXED_MIDLINE = "fixed-midline"
    EVOLVING_MIDLINE = "evolving-midline"


class Midline(IntEnum):
    """The tumour's position relative to the midline."""

    LATERAL = 0
    CROSSING = 1
    UNKNOWN = 2
    CENTRAL = 3


@dataclass(frozen=True)
class Graph:
    """A directed graph of levels; the tumour is an implicit parent of every level."""

    levels: tuple[str, ...] = LEVELS
    arcs: tuple[tuple[str, str], ...] = (("I", "II"), ("II", "III"), ("III", "IV"), ("IV", "V"))

    def __post_init__(self) -> None:
        if not self.levels or len(set(self.levels)) != len(self.levels):
            raise InputError(f"Graph levels must be non-empty and unique; got {self.levels}.")
        for source, target in self.arcs:
            if source == target or not {source, target} <= set(self.levels):
                raise InputError(f"The arc {source}>{target} must join two of the graph's levels.")
        if len(set(self.arcs)) != len(self.arcs):
            raise InputError(f"Graph arcs must be unique; got {self.arcs}.")

    @staticmethod
    def parse(text: str) -> Graph:
        """Parse `text` as comma-separated paths, such as `I>II>III>IV>V, III>V, VII`.

        Raises `InputError` for a level outside `LEVELS` or a self-loop.
        """
        paths = [[name.strip() for name in path.split(">")] for path in text.upper().split(",")]
        names = {name for path in paths for name in path}
        if unknown := names - set(LEVELS):
            raise InputError(
                f"Unknown level {min(unknown)!r} in the graph.",
                advice=f"Write paths of {', '.join(LEVELS)}, such as 'I>II>III>IV>V, VII'.",
            )
        arcs = dict.fromkeys((p[i], p[i + 1]) for p in paths for i in range(len(p) - 1))
        return Graph(tuple(name for name in LEVELS if name in names), tuple(arcs))

    @cached_property
    def reverse_topological_order(self) -> tuple[int, ...] | None:
        """The level indices with children before parents, or None if the graph is cyclic."""
        children = {name: [b for a, b in self.arcs if a == name] for name in self.levels}
        try:
            return tuple(map(self.levels.index, TopologicalSorter(children).static_order()))
        except CycleError:
            return None


@dataclass(frozen=True)
class SpreadModel:
    """A model's structure, without the values of its parameters (all probabilities, 0-1)."""

    kind: ModelKind = ModelKind.EVOLVING_MIDLINE
    graph: Graph = Graph()
    three_states: bool = False
    """Use the states healthy, microscopic and macroscopic instead of healthy and involved."""
    by_t_category: bool = False
    """One time prior each for T0-1, T2, T3 and T4, instead of early and late."""
    max_time: int = 10
    early_p: float = 0.3
    """The binomial time prior of early (or T2) tumours, which fixes the unit of time."""

    def __post_init__(self) -> None:
        if not (1 <= self.max_time <= MAX_TIME_STEPS and 0 < self.early_p < 1):
            raise InputError(
                f"max_time must be 1 to {MAX_TIME_STEPS} and early_p between 0 and 1; "
                f"got {self.max_time} and {self.early_p}."
            )
        if self.kind is ModelKind.BAYESIAN_NETWORK and (
            self.three_states or self.graph.reverse_topological_order is None
        ):
            raise InputError("A Bayesian network requires two states and an acyclic graph.")

    @property
    def side_count(self) -> int:
        return 1 if self.kind in (ModelKind.BAYESIAN_NETWORK, ModelKind.ONE_SIDED) else 2

    @property
    def state_count(self) -> int:
        """The number of states of one level."""
        return 3 if self.three_states else 2

    @property
    def has_midline(self) -> bool:
        return self.kind in (ModelKind.FIXED_MIDLINE, ModelKind.EVOLVING_MIDLINE)

    @property
    def time_groups(self) -> tuple[str, ...]:
        """The names of the T-category groups; the first has the fixed time prior `early_p`."""
        if self.kind is ModelKind.BAYESIAN_NETWORK:
            return ("all",)
        return ("T2", "T1", "T3", "T4") if self.by_t_category else ("early", "late")

    @property
    def group_of_t_category(self) -> Integers:
        """Indices into `time_groups`, for T0 to T4."""
        groups = {1: (0, 0, 0, 0, 0), 2: (0, 0, 0, 1, 1), 4: (1, 1, 0, 2, 3)}
        return np.array(groups[len(self.time_groups)], dtype=np.intp)

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:
        return (
            *(
                f"b {side} {name}"
                for side in SIDES[: self.side_count]
                for name in self.graph.levels
            ),
            *(f"t {source}>{target}" for source, target in self.graph.arcs),
            *(("micro", "growth") if self.three_states else ()),
            *(("mixing", "crossing") if self.has_midline else ()),
            *(f"p {group}" for group in self.time_groups[1:]),
        )

    @cached_property
    def state_table(self) -> Integers:
        """The level states as `[level, neck state]`; the first level varies slowest."""
        count = len(self.graph.levels)
        return np.indices((self.state_count,) * count, dtype=np.intp).reshape(count, -1)
