"""Sources of the contours under evaluation: a segmentation model, or a second dataset."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.anatomy.organs import ORGANS
from lymphplanner.anatomy.regions import Region
from lymphplanner.commissioning.scores import Masks
from lymphplanner.datasets.dataset import Dataset
from lymphplanner.datasets.reading import Contours, read_contours, read_ct
from lymphplanner.datasets.scans import Scan
from lymphplanner.datasets.training_fingerprints import read_training_fingerprints
from lymphplanner.dicom.discovery import SeriesEntry
from lymphplanner.dicom.loaded_ct import LoadedCt
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.progress import Progress
from lymphplanner.registration.resampling import warp_mask
from lymphplanner.registration.rigid import register_rigid
from lymphplanner.segmentation.bundle import Bundle
from lymphplanner.segmentation.pipeline import NoNeckError, segment

TRAINED_ON_NOTE = "The network was trained on this scan, so its scores are too good."
_NECK_MARGIN_MM = 25


@dataclass(frozen=True, eq=False)
class EvaluatedContours:
    """Contours on the reference CT's grid. A structure that the source missed has an empty mask."""

    name: str
    cohort: str
    masks: Masks
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ModelSource:
    bundle: Bundle

    @property
    def display_name(self) -> str:
        return self.bundle.manifest.name

    @cached_property
    def _training_fingerprints(self) -> frozenset[str]:
        return read_training_fingerprints(self.bundle.directory)

    def find_matching_scans(self, scan: Scan) -> Sequence[Scan]:
        return [scan]

    def produce_contours(
        self, scan: Scan, matching_scan: Scan, ct: LoadedCt, reference: Contours, progress: Progress
    ) -> EvaluatedContours:
        notes = (TRAINED_ON_NOTE,) if ct.fingerprint in self._training_fingerprints else ()
        cohort = scan.cohort + " (trained on)" * bool(notes)
        try:
            result = segment(ct.volume, self.bundle, progress)
        except NoNeckError:
            regions = (
                *map(Region.from_structure, PREDICTED_LEVELS),
                *map(Region.from_structure, ORGANS),
            )
            empty_masks = dict.fromkeys(regions, Mask.make_empty(ct.volume.grid))
            note = "The network found no neck, so every target counts as missed."
            return EvaluatedContours(scan.name, cohort, empty_masks, (*notes, note))
        levels = {Region.from_structure(level): mask for level, mask in result.levels.items()}
        organs = {Region.from_structure(organ): mask for organ, mask in result.organs.items()}
        return EvaluatedContours(scan.name, cohort, levels | organs, notes)


@dataclass(frozen=True, eq=False)
class DatasetSource:
    """Another observer's contours on the same CTs, or contours on later CTs of the patients."""

    dataset: Dataset

    @property
    def display_name(self) -> str:
        return f"Contours in {self.dataset.root.resolve().name}"

    def find_matching_scans(self, scan: Scan) -> Sequence[Scan]:
        """Return the scans with the series or name of `scan`, or else those of the same patient."""
        others = self.dataset.scans
        if isinstance(scan.ct, SeriesEntry):
            same = [other for other in others if _references_series(other, scan.ct)]
            names = {scan.name.rpartition("/")[2].removesuffix(".zip")}
            same = same or [other for other in others if not other.patient and other.name in names]
        else:
            same = [other for other in others if other.name == scan.name]
            same = same or [other for other in others if other.name == scan.patient]
        return same or [other for other in others if other.patient == scan.patient]

    def produce_contours(
        self, scan: Scan, matching_scan: Scan, ct: LoadedCt, reference: Contours, progress: Progress
    ) -> EvaluatedContours:
        grid = ct.volume.grid
        moving_ct = (
            ct
            if matching_scan.ct is None or _is_same_series(matching_scan.ct, scan.ct)
            else read_ct(matching_scan)
        )
        if (
            moving_ct.volume.grid == grid
            and moving_ct.fingerprint == ct.fingerprint
            and not moving_ct.series
        ):
            moving_ct = ct
        contours = read_contours(matching_scan, moving_ct, self.dataset.name_mapping)
        if not contours.masks:
            raise InputError(f"{matching_scan.name} in the second set holds no level.")
        masks, notes = dict(contours.masks), [f"Second set: {note}" for note in contours.notes]
        if problem := contours.laterality_error_message:
            notes.append(f"Second set: {problem}")
        if moving_ct is not ct:
            progress(0.3, "Registering the two CTs")
            fixed_mask = Mask.from_union(grid, reference.masks.values())
            neck = fixed_mask.compute_bounds_lps(_NECK_MARGIN_MM)
            registration = register_rigid(ct.volume, moving_ct.volume, neck)
            transform, quality = registration.transform, registration.quality
            if quality.is_poor:
                cause = f"The two CTs do not match after registration. {' '.join(quality.failures)}"
                raise InputError(cause, advice="Check that they show one patient.")
            masks = {region: warp_mask(mask, transform, grid) for region, mask in masks.items()}
            notes.append(
                f"The second set is on another CT, which was registered rigidly: turned by "
                f"{transform.angle_degrees:.1f} degrees, correlation {quality.similarity:.2f}."
            )
        missed = {
            region: Mask.make_empty(grid) for region in self.dataset.mapped_regions if region.levels
        }
        for region in masks:  # A region that overlaps a contoured one is not missed.
            missed = {r: mask for r, mask in missed.items() if r.levels.isdisjoint(region.levels)}
        name = (
            scan.name
            if len(self.find_matching_scans(scan)) == 1
            else f"{scan.name} / {matching_scan.name}"
        )
        is_grouped = len({other.cohort for other in self.dataset.scans}) > 1
        cohort = scan.cohort + f" / {matching_scan.cohort}" * (
            is_grouped and matching_scan.cohort != scan.cohort
        )
        return EvaluatedContours(name, cohort, missed | masks, tuple(notes))


def _references_series(other: Scan, ct: SeriesEntry) -> bool:
    if other.ct is not None or not isinstance(other.contours, tuple):
        return _is_same_series(other.ct, ct)
    return any(s.entry.frame_of_reference_uid == ct.frame_of_reference_uid for s in other.contours)


def _is_same_series(first: Path | SeriesEntry | None, second: Path | SeriesEntry | None) -> bool:
    if isinstance(first, SeriesEntry) and isinstance(second, SeriesEntry):
        return first.uid == second.uid
    if isinstance(first, Path) and isinstance(second, Path):
        # Other formats have a header file whose voxels are in a separate file.
        is_self_contained = first.name.lower().endswith((".nii", ".nii.gz")) and first.is_file()
        return is_self_contained and filecmp.cmp(first, second, shallow=False)
    return False


ContourSource = ModelSource | DatasetSource
