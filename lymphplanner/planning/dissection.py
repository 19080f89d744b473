"""Parsing of neck-dissection node counts, and the command that stores them in a case."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.planning.selection.node_counts import replace_counts

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case

_COUNT = re.compile(r"[\s,;]*(.+?)[\s=:]+(\d{1,9})\s*(?:/|of)\s*(\d{1,9})(?![^\s,;])[\s,;]*")


def parse_counts(text: str) -> dict[Level, NodeCount]:
    """Parse `text` such as `L-II=1/12, L-III=0/8`: positive over examined nodes per level.

    Raises `InputError` for invalid syntax, a duplicate level or an impossible count.
    """
    counts: dict[Level, NodeCount] = {}
    start = 0
    while start < len(text) or not counts:
        match = _COUNT.match(text, start)
        if match is None:
            advice = "Write positive over examined for each level, such as L-II=1/12,L-III=0/8."
            raise InputError(f"{text[start:][:40]!r} is not a node count.", advice=advice)
        level, start = Level.parse(match[1]), match.end()
        if level in counts:
            raise InputError(f"{level} has two node counts.")
        counts[level] = validate_count(level, int(match[3]), int(match[2]))
    return counts


def validate_count(level: Level, examined: int, positive: int) -> NodeCount:
    """Return `NodeCount(examined, positive)`, or raise an `InputError` that names `level`."""
    try:
        return NodeCount(examined, positive)
    except InputError as error:
        raise InputError(f"{level}: {error}") from None


def set_counts(case: Case, counts: Mapping[Level, NodeCount]) -> None:
    """Replace the node counts of `case` with `counts`, as one undo record.

    The burden of a side that gains a positive level is discarded. Raises `InputError` unless `case`
    is post-operative and has findings.
    """
    findings = replace_counts(case.clinical, counts).findings
    uncounted = replace(case.clinical, node_counts=()).with_findings(findings)
    dissected = uncounted.dissected.difference(dict(case.clinical.node_counts))
    case.set_clinical(
        replace_counts(replace(uncounted, dissected=dissected), counts), "Node counts"
    )
