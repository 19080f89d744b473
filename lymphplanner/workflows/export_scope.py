"""The choice of which structures are exported with the targets."""

from enum import Enum
from typing import TYPE_CHECKING

from lymphplanner.planning.structures.structure import Role

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case


class ExportScope(Enum):
    """No scope changes the export flag of a GTV, a primary CTV or a surgical bed."""

    TARGETS = "Targets and GTVs"
    TREATED_LEVELS = "Targets, GTVs and the treated levels"
    WITHOUT_ORGANS = "Everything but the network's organs"
    EVERYTHING = "Everything, with the network's organs"


def find_export_scope(case: Case) -> ExportScope | None:
    """Return the widest scope that matches the export flags of `case`, or None."""
    return next(
        (
            scope
            for scope in reversed(ExportScope)
            if all(
                case.structures[name].exported == is_exported
                for name, is_exported in _compute_export_flags(case, scope).items()
            )
        ),
        None,
    )


def apply_export_scope(case: Case, scope: ExportScope) -> None:
    """Set the export flags of `case` according to `scope`, as one undo record."""
    flags = _compute_export_flags(case, scope)
    with case.one_step("Structures to export"):
        for is_exported in (False, True):
            case.set_exported([name for name in flags if flags[name] == is_exported], is_exported)


def _compute_export_flags(case: Case, scope: ExportScope) -> dict[str, bool]:
    return {
        name: {
            ExportScope.TARGETS: False,
            ExportScope.TREATED_LEVELS: structure.level in case.selected,
            ExportScope.WITHOUT_ORGANS: structure.role is not Role.ORGAN,
            ExportScope.EVERYTHING: True,
        }[scope]
        for name, structure in case.structures.items()
        if structure.role in (Role.LEVEL, Role.ORGAN, Role.OTHER) and not structure.is_gtv
    }
