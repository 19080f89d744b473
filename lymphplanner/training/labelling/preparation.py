"""Conversion of a public scan and its outlines to the trainer's input."""

from dataclasses import replace

from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_ct
from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.labelled_scan import LabelledScan, make_training_grid
from lymphplanner.training.labelling.public_scans import PublicScans, read_bundled_outlines
from lymphplanner.training.labelling.rasterisation import rasterise_nodes

_EXPERT_ONLY_CLASSES = tuple(CLASS_INDEX[n] for n in ("Bone_Mandible", "SpinalCord", "Brainstem"))


def prepare_scan(scans: PublicScans, name: str) -> LabelledScan:
    """Return the whole CT of scan `name`, at its own resolution, with its labels."""
    volume = scans.read_volume(name)
    resampled, labels = scans.read_labels(name, volume)
    box = Mask.from_array(resampled.grid, labels > 0).box
    label_grid = resampled.grid.crop_to_box(box)
    if not scans.has_expert_organs(name):
        return LabelledScan(volume, label_grid, labels[box], None, _EXPERT_ONLY_CLASSES)
    node_mask = rasterise_nodes(read_bundled_outlines(name), label_grid)
    return LabelledScan(volume, label_grid, labels[box], node_mask)


def resample_scan(
    scan: LabelledScan, spacing_xyz_mm: tuple[float, float, float], context_mm: float
) -> LabelledScan:
    """Crop the CT of `scan` to `context_mm` around its labels, for a model of `spacing_xyz_mm`."""
    low, high = scan.label_grid.corners_lps
    grid = make_training_grid(scan.volume.grid, low - context_mm, high + context_mm, spacing_xyz_mm)
    return replace(scan, volume=resample_ct(scan.volume, grid))
