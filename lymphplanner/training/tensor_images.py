"""Image operations on the training device. None of them waits for the device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from lymphplanner.imaging.grid import Grid

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Shape = tuple[int, int, int]


def to_device(values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
    """Copy `values` to the training device asynchronously."""
    return torch.tensor(np.asarray(values), dtype=dtype).to(DEVICE, non_blocking=True)


class TensorImage:
    """Values (channel, z, y, x) on a regular grid, which can be sampled at LPS points."""

    def __init__(self, grid: Grid, values: Tensor) -> None:
        low, high = grid.corners_lps
        self._values = values[None]
        self._centre_lps = to_device((low + high) / 2)
        self._scale = to_device(2 / np.maximum(high - low, 1e-3))

    def sample_at(self, points_lps: Tensor, mode: str = "bilinear") -> Tensor:
        """Return the values (channel, ...) at `points_lps` (..., 3); 0 outside the grid."""
        normalised = ((points_lps - self._centre_lps) * self._scale).reshape(1, 1, 1, -1, 3)
        values = functional.grid_sample(self._values, normalised, mode, align_corners=True)
        return values.view(-1, *points_lps.shape[:-1])


def make_point_grid(shape_zyx: Sequence[int], extent_xyz_mm: ArrayLike) -> Tensor:
    """Return evenly spaced x, y, z coordinates (z, y, x, 3), centred on the origin."""
    axes = [
        torch.linspace(-extent / 2, extent / 2, size, device=DEVICE)
        for size, extent in zip(shape_zyx, np.flip(extent_xyz_mm), strict=True)
    ]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)


def resize_linear(values: Tensor, shape_zyx: Sequence[int]) -> Tensor:
    """Interpolate `values` (channel, z, y, x) to `shape_zyx`, with aligned corners."""
    size = tuple(shape_zyx)
    return functional.interpolate(values[None], size, mode="trilinear", align_corners=True)[0]


def make_smooth_noise(shape_zyx: Sequence[int], cell_zyx: Shape, channel_count: int = 1) -> Tensor:
    """Return noise of about unit amplitude whose correlation length is `cell_zyx` voxels.

    The result has a leading channel axis only if `channel_count` is above 1.
    """
    counts = [size // cell + 2 for size, cell in zip(shape_zyx, cell_zyx, strict=True)]
    return resize_linear(torch.randn(channel_count, *counts, device=DEVICE), shape_zyx).squeeze(0)


def apply_gaussian(values: Tensor, sigma_zyx: ArrayLike) -> Tensor:
    """Blur `values` (z, y, x) by `sigma_zyx` voxels, replicating the edges."""
    for axis, sigma in enumerate(np.asarray(sigma_zyx).tolist()):
        if sigma > 0.3:
            radius, size = math.ceil(2 * sigma), values.shape[axis]
            kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            index = torch.arange(-radius, size + radius, device=DEVICE).clamp(0, size - 1)
            padded, values = values.index_select(axis, index), torch.zeros_like(values)
            for offset, weight in enumerate((kernel / kernel.sum()).tolist()):
                values.add_(padded.narrow(axis, offset, size), alpha=weight)
    return values
