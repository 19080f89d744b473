"""Dice of the levels on a perturbed scan with those on the original."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.common import print_table
from benchmarks.public_scans import PUBLIC_SCANS, create_parser, format_model
from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.imaging.resample import resample_ct, resample_mask
from lymphplanner.segmentation.pipeline import segment

MAIN_LEVELS = [Level(name, side) for name in ("Ib", "II", "III", "IVa") for side in Side]


def rotate_array(values, grid, centre_lps, axis, angle_deg, fill_value):
    """Rotate `values`, on the regular `grid`, about `axis` through `centre_lps`."""
    spacing, centre = np.array(grid.spacing_zyx_mm), grid.to_index(centre_lps)
    rotation = Rotation.from_euler(axis, angle_deg, degrees=True).as_matrix()[::-1, ::-1]
    matrix = rotation * spacing / spacing[:, None]
    offset = centre - matrix @ centre
    return ndimage.affine_transform(values, matrix, offset, order=1, cval=fill_value)


def generate_perturbations(volume, centre_lps):
    """Yield a title, a perturbed scan, and a function that maps its masks back to `volume`."""
    grid = volume.grid
    resample_back = partial(resample_mask, target=grid)

    def rotate_back(mask, axis):
        values = rotate_array(mask.to_array().astype(np.float32), grid, centre_lps, axis, -10, 0)
        return Mask.from_array(grid, values > 0.5)

    for axis, title in (("z", "Yaw"), ("x", "Pitch"), ("y", "Roll")):
        hu = rotate_array(volume.hu, grid, centre_lps, axis, 10, AIR_HU)
        yield f"{title} of 10 degrees", CtImage(grid, hu), partial(rotate_back, axis=axis)

    positions_mm = tuple(np.arange(grid.z_mm[0], grid.z_mm[-1], 5.0).tolist())
    thick_grid = replace(grid, slice_positions_mm=positions_mm)
    yield "5 mm slices", resample_ct(volume, thick_grid), resample_back

    for factor in (0.8, 1.25):
        scaled_grid = replace(grid, spacing_xy_mm=tuple(factor * mm for mm in grid.spacing_xy_mm))
        scaled = CtImage(scaled_grid, volume.hu)
        yield f"{factor} times as wide", scaled, lambda mask: Mask.from_array(grid, mask.to_array())

    noise = np.random.default_rng(0).normal(0, 30, volume.hu.shape).astype(np.int16)
    yield "Noise of 30 HU", CtImage(grid, volume.hu + noise), resample_back

    # Reflections of the lowest 40 mm stand in for the rest of the body.
    dz, dy, dx = grid.spacing_zyx_mm
    body_count, chest_count = round(1300 / dz), round(40 / dz)
    body = np.pad(volume.hu[:chest_count], ((body_count, 0), (0, 0), (0, 0)), mode="symmetric")
    hu = np.concatenate([body[:body_count], volume.hu])
    hu = np.pad(hu, ((0, 0), (40, 40), (40, 40)), constant_values=AIR_HU)
    origin_lps = grid.to_lps((-body_count, -40, -40))
    whole_body = CtImage(Grid.from_origin(origin_lps, (dx, dy, dz), hu.shape[::-1]), hu)
    yield "Padded to a whole-body field", whole_body, resample_back


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--scan", default="0522c0057")
    arguments = parser.parse_args()
    volume = PUBLIC_SCANS.read_volume(arguments.scan)
    for bundle in arguments.models:
        original, rows = segment(volume, bundle).levels, []
        neck = Mask.from_union(volume.grid, (original[level] for level in MAIN_LEVELS))
        for title, scan, map_back in generate_perturbations(volume, neck.centroid_lps):
            levels = segment(scan, bundle).levels
            masks = {level: map_back(levels[level]) for level in MAIN_LEVELS}
            union_dice = compute_dice(Mask.from_union(volume.grid, masks.values()), neck)
            mean_dice = np.mean([compute_dice(masks[k], original[k]) for k in MAIN_LEVELS])
            rows.append([title, f"{union_dice:.3f}", f"{mean_dice:.3f}"])
        print_table([format_model(bundle), "Dice of the union of Ib-IVa", "Mean of each"], rows)


if __name__ == "__main__":
    main()
