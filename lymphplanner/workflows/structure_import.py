"""Import an RTSTRUCT into a case, and assign roles to its ROIs by name."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.pieces import split_structure
from lymphplanner.planning.stale_targets import propose_role
from lymphplanner.planning.structures.naming import DERIVED_ROI_PATTERN
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.target_layout import list_target_specs
from lymphplanner.planning.targets.lesions import find_unassigned_gtvs_cc


def add_imported_rois(case: Case, rois: Sequence[Roi], roles: Sequence[Role] = ()) -> list[str]:
    """Add `rois` to `case` as one undo record, and return their names. `roles` is parallel to
    `rois`; without it no role is assigned.

    An ROI starts hidden unless it has a role or is named as a GTV. One that is named like a target
    gets a suffix, so that both can be listed, shown and hidden by name.
    """
    target_names = {
        name
        for preset in (case.state.preset, *case.policy.presets)
        for spec in list_target_specs(preset, {})
        for name in (spec.definition.ctv_name, spec.definition.ptv_name)
    }
    with case.one_step("Import structures"):
        names = case.editor.import_structures(rois, target_names)
        for name, role in zip(names, roles, strict=False):
            if role is not Role.OTHER:
                case.set_role(name, role)
    for name in names:
        structure = case.structures[name]
        is_gtv = structure.is_gtv and not DERIVED_ROI_PATTERN.search(name)
        case.visibility.set_visible(name, is_gtv or structure.role is not Role.OTHER)
    return names


def import_structure_set(
    case: Case,
    path: Path,
    roi_names_by_role: Mapping[Role, Sequence[str]],
    report_status: Callable[[str], None],
) -> None:
    """Add the ROIs at `path` to `case`, and pass each assignment and warning to `report_status`.

    A role with no entry in `roi_names_by_role` is guessed from the ROI names. A name selects every
    ROI that has it, and `NAME#2` the second largest connected component of an ROI. Raise
    `InputError` for an unknown name.
    """
    structure_set = read_rtstruct(path, case.ct)
    for warning in structure_set.warnings:
        report_status(f"Check: {warning}")
    names = add_imported_rois(case, structure_set.rois)
    rois = dict(zip(names, structure_set.rois, strict=True))
    roles = {
        name: role
        for name, roi in rois.items()
        if not roi_names_by_role.get(role := propose_role(roi))
    }
    stated_names = set()
    names_by_key = {_normalise_name(roi.name): name for name, roi in reversed(rois.items())}
    names_by_key |= {_normalise_name(name): name for name in names}
    for role, requested_names in roi_names_by_role.items():
        for requested_name in requested_names:
            key = _normalise_name(requested_name)
            parent = names_by_key.get(_normalise_name(requested_name.rpartition("#")[0]))
            is_split = _normalise_name(f"{parent}#1") in names_by_key
            if key not in names_by_key and parent and not is_split:
                components = split_structure(case, parent)
                for number, component in enumerate(components, 1):
                    names_by_key[_normalise_name(f"{parent}#{number}")] = component
                roles |= dict.fromkeys(components, roles.pop(parent, Role.OTHER))
            if key not in names_by_key:
                cause = f"There is no ROI called {requested_name!r}."
                advice = f"It has: {', '.join(dict.fromkeys((*names, *names_by_key.values())))}."
                raise InputError(cause, path=path, advice=advice)
            same_name = (name for name, roi in rois.items() if _normalise_name(roi.name) == key)
            for name in (names_by_key[key], *same_name):
                roles[name] = role
                stated_names.add(name)
    for name, role in roles.items():
        if role is not Role.OTHER:
            case.set_role(name, role)
            case.visibility.set_visible(name, True)
            volume_cc = case.structures[name].mask.volume_cc
            origin = "" if name in stated_names else " The role is guessed from the name."
            report_status(f"Using {name} ({volume_cc:.1f} cc) as {role.value}.{origin}")
    for name in find_unassigned_gtvs_cc(case.state):
        report_status(f"Check: {name} has no role. See --nodal-gtv and --primary-gtv.")


def _normalise_name(name: str) -> str:
    return name.strip().casefold().replace(" #", "#")
