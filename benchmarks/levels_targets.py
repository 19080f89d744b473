"""The levels against clinicians' elective necks and nodal GTVs, on the three CTs that have them.

Each side is compared on the slices where the clinician's contour is an elective neck.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.common import print_table
from benchmarks.public_scans import PUBLIC_SCANS, create_parser, format_model
from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.dicom.ct import read_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.imaging.components import find_connected_components
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction
from lymphplanner.segmentation.pipeline import segment


class Targets(NamedTuple):
    split: str
    elective_roi: str
    gtv_rois: tuple[str, ...]
    top_z_mm: float = np.inf
    """Above this, the ROI holds the primary tumour or lies outside any level."""


TARGETS = {
    "0522c0002": Targets("train", "CTV56", ("GTV",), -400),
    "HN-CHUM-001": Targets("train", "CTV 3", ("GTV", "GTV PV"), 175),
    "HN-CHUM-017": Targets("test", "CTV 3", ("GTVn",)),
}
LEVEL_GROUPS = {
    "II-IV, Va, Vb": ("II", "III", "IVa", "IVb", "Va", "Vb"),
    "II-IV": ("II", "III", "IVa", "IVb"),
}


def read_targets(name):
    """Return the planning CT, the elective neck and the nodal GTVs of scan `name`."""
    targets, inventory = TARGETS[name], find_series(PUBLIC_SCANS.extract_archive(name))
    ct = read_series(max(inventory.series, key=lambda entry: entry.slice_count))
    grid = ct.volume.grid
    rois = {roi.name: roi.mask for roi in read_rtstruct(inventory.structure_sets[0], ct)}
    voxels = rois[targets.elective_roi].to_array() & (grid.z_mm < targets.top_z_mm)[:, None, None]
    gtv = Mask.from_union(grid, (rois[roi_name] for roi_name in targets.gtv_rois))
    # The primary can share an ROI with the nodes, which lie over 25 mm from the midline.
    nodes = [part for part in find_connected_components(gtv) if abs(part.centroid_lps[0]) > 25]
    return ct.volume, Mask.from_array(grid, voxels), nodes


def select_matching_slices(levels, level_names, elective):
    """Return the union of `level_names`, each side cropped to the slices of `elective` there."""
    grid, parts = elective.grid, []
    sides = {s: Mask.from_union(grid, (levels[Level(n, s)] for n in level_names)) for s in Side}
    is_left = grid.x_mm > np.mean([mask.centroid_lps[0] for mask in sides.values()])
    for side, mask in sides.items():
        is_treated = (elective.to_array() & (is_left == (side is Side.LEFT))).any(axis=(1, 2))
        voxels = mask.voxels & is_treated[mask.box[0], None, None]
        parts.append(Mask.from_array(grid, voxels, mask.box))
    return Mask.from_union(grid, parts)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--scans", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    arguments, rows = parser.parse_args(), []
    for name in arguments.scans:
        volume, elective, nodes = read_targets(name)
        for bundle in arguments.models:
            levels, scores = segment(volume, bundle).levels, []
            for level_names in LEVEL_GROUPS.values():
                neck = select_matching_slices(levels, level_names, elective)
                scores += compute_dice(neck, elective), compute_overlap_fraction(elective, neck)
            unions = (Mask.from_union(volume.grid, masks) for masks in (nodes, levels.values()))
            scores.append(compute_overlap_fraction(*unions))
            rows.append([name, TARGETS[name].split, format_model(bundle), *np.round(scores, 3)])
    titles = [f"{group}: {metric}" for group in LEVEL_GROUPS for metric in ("Dice", "coverage")]
    print_table(["CT", "Split", "Model", *titles, "Nodal GTV in a level"], rows)


if __name__ == "__main__":
    main()
