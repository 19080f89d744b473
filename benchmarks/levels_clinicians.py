"""The levels and organs against clinicians' PTVs and organs on OpenKBP's test split."""

from collections import defaultdict

import numpy as np

from benchmarks.common import DATA, print_table
from benchmarks.public_scans import PUBLIC_SCANS, create_parser, format_model
from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level, Side
from lymphplanner.anatomy.organs import ORGAN_BY_NAME
from lymphplanner.imaging.image_files import read_ct_image, read_image
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction
from lymphplanner.segmentation.pipeline import NoNeckError, segment

PTV_BITS = 0b111
ORGAN_BITS = {"Parotid_L": 3, "Parotid_R": 4, "Bone_Mandible": 5, "SpinalCord": 6, "Brainstem": 7}


def list_whole_necks():
    """Return the test patients whose scans cover 180 mm and reach the shoulders."""
    return [
        row["case"]
        for row in PUBLIC_SCANS.read_index("openkbp")
        if row["split"] == "test"
        and float(row["covered_mm"]) >= 180
        and float(row["widest_cm2"]) > 400
    ]


def compute_lateral_mm(grid, is_cord, side):
    """Return each voxel's distance from the cord toward `side`, with shape (z, 1, x)."""
    counts = is_cord.sum(axis=1)
    has_cord = counts.any(axis=1)
    cord_x_mm = counts[has_cord] @ grid.x_mm / counts[has_cord].sum(axis=1)
    offset_mm = grid.x_mm - np.interp(grid.z_mm, grid.z_mm[has_cord], cord_x_mm)[:, None, None]
    return offset_mm if side is Side.LEFT else -offset_mm


def score_scan(result, grid, bits, scores):
    """Append the measurements of one segmentation to the lists in `scores`."""
    for name, bit in ORGAN_BITS.items():
        reference = Mask.from_array(grid, bits >> bit & 1 > 0)
        if not reference.is_empty and ORGAN_BY_NAME[name] in result.organs:
            dice = compute_dice(result.organs[ORGAN_BY_NAME[name]], reference)
            scores[f"{name.removesuffix('_L').removesuffix('_R')} Dice"].append(dice)
    is_cord, is_treated = bits >> ORGAN_BITS["SpinalCord"] & 1 > 0, bits & PTV_BITS > 0
    for side in Side if is_cord.any() else ():
        lateral_mm = compute_lateral_mm(grid, is_cord, side)
        other_half = Mask.from_array(grid, np.broadcast_to(lateral_mm < 0, grid.shape_zyx))
        # VIIa is too near the cord for its side to be judged.
        levels = [k for k in PREDICTED_LEVELS if k.side is side and k.name != "VIIa"]
        fractions = [compute_overlap_fraction(result.levels[k], other_half) for k in levels]
        scores["Sides with a swapped level"].append(any(f > 0.5 for f in fractions))
        if (is_treated & (lateral_mm > 30)).any(axis=(1, 2)) @ grid.thickness_mm >= 90:
            masks = (result.levels[Level(name, side)] for name in ("II", "III", "IVa"))
            neck = Mask.from_union(grid, masks)
            fraction = compute_overlap_fraction(neck, Mask.from_array(grid, is_treated))
            scores["II-IVa inside the envelope"].append(fraction)
            scores["II-IVa, cc"].append(neck.volume_cc)


def main():
    for bundle in create_parser(__doc__).parse_args().models:
        scores = defaultdict(list)
        for name in list_whole_necks():
            volume = read_ct_image(DATA / "openkbp" / f"{name}_ct.nii.gz")
            bits = read_image(DATA / "openkbp" / f"{name}_structures.nii.gz").values
            try:
                result = segment(volume, bundle)
            except NoNeckError:
                result = None
            scores["Scans refused"].append(result is None)
            if result:
                score_scan(result, volume.grid, bits, scores)
        rows = [
            (title, len(values), f"{np.median(values):.3f}", f"{np.mean(values):.3f}")
            for title, values in scores.items()
        ]
        print_table([format_model(bundle), "n", "Median", "Mean"], rows)


if __name__ == "__main__":
    main()
