"""Checks of the individual nodes against the levels and the stated burden."""

from collections.abc import Iterator
from functools import reduce

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.checks.check import Check, Severity
from lymphplanner.planning.clinical import Burden, format_levels
from lymphplanner.planning.selection.burden import resolve_side_burdens
from lymphplanner.planning.selection.n_category import N1_MM, N2_MM, get_stated_category
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.structures.level_overlap import MIN_OVERLAP_FRACTION
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.targets.gtv_analysis import measure_burdens
from lymphplanner.planning.targets.lesions import MUSCLE, list_suspected_nodes

SIZE_TOLERANCE_MM = 5
"""A GTV may exceed the stated size by this, unless that crosses a limit of the N category."""


def check_nodes(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a warning for each nodal GTV outside the levels, each primary GTV inside one, and
    each unreviewed outlined node.
    """
    levels = snapshot.state.nonempty_level_masks.values()
    for node in snapshot.lesions:
        if node.role is Role.NODAL_GTV and node.is_confirmed:
            outside_cc = reduce(Mask.__sub__, levels, node.mask).volume_cc
            if outside_cc > (1 - MIN_OVERLAP_FRACTION) * node.mask.volume_cc:
                message = (
                    f"The nodal GTV {node.name} ({node.mask.volume_cc:.1f} cc) lies outside every "
                    "level: extend or draw its level, and mark that positive."
                )
                yield Check(Severity.WARNING, message, node.source)
    confirmed = [lesion for lesion in snapshot.lesions if lesion.is_confirmed]
    for message in list_suspected_nodes(snapshot.state, confirmed):
        yield Check(Severity.WARNING, message)
    for name, structure in snapshot.structures.items():
        if structure.is_node and not structure.reviewed and not structure.mask.is_empty:
            use = "is used as a GTV" if structure.role is Role.NODAL_GTV else "is not a GTV"
            message = f"{name} was outlined automatically, is not reviewed, and {use}."
            yield Check(Severity.WARNING, message, name)


def check_burdens(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a warning for each side whose stated burden is milder than its GTVs."""
    lesions = [lesion for lesion in snapshot.lesions if lesion.is_confirmed]
    resolved = resolve_side_burdens(snapshot.clinical)
    for side, measured in measure_burdens(snapshot.clinical, lesions).items():
        stated, neck = resolved[side], f"the {side.name.lower()} neck"
        measured_mm = measured.largest_mm or 0
        crosses_limit = any(stated.largest_mm <= mm < measured_mm for mm in (N1_MM, N2_MM))
        if crosses_limit or measured_mm > stated.largest_mm + SIZE_TOLERANCE_MM:
            message = (
                f"The largest nodal GTV in {neck} measures {measured_mm:g} mm, but the levels were "
                f"selected for nodes of up to {stated.largest_mm:g} mm."
            )
            yield Check(Severity.WARNING, message)
        if measured.several and not stated.several:
            message = f"There are several nodal GTVs in {neck}, but one node is stated."
            yield Check(Severity.WARNING, message)


def check_extranodal_extension(snapshot: CaseSnapshot) -> Iterator[Check]:
    """Yield a check that asks for the adjacent muscle: a warning on each side where extranodal
    extension is stated, and a note where it is not excluded and a node touches muscle.
    """
    clinical = snapshot.clinical
    touching_sides = {x.side for x in snapshot.lesions if x.is_confirmed and MUSCLE in x.contacts}
    for side, burden in resolve_side_burdens(clinical).items():
        levels, side_name = clinical.get_positive_levels(side), side.name.lower()
        stated = clinical.burdens.get(side, Burden())
        if not burden.extranodal:
            continue
        if stated.extranodal or get_stated_category(clinical) == "N3b":
            severity, finding = Severity.WARNING, f"Extranodal extension on the {side_name}"
        elif side in touching_sides:
            severity, finding = Severity.NOTE, f"A node on the {side_name} may invade muscle"
        else:
            continue
        request = f"include the adjacent muscle along {format_levels(levels)}"
        yield Check(severity, f"{finding}: {request}.", min(levels).roi_name)
