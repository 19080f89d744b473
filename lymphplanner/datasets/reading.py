"""Reading one scan's CT, and its contours as masks on that CT."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.anatomy.levels import Side
from lymphplanner.anatomy.regions import Region
from lymphplanner.datasets.mapping import NameMapping, find_unpaired_sublevels
from lymphplanner.datasets.scans import LabelMap, Scan, StructureNames
from lymphplanner.dicom.ct import read_series
from lymphplanner.dicom.loaded_ct import LoadedCt, load_ct
from lymphplanner.dicom.roi import RoiOrigin
from lymphplanner.errors import InputError
from lymphplanner.imaging.label_maps import read_label_map
from lymphplanner.imaging.mask import Mask

IGNORED_NAME = "ignore"
"""nnU-Net's label for unannotated voxels."""


@dataclass(frozen=True, eq=False)
class Contours:
    masks: Mapping[Region, Mask]
    """Non-empty masks only."""
    ignored: Mask | None = None
    notes: tuple[str, ...] = ()

    @property
    def laterality_error_message(self) -> str | None:
        """A message if left and right structures are not separated along x, or None."""
        x_mm = {
            side: {r: m.centroid_lps[0] for r, m in self.masks.items() if r.side is side}
            for side in Side
        }
        left, right = x_mm[Side.LEFT], x_mm[Side.RIGHT]
        if not left or not right:
            return None
        leftmost, rightmost = max(right, key=right.__getitem__), min(left, key=left.__getitem__)
        if left[rightmost] > right[leftmost]:
            return None
        return f"The sides seem swapped: {rightmost} lies to the patient's right of {leftmost}."


def read_ct(scan: Scan) -> LoadedCt:
    """Read the CT of `scan`. Raises `InputError` if it is missing or unusable."""
    if scan.error_message or scan.ct is None:
        raise InputError(scan.error_message or "These contours do not reference exactly one CT.")
    if isinstance(scan.ct, Path):
        return load_ct(scan.ct)
    return LoadedCt.from_series(read_series(scan.ct))


def read_contours(scan: Scan, ct: LoadedCt, name_mapping: NameMapping) -> Contours:
    """Read the contours of `scan` on `ct`, merging names that `name_mapping` gives one region.

    Raises:
        InputError: The contours are unreadable, ambiguous or not on `ct`.
    """
    if scan.error_message:
        raise InputError(scan.error_message)
    notes = list(ct.warnings)
    if isinstance(scan.contours, LabelMap):
        named_masks = list(_read_label_masks(scan.contours, ct, notes))
    else:
        named_masks = list(_read_roi_masks(scan.contours, ct, name_mapping, notes))
    parts = defaultdict(list)
    for name, mask in named_masks:
        if (region := name_mapping.get(name)) and not mask.is_empty:
            parts[region].append((name, mask))
    masks = {}
    for region, named in parts.items():
        names = {name for name, _ in named}
        is_pair = not find_unpaired_sublevels(
            [name for name in name_mapping if name_mapping[name] == region]
        )
        if is_pair and find_unpaired_sublevels(names) == names:
            notes.append(f"{region} was left out: only its part {min(names)} is drawn.")
        else:
            masks[region] = Mask.from_union(ct.volume.grid, (mask for _, mask in named))
    return Contours(masks, dict(named_masks).get(IGNORED_NAME), tuple(notes))


def _read_label_masks(
    labels: LabelMap, ct: LoadedCt, notes: list[str]
) -> Iterator[tuple[str, Mask]]:
    masks = read_label_map(labels.path, ct.volume)
    if unnamed := sorted(set(masks).difference(*labels.values.values())):
        notes.append(f"These label values have no name: {', '.join(map(str, unnamed[:10]))}.")
    for name, values in labels.values.items():
        yield (
            name,
            Mask.from_union(ct.volume.grid, (masks[value] for value in masks.keys() & values)),
        )


def _read_roi_masks(
    sets: tuple[StructureNames, ...], ct: LoadedCt, name_mapping: NameMapping, notes: list[str]
) -> Iterator[tuple[str, Mask]]:
    def has_levels(structure_set: StructureNames) -> bool:
        return any(
            region.levels for region in filter(None, map(name_mapping.get, structure_set.names))
        )

    entries = [structure_set.entry for structure_set in sets if has_levels(structure_set)]
    if len(entries) > 1:
        names = ", ".join(entry.path.name for entry in entries[:5])
        cause = f"{len(entries)} structure sets contain levels for this CT ({names})."
        raise InputError(cause, advice="Keep one, and move the others out of the dataset.")
    if not entries:
        return
    structures = ct.read_rois(entries[0])
    used = [roi for roi in structures if name_mapping.get(roi.name)]
    notes += structures.select_warnings(used)
    if automatic := sum(roi.origin is RoiOrigin.AUTOMATIC for roi in used):
        notes.append(f"{automatic} of its {len(used)} contours are marked as drawn automatically.")
    yield from ((roi.name, roi.mask) for roi in used)
