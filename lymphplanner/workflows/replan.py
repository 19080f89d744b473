"""Propagate a case to a new CT: segment it, register the two, and transfer the inputs."""

from dataclasses import dataclass, replace

import numpy as np

from lymphplanner.dicom.ct import CtSeries
from lymphplanner.dicom.loaded_image import LoadedImage, check_same_patient
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.case import Case
from lymphplanner.planning.images.registering import find_neck_bounds
from lymphplanner.planning.replan.changes import ContourChange, compute_changes
from lymphplanner.planning.replan.propagation import propagate_state, select_structures
from lymphplanner.planning.replan_record import PreviousContour, ReplanRecord
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.registration.deformable import register_deformable
from lymphplanner.registration.interpolation import (
    compute_box_corners,
    convert_to_index,
    is_index_inside,
)
from lymphplanner.registration.rigid import Registration, find_rigid_transform
from lymphplanner.registration.transforms import Transform

_STRUCTURE_MARGIN_MM = 10
_MAX_OUTSIDE_FRACTION = 0.02
_MAX_SAMPLED_VOXELS = 2000


class PoorRegistrationError(InputError):
    """The registration exceeds a quality limit, and the user has not accepted that."""


@dataclass(frozen=True, eq=False)
class Replan:
    """A draft of `previous` on a new CT. `accept_registration` returns it as a case."""

    previous: CaseSnapshot
    draft: CaseSnapshot
    registration: Registration
    """From the new CT to the previous one."""

    @property
    def changes(self) -> list[ContourChange]:
        return compute_changes(self.draft)

    def accept_registration(self, *, allow_poor: bool = False) -> Case:
        """Return the new, unsaved case, with the acceptance in its audit trail.

        Raise `PoorRegistrationError` for a poor registration, unless `allow_poor`.
        """
        quality = self.registration.quality
        if quality.is_poor and not allow_poor:
            raise PoorRegistrationError(
                f"The registration of the two CTs is poor. {' '.join(quality.failures)}",
                advice="Check that both show this patient's neck.",
            )
        case = Case(self.draft.ct, self.draft.policy)
        case.audit.extend(self.previous.audit)
        case.store.apply_without_undo(
            self.draft.state,
            f"Replan from the CT {self.previous.ct.series_uid}; registration accepted. "
            f"{quality.format_summary()}",
        )
        case.store.mark_saved(None)
        return case


def prepare_replan(
    case: Case | CaseSnapshot, ct: CtSeries, progress: Progress = ignore_progress
) -> Replan:
    """Propagate `case`, which is not changed, to the new `ct`. Thread-safe.

    Raise `InputError` if `ct` is another patient's, shows no neck or cannot be registered.
    """
    previous = case.snapshot()
    check_same_patient(previous.ct.patient, LoadedImage.from_ct_series(ct))
    fresh = Case(ct, previous.policy)
    fresh.segment(scale_progress(progress, 0, 0.4))
    registration = _register_cases(fresh.snapshot(), previous, scale_progress(progress, 0.4, 0.8))
    progress(0.8, "Propagating the contours")
    state, new_names = propagate_state(previous.state, fresh.state, registration.transform)
    state = replace(state, replan=_build_record(previous, ct, registration, new_names))
    draft = CaseSnapshot(state)
    draft.prepare_targets()
    return Replan(previous, draft, registration)


def _register_cases(
    fresh: CaseSnapshot, previous: CaseSnapshot, progress: Progress
) -> Registration:
    """Register rigidly on the new levels, then deformably on those and all that is propagated."""
    progress(0, "Registering rigidly")
    neck = find_neck_bounds(fresh.state) or fresh.grid.corners_lps
    rigid = find_rigid_transform(fresh.volume, previous.volume, neck)
    corners = np.array(neck)
    for structure in select_structures(previous.state):
        if not structure.mask.is_empty and structure.mask is not structure.predicted_mask:
            bounds = structure.mask.compute_bounds_lps(_STRUCTURE_MARGIN_MM)
            corners = np.vstack([corners, rigid.invert_points(compute_box_corners(bounds))])
    region = corners.min(axis=0), corners.max(axis=0)
    return register_deformable(fresh.volume, previous.volume, region, progress, rigid=rigid)


def _build_record(
    previous: CaseSnapshot, ct: CtSeries, registration: Registration, new_names: dict[str, str]
) -> ReplanRecord:
    transform, quality = registration.transform, registration.quality

    def describe_masks(masks: dict[str, Mask]) -> dict[str, PreviousContour]:
        return {
            name: PreviousContour(
                mask.volume_cc, tuple(transform.rigid.invert_points(mask.centroid_lps).tolist())
            )
            for name, mask in masks.items()
            if not mask.is_empty
        }

    warnings = [f"Registration of the earlier CT: {text}" for text in quality.warnings]
    if "" < ct.study_date < previous.ct.study_date:
        warnings.append("This CT is older than the one that the case was propagated from.")
    for old_name, name in new_names.items():
        old = previous.structures[old_name]
        if old.predicted_mask is None and not old.mask.is_empty:
            fraction = _compute_outside_fraction(old.mask, transform, ct)
            if fraction > _MAX_OUTSIDE_FRACTION:
                warnings.append(f"{fraction:.0%} of the earlier {name} lies outside this CT.")
    omitted_names = [name for name in previous.structures if name not in new_names]
    return ReplanRecord(
        previous.ct.series_uid,
        previous.ct.study_date,
        quality.format_summary(),
        quality.to_json(),
        tuple(warnings),
        (*omitted_names, *previous.state.secondary_images),
        describe_masks({new: previous.structures[old].mask for old, new in new_names.items()}),
        describe_masks({target.name: target.mask for target in previous.targets}),
    )


def _compute_outside_fraction(mask: Mask, transform: Transform, ct: CtSeries) -> float:
    voxels = np.argwhere(mask.voxels) + [axis.start for axis in mask.box]
    points = mask.grid.to_lps(voxels[:: len(voxels) // _MAX_SAMPLED_VOXELS + 1])
    index = convert_to_index(ct.volume.grid, transform.invert_points(points))
    return 1 - float(is_index_inside(ct.volume.grid.shape_zyx, index).mean())
