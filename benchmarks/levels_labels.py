"""Dice against the model-labelled levels and the experts' organs on the test split."""

from collections import defaultdict

import numpy as np

from benchmarks.common import print_table
from benchmarks.public_scans import PUBLIC_SCANS, create_parser, format_model
from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.organs import PAROTID
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.imaging.resample import resample_mask
from lymphplanner.segmentation.pipeline import segment
from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.level_volumes import extract_levels

MAIN_LEVELS = "Ib", "II", "III", "IVa"


def read_reference(name):
    """Return the CT, the levels at 1 mm, and the experts' organ classes on the CT's grid."""
    volume = PUBLIC_SCANS.read_volume(name)
    resampled, labels = PUBLIC_SCANS.read_labels(name, volume)
    organ_labels = PUBLIC_SCANS.read_expert_organs(name, volume.grid)
    return volume, extract_levels(labels, resampled.grid), organ_labels


def score_model(bundle, references):
    """Return Dice lists by level and by organ, and lists of other measurements by title."""
    level_scores, organ_scores, details = defaultdict(list), defaultdict(list), defaultdict(list)
    for volume, levels, organ_labels in references:
        result = segment(volume, bundle)
        predicted = {k: resample_mask(result.levels[k], mask.grid) for k, mask in levels.items()}
        for level, reference in levels.items():
            if not reference.is_empty:
                level_scores[level.name].append(compute_dice(predicted[level], reference))
        for organ, mask in result.organs.items():
            reference = Mask.from_array(volume.grid, organ_labels == CLASS_INDEX[organ.roi_name])
            if reference.is_empty:
                details["Volume of a resected gland, cc"].append(mask.volume_cc)
            else:
                name = organ.roi_name.removesuffix("_L").removesuffix("_R")
                organ_scores[name].append(compute_dice(mask, reference))
        for side in Side:
            level_ii, level_viib = Level("II", side), Level("VIIb", side)
            is_parotid = organ_labels == CLASS_INDEX[PAROTID[side].roi_name]
            overlap = result.levels[level_ii] & Mask.from_array(volume.grid, is_parotid)
            details["II inside the experts' parotid, cc"].append(overlap.volume_cc)
            tail = extract_upper_tail(levels[level_ii])
            covered = tail & (predicted[level_ii] | predicted[level_viib])
            details["Upper tail of II covered, %"].append(100 * covered.volume_cc / tail.volume_cc)
            for level in (level_ii, level_viib):
                offset_mm = get_top_mm(predicted[level]) - get_top_mm(levels[level])
                details[f"Top of {level.name} above the label's, mm"].append(offset_mm)
    return level_scores, organ_scores, details


def extract_upper_tail(mask):
    """Return the posterior third, on each slice, of the top 15 mm of `mask`."""
    voxels = mask.voxels.copy()
    voxels[: -round(15 / mask.grid.spacing_zyx_mm[0])] = False
    for slice_voxels in voxels:
        if (rows := np.flatnonzero(slice_voxels.any(axis=1))).size:
            slice_voxels[: (rows[0] + 2 * rows[-1]) // 3] = False
    return Mask.from_array(mask.grid, voxels, mask.box)


def get_top_mm(mask):
    return mask.grid.slab_edges_mm[mask.box[0].stop]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--scans", nargs="+", default=PUBLIC_SCANS.list_names("test"))
    arguments = parser.parse_args()
    references = [read_reference(name) for name in arguments.scans]
    for bundle in arguments.models:
        level_scores, organ_scores, details = score_model(bundle, references)
        means = {name: np.mean(scores) for name, scores in level_scores.items()}
        means |= {
            "Ib-IVa": np.mean([means[name] for name in MAIN_LEVELS]),
            "All levels": np.mean(list(means.values())),
        }
        means |= {name: np.mean(scores) for name, scores in organ_scores.items()}
        print_table(["", *means], [[format_model(bundle), *(f"{v:.3f}" for v in means.values())]])
        rows = [(title, f"{np.mean(v):.1f}", np.round(v, 1)) for title, v in details.items()]
        print_table(["", "Mean", "Each"], rows)


if __name__ == "__main__":
    main()
