"""Random placement of a patch in a scan: affine, elastic and postural transforms."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.labelled_scan import LabelledScan
from lymphplanner.training.tensor_images import (
    DEVICE,
    make_point_grid,
    make_smooth_noise,
    to_device,
)

_CONTROL_SPACING_MM = 5.0


def make_control_points(
    scan: LabelledScan,
    extent_xyz_mm: NDArray[np.float64],
    rng: Generator,
    *,
    is_mirrored: bool,
    is_negative: bool,
) -> Tensor:
    """Return the LPS positions (z, y, x, 3) in `scan` of a sparse grid over a random patch.

    If `is_negative`, the patch is an enlarged and overturned chest, which stands in for the
    parts of the body that are not a neck.
    """
    shape_zyx = (np.rint(extent_xyz_mm[::-1] / _CONTROL_SPACING_MM).astype(int) + 2).tolist()
    points = make_point_grid(shape_zyx, extent_xyz_mm)
    for cell, max_amplitude_mm in ((8, 5.0), (3, 1.3)):
        noise = make_smooth_noise(shape_zyx, (cell, cell, cell), 3).movedim(0, -1)
        points = points + noise * rng.uniform(0, max_amplitude_mm)
    log_scale = rng.normal(0, 0.07) + rng.normal(0, 0.06) * np.array([1, 1, 0])
    scale = np.exp(log_scale + rng.normal(0, 0.05, 3)) * (-1 if is_mirrored else 1, 1, 1)
    angles_deg = rng.normal(0, (7, 4, 8))
    candidates = list(scan.points_by_class.values())
    class_points = candidates[rng.integers(len(candidates))]
    centre = 0.6 * class_points[rng.integers(len(class_points))] + 0.4 * scan.centre_lps
    centre += rng.normal(0, extent_xyz_mm / 10)
    if is_negative:
        angles_deg = np.array([rng.uniform(75, 285), *rng.uniform(-30, 30, 2)])
        scale, centre = scale * rng.uniform(0.5, 1.1), centre + rng.normal((0, 30, -70), 40)
    matrix = Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix() * scale
    points = points @ to_device(matrix.T) + to_device(centre)
    return _move_shoulders(points, scan.centre_lps, rng) if rng.random() < 0.4 else points


def align_to_slices(control_points: Tensor, scan: LabelledScan, slice_count: int) -> Tensor:
    """Move `control_points` in z, so that the patch's `slice_count` slices are slices of `scan`.

    Such a patch is not blurred by interpolation in z, like a CT of the model's own spacing.
    """
    first_z_mm, spacing_mm = float(scan.volume.grid.z_mm[0]), scan.volume.grid.spacing_zyx_mm[0]
    middle_index = (control_points[..., 2].mean() - first_z_mm) / spacing_mm
    offsets = torch.linspace(0, slice_count - 1, len(control_points), device=DEVICE)
    z_mm = first_z_mm + ((middle_index - slice_count / 2).round() + offsets) * spacing_mm
    aligned = control_points.clone()
    aligned[..., 2] = z_mm[:, None, None]
    return aligned


def flatten_level_borders(
    labels: Tensor, control_points: Tensor, landmarks_lps: Tensor, slice_spacing_mm: float
) -> Tensor:
    """Return `labels` with the hyoid, cricoid and manubrium borders on slices of the patch."""
    z_mm = torch.arange(len(labels), device=DEVICE) * slice_spacing_mm
    extent_mm = (len(labels) - 1) * slice_spacing_mm
    control_z_mm = torch.linspace(0, extent_mm, len(control_points), device=DEVICE)
    offsets = landmarks_lps[:, None, None, None] - control_points
    weights = (offsets.square().sum(-1).flatten(1) / (-2 * _CONTROL_SPACING_MM**2)).softmax(1)
    border_z_mm = (weights * (control_z_mm[:, None, None] + offsets[..., 2]).flatten(1)).sum(1)
    is_below = (z_mm <= border_z_mm[:, None]).long()[..., None, None]
    for side in "LR":
        level_ii, level_va = (CLASS_INDEX[f"LN_Neck_{name}_{side}"] for name in ("II", "VA"))
        is_jugular = (labels >= level_ii) & (labels < level_va)  # II, III, IVa and IVb
        labels = torch.where(is_jugular, level_ii + is_below.sum(0), labels)
        is_va_or_vb = (labels == level_va) | (labels == level_va + 1)
        labels = torch.where(is_va_or_vb, level_va + is_below[1], labels)
    return labels


def _move_shoulders(points: Tensor, centre_lps: NDArray[np.float64], rng: Generator) -> Tensor:
    lateral = torch.sigmoid(((points[..., 0] - centre_lps[0]).abs() - rng.uniform(60, 90)) / 16)
    caudal = torch.sigmoid((float(centre_lps[2]) + 20 - points[..., 2]) / 22)
    shift_mm = to_device((0, rng.normal(0, 10), rng.uniform(-15, 40)))
    return points - (lateral * caudal)[..., None] * shift_mm
