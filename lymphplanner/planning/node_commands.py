"""Queries and commands for the individual nodes of a case."""

from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.measurement import measure_node
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.planning.structures.nodes import (
    Node,
    NodeDescription,
    describe_nodes,
    split_nodes,
)
from lymphplanner.planning.structures.structure import Origin, Role, Structure
from lymphplanner.risk.findings import Status

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot


def is_node_candidate(structure: Structure) -> bool:
    """Return whether `structure` is non-empty and is a nodal GTV or has no role."""
    return structure.role in (Role.OTHER, Role.NODAL_GTV) and not structure.mask.is_empty


def describe_structure(snapshot: CaseSnapshot, name: str) -> list[NodeDescription]:
    """Describe each node in the structure `name`. The other nodes in `snapshot` count toward the
    cluster criterion.
    """
    nodes = split_nodes(name, snapshot.structures[name].mask)
    others = []
    for structure in filter(_is_node, snapshot.structures.values()):
        with suppress(InputError):
            components = split_nodes(structure.name, structure.mask)
            others += [measure_node(snapshot.volume, component.mask) for component in components]
    return describe_nodes(snapshot.volume, nodes, snapshot.level_masks, others)


def find_node_at(snapshot: CaseSnapshot, index_zyx: tuple[int, int, int]) -> str | None:
    """Return the name of the outlined node or nodal GTV that contains the voxel `index_zyx`."""
    nodes = filter(_is_node, snapshot.structures.values())
    return next(
        (structure.name for structure in nodes if structure.mask.contains_voxel(index_zyx)), None
    )


def _is_node(structure: Structure) -> bool:
    return structure.role is Role.NODAL_GTV or (structure.is_node and structure.role is Role.OTHER)


def add_node(case: Case, mask: Mask) -> str:
    """Add `mask` to `case` as an editable node that is not exported, and return its name."""
    names = (f"Node{number}" for number in count(1))
    name = next(name for name in names if make_unique_name(name, case.structures) == name)
    with case.one_step("Outline a node"):
        case.editor.add_structure(name, Role.OTHER, mask, is_node=True)
        case.set_exported(name, False)
    return name


def is_gtv_candidate(case: Case, node: Node) -> bool:
    """Return whether marking `node` positive makes it a nodal GTV: it must be a whole manual
    structure without a role.
    """
    structure = case.structures[node.structure]
    is_unassigned_manual = structure.origin is Origin.MANUAL and structure.role is Role.OTHER
    return is_unassigned_manual and node.name == node.structure


def mark_positive(case: Case, description: NodeDescription) -> None:
    """Set the levels of `description` positive in `case`, and make a manual node a nodal GTV.

    Raises `InputError` if the node overlaps no level.
    """
    if not description.levels:
        raise InputError(
            f"{description.node.name} lies in no level.", advice="Mark the nearest by hand."
        )
    with case.one_step(f"Mark {format_levels(description.levels)} positive"):
        for level in sorted(description.levels):
            case.mark(level, Status.POSITIVE)
        if is_gtv_candidate(case, description.node):
            case.set_role(description.node.structure, Role.NODAL_GTV)
            case.set_exported(description.node.structure, True)
