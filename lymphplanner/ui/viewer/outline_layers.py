"""Conversion of a case's structures and targets to outline layers."""

import math
from typing import TYPE_CHECKING, Protocol

from PySide6.QtGui import QColor

from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.planning.undo.changes import Change
from lymphplanner.reports.risk_colours import LEGEND, NO_MODEL, POSITIVE, get_risk_colour
from lymphplanner.ui.formatting import get_assessment
from lymphplanner.ui.level_colours import get_level_risk_colour
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.outlines import OutlineLayer
from lymphplanner.ui.viewer.state import Legend

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.snapshot import CaseSnapshot

APPEARANCE_CHANGES = Change.STRUCTURES | Change.CLINICAL | Change.SELECTION | Change.VISIBILITY
"""The changes that can alter how a structure is displayed."""
RISK_LEGEND = Legend(
    "Occult risk",
    (
        (QColor(*POSITIVE), "positive"),
        *((QColor(*get_risk_colour(risk)), f"{100 * risk:g} %") for risk in reversed(LEGEND)),
        (QColor(*NO_MODEL), "no model"),
    ),
)
_FILL_OPACITY = 0.1
_GTV_ROLES = Role.PRIMARY_GTV, Role.NODAL_GTV
_GTV_COLOURS = "#ffe030", "#40ff60", "#ffffff", "#30ffe0", "#c0ff40"
_MIN_COLOUR_DISTANCE = 100
"""The Euclidean RGB distance below which two outlines are easily confused."""
_NO_RISK_COLOUR = QColor(170, 190, 210)
"""Used before risks exist, so that no level's own colour is mistaken for the positive colour."""


class OutlineBuilder(Protocol):
    """The signature of `build_outline_layers`."""

    def __call__(
        self, session: Session, *, by_risk: bool
    ) -> tuple[list[OutlineLayer], Legend | None]: ...


def get_structure_colour(
    case: Case | CaseSnapshot, structure: Structure, *, by_risk: bool
) -> QColor:
    if structure.level and by_risk and case.clinical.findings:
        return get_level_risk_colour(case, structure.level) or _NO_RISK_COLOUR
    if structure.is_gtv and _has_ambiguous_colour(case, structure):
        replaced = [
            name
            for name, other in case.structures.items()
            if other.is_gtv and _has_ambiguous_colour(case, other)
        ]
        used_colours = {QColor(*s.colour_rgb).name() for s in case.structures.values() if s.is_gtv}
        colours = [colour for colour in _GTV_COLOURS if colour not in used_colours] or _GTV_COLOURS
        return QColor(colours[replaced.index(structure.name) % len(colours)])
    return QColor(*structure.colour_rgb)


def _has_ambiguous_colour(case: Case | CaseSnapshot, gtv: Structure) -> bool:
    """Return whether `gtv` was imported with a colour like a positive level's or a target's."""
    target_colours = (bytes.fromhex(target.colour[1:]) for target in case.state.preset.targets)
    reserved_colours = POSITIVE, *map(tuple, target_colours)
    return (
        gtv.imported is not None
        and gtv.imported.original is not None
        and gtv.colour_rgb == gtv.imported.colour_rgb
        and any(math.dist(gtv.colour_rgb, rgb) < _MIN_COLOUR_DISTANCE for rgb in reserved_colours)
    )


def build_outline_layers(
    session: Session, *, by_risk: bool
) -> tuple[list[OutlineLayer], Legend | None]:
    """Return the visible layers in drawing order, and the risk legend if `by_risk` applies.

    Targets come first, because their edges coincide with the levels', and the active layer last.
    """
    case, active_name = session.open_case.snapshot(), session.active_name
    layers = [
        OutlineLayer(
            target.name,
            target.mask,
            QColor(*target.colour_rgb),
            line_px=(2 if target.kind == "CTV" else 1) + (target.name == active_name),
            dashed=target.kind == "PTV",
            is_background=target.name != active_name,
        )
        for target in reversed(session.derived.targets)
        if session.is_visible(target.name)
    ]
    # A positive or active level has no fill, because its nodes are being judged.
    filled_levels = (
        case.selected if case.suggestion else case.level_masks.keys()
    ) - case.clinical.positive_levels
    layers += [
        OutlineLayer(
            name,
            structure.mask,
            get_structure_colour(case, structure, by_risk=by_risk),
            _FILL_OPACITY * (structure.level in filled_levels and name != active_name),
            line_px=2 if name == active_name or structure.role in _GTV_ROLES else 1,
            excludes_fills=structure.is_gtv or structure.is_node,
        )
        for name, structure in case.structures.items()
        if name not in case.hidden
    ]
    layers.sort(key=lambda layer: layer.name == active_name)
    return layers, RISK_LEGEND if by_risk and get_assessment(case) else None
