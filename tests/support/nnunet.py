"""Synthetic images for which `python -m benchmarks.nnunet fixtures` stored nnU-Net's labels."""

import json
import pickle
from pathlib import Path

import numpy as np

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid

RESULTS = Path(__file__).resolve().parents[1] / "training" / "nnunet_results"
ORIENTATIONS = {"v1": "LPS", "v2": "LAS", "v2-residual": "RAS"}
REQUIRED_AGREEMENT = 0.995


def compute_agreement(predicted, reference):
    """Return the fraction of equal labels among the voxels that are foreground in either map."""
    foreground = (predicted > 0) | (reference > 0)
    return float(np.mean(predicted[foreground] == reference[foreground]))


def _make_wave_image(spacing_xyz_mm, size_xyz):
    """Return an asymmetric sinusoidal CT whose HU exceed the models' clipping range."""
    grid = Grid.from_origin((-40, -60, 10), spacing_xyz_mm, size_xyz)
    z, y, x = np.meshgrid(grid.z_mm, grid.y_mm, grid.x_mm, indexing="ij")
    hu = 190 * np.sin(x / 11 + z / 17) + 140 * np.cos(y / 7 - x / 23) + 90 * np.sin(z / 8 + y / 29)
    return CtImage(grid, np.rint(hu).astype(np.int16))


def make_zero_padded_image():
    """Return a CT that is 0 outside a circular field of view, and in a cavity within it."""
    image = _make_wave_image((3.1, 3.1, 4.3), (47, 37, 21))
    y, x = np.ogrid[-1:1:37j, -1:1:47j]
    hu = np.where(x**2 + y**2 > 1.01, 0, image.hu + 500).astype(np.int16)
    hu[8:13, 14:22, 18:28] = 0
    return CtImage(image.grid, hu)


MASKED_SCHEMES = (
    ("v1", "CT"),
    ("v1", "nonCT"),
    ("v2", "ZScoreNormalization"),
    ("v2", "CTNormalization"),
)


def enable_mask_normalisation(result, scheme):
    """Set `use_mask_for_norm` and the normalisation `scheme` in the plans of a copied `result`."""
    changes = {"normalization_schemes": [scheme], "use_mask_for_norm": [True]}
    for path in result.glob("plans.json"):
        plans = json.loads(path.read_text())
        plans["configurations"]["3d_fullres"].update(changes)
        path.write_text(json.dumps(plans))
    for path in result.rglob("*.pkl"):
        record = pickle.loads(path.read_bytes())
        record.get("plans", record).update({key: dict(enumerate(v)) for key, v in changes.items()})
        path.write_bytes(pickle.dumps(record))


IMAGES = {
    "even": lambda: _make_wave_image((3.1, 3.1, 4.3), (47, 37, 21)),
    # nnU-Net uses nearest-neighbour interpolation along z here, and pads y to a patch.
    "thick": lambda: _make_wave_image((2.3, 2.3, 7.7), (59, 23, 11)),
}
