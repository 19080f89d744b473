"""The imaging criteria for a metastatic node.

The source is Nanfang Hospital's hidden Markov study of tongue cancer, except for the two thresholds
marked as defined by this project.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from lymphplanner.anatomy.levels import Level
from lymphplanner.nodes.measurement import Measurement

SHORT_AXIS_MM = {"II": (12, 15), "VIIa": (5, 8)}
"""Where the limit is given as a range, a node within that range is borderline."""
OTHER_SHORT_AXIS_MM = (10, 10)
GROUP_SIZE, GROUP_SHORT_AXIS_MM = 4, 6
GROUP_GAP_MM = 10
"""The maximum gap between "grouped" nodes, defined by this project."""
MAX_ROUND_ASPECT_RATIO = 2
"""The exclusive limit of largest diameter / short axis for "round", defined by this project."""
VISUAL_CRITERIA = "central necrosis, loss of the fatty hilum, and extranodal extension"


class Verdict(Enum):
    MET = "met"
    BORDERLINE = "borderline"
    NOT_MET = "not met"


@dataclass(frozen=True)
class Criterion:
    name: str
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict.value} ({self.detail})"


def evaluate_size_criteria(
    node: Measurement, levels: Collection[Level] = (), others: Iterable[Measurement] = ()
) -> tuple[Criterion, ...]:
    """Evaluate the short-axis, shape and grouping criteria for `node`.

    The short-axis threshold is the lowest among `levels`, or 10 mm if `levels` is empty. `others`
    are the remaining nodes considered for grouping.
    """
    limits = (SHORT_AXIS_MM.get(level.name, OTHER_SHORT_AXIS_MM) for level in levels)
    low, high = min(limits, default=OTHER_SHORT_AXIS_MM)
    short_mm = round(node.short_axis_mm, 1)
    size = Verdict.MET if short_mm > high else _make_verdict(short_mm > low, Verdict.BORDERLINE)
    limit = f"{low}" if low == high else f"{low}-{high}"
    ratio, grouped = node.largest_mm / node.short_axis_mm, _count_cluster_nodes(node, others)
    return (
        Criterion("Short axis", size, f"{short_mm:.1f} mm; the limit is {limit} mm"),
        Criterion(
            "Round shape",
            _make_verdict(ratio < MAX_ROUND_ASPECT_RATIO),
            f"{ratio:.1f} times as long as wide; round is below {MAX_ROUND_ASPECT_RATIO}",
        ),
        Criterion(
            "Group",
            _make_verdict(grouped >= GROUP_SIZE),
            f"{grouped} outlined from {GROUP_SHORT_AXIS_MM} mm up; it takes {GROUP_SIZE}",
        ),
    )


def _make_verdict(condition: bool, verdict_if_true: Verdict = Verdict.MET) -> Verdict:
    return verdict_if_true if condition else Verdict.NOT_MET


def _count_cluster_nodes(node: Measurement, others: Iterable[Measurement]) -> int:
    """Return the size of the single-linkage cluster of `node`, with gaps up to `GROUP_GAP_MM`."""
    if node.short_axis_mm < GROUP_SHORT_AXIS_MM:
        return 0
    group = [node]
    unvisited = {other for other in others if other.short_axis_mm >= GROUP_SHORT_AXIS_MM} - {node}
    for member in group:
        neighbours = {
            other for other in unvisited if _compute_gap_mm(member, other) <= GROUP_GAP_MM
        }
        group += neighbours
        unvisited -= neighbours
    return len(group)


def _compute_gap_mm(first: Measurement, second: Measurement) -> float:
    distance_mm = np.linalg.norm(np.subtract(first.centre_lps, second.centre_lps))
    return float(distance_mm) - (first.largest_mm + second.largest_mm) / 2
