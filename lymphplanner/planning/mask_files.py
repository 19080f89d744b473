"""The named masks of an RTSTRUCT, a label map or a 3D Slicer segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lymphplanner.dicom.loaded_ct import LoadedCt
from lymphplanner.errors import InputError
from lymphplanner.imaging.file_names import get_image_suffix
from lymphplanner.imaging.label_maps import read_segments
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.structures.components import MAX_COMPONENT_COUNT
from lymphplanner.planning.structures.naming import infer_role, make_unique_name
from lymphplanner.planning.structures.structure import Role

if TYPE_CHECKING:
    from lymphplanner.dicom.rtstruct_reader import StructureSet


@dataclass(frozen=True, eq=False)
class NamedMask:
    name: str
    unique_name: str
    """`name`, with a suffix if an earlier mask of the file has it too."""
    mask: Mask
    label: str = ""
    """The label value, in a label map with one layer."""

    @property
    def keys(self) -> set[str]:
        """The case-folded texts that select this mask."""
        return {self.name.casefold(), self.unique_name.casefold(), self.label} - {""}


@dataclass(frozen=True, eq=False)
class MaskFile:
    masks: tuple[NamedMask, ...]
    structure_set: StructureSet | None = None

    def select_masks(self, requested: str) -> list[NamedMask]:
        """Return the masks with the key `requested`, or with its component; by default, nodes."""
        if requested:
            keys = {requested, requested.rpartition(" #")[0]}
            return [entry for entry in self.masks if entry.keys & keys]
        nodal_gtvs = [
            entry
            for entry in self.masks
            if infer_role(entry.name) is Role.NODAL_GTV and not entry.mask.is_empty
        ]
        is_label_map = all(entry.label for entry in self.masks)
        return nodal_gtvs or (list(self.masks) if is_label_map or len(self.masks) == 1 else [])

    def list_warnings(self, selected: Sequence[NamedMask]) -> list[str]:
        """Return the reader's warnings about the whole file and about the `selected` masks."""
        if self.structure_set is None:
            return []
        names = {entry.name for entry in selected}
        return self.structure_set.select_warnings(
            roi for roi in self.structure_set if roi.name in names
        )


def read_mask_file(path: Path, scan: LoadedCt) -> MaskFile:
    """Read every mask in `path`, in file order, on the grid of `scan`. Raises `InputError`."""
    structure_set = None
    if get_image_suffix(path):
        segments = read_segments(path, scan.volume, MAX_COMPONENT_COUNT)
        if not segments:
            raise InputError("The mask is empty.", path=path, advice="Outline the whole node.")
        is_layered = any(segment.layer for segment in segments)
        entries = [
            (
                segment.name or str(segment.label),
                segment.mask,
                str(segment.label) * (not is_layered),
            )
            for segment in segments
        ]
    else:
        structure_set = scan.read_rois(path)
        entries = [(roi.name, roi.mask, "") for roi in structure_set]
    masks: dict[str, NamedMask] = {}
    for name, mask, label in entries:
        unique_name = make_unique_name(name, masks)
        masks[unique_name] = NamedMask(name, unique_name, mask, label)
    return MaskFile(tuple(masks.values()), structure_set)
