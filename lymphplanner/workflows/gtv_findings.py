"""Accept the positive levels and the tumour side that a case's GTVs propose."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import Level
from lymphplanner.anatomy.tumour import Laterality
from lymphplanner.errors import InputError

if TYPE_CHECKING:
    from lymphplanner.planning.targets.gtv_analysis import Proposal


@dataclass(frozen=True)
class GtvFindings:
    """The accepted parts of a proposal. The defaults mean that a part was not accepted."""

    positive_levels: frozenset[Level] = frozenset()
    laterality: Laterality | None = None
    crosses_midline: bool = False


def accept_proposal(proposal: Proposal, *, accept_levels: bool, accept_side: bool) -> GtvFindings:
    """Return the positive levels of `proposal` if `accept_levels`, and its side if `accept_side`.

    Raise `InputError` if no GTV supports a requested part.
    """
    if accept_levels and not proposal.positive:
        advice = "Name it with --nodal-gtv, or list the positive levels."
        raise InputError("No nodal GTV lies in any level.", advice=advice)
    if accept_side and proposal.laterality is None:
        raise InputError("There is no primary GTV.", advice="Name it with --primary-gtv.")
    levels = frozenset(proposal.positive or ()) if accept_levels else frozenset()
    if not accept_side:
        return GtvFindings(levels)
    return GtvFindings(levels, proposal.laterality, bool(proposal.crosses_midline))
