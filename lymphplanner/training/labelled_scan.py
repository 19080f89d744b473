"""A labelled CT as the trainer takes it: its file, and its copy on the training device."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lymphplanner.imaging.ct_image import AIR_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.training.classes import CLASS_INDEX, CLASS_NAMES, IGNORE_INDEX
from lymphplanner.training.tensor_images import DEVICE, TensorImage, apply_gaussian, to_device

_CACHED_SCAN_COUNT = 64 if DEVICE.type == "cuda" else 12
_BORDER_LANDMARKS = (("II", "III", 28.0), ("III", "IVA", 12.0), ("IVA", "IVB", 15.0))
"""The levels above and below the hyoid, cricoid and manubrium borders, and how far in mm each
landmark lies anterior to the jugular levels."""


class Patch(NamedTuple):
    """Tensors of one shape: HU, class indices and the mask of enlarged nodes."""

    hu: Tensor
    labels: Tensor
    is_node: Tensor


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A CT with class indices on `label_grid`, outside which is background. Grids are regular."""

    volume: CtImage
    label_grid: Grid
    labels: NDArray[np.uint8]
    node_mask: NDArray[np.bool_] | None = None
    """Any labelled enlarged nodes on `label_grid`, which augmentation does not treat as vessels."""
    unlabelled_classes: tuple[int, ...] = ()
    """Classes that may occur anywhere in the background."""

    def write_file(self, path: Path, fingerprint: str = "") -> None:
        """Write an .npz file to `path`. `fingerprint` identifies the source CT."""
        grids = self.volume.grid, self.label_grid
        with write_file_atomically(path) as temporary_path:
            np.savez(
                temporary_path,
                hu=self.volume.hu,
                labels=self.labels,
                node_mask=np.zeros(0, bool) if self.node_mask is None else self.node_mask,
                unlabelled_classes=np.array(self.unlabelled_classes, int),
                origins_lps=[grid.corners_lps[0] for grid in grids],
                spacings_xyz_mm=[grid.spacing_zyx_mm[::-1] for grid in grids],
                fingerprint=fingerprint,
            )

    def sample_at(self, points_lps: Tensor) -> Patch:
        """Sample the scan at `points_lps` (..., 3). Labels beyond its ends are `IGNORE_INDEX`."""
        hu = self._hu_above_air.sample_at(points_lps)[0] + AIR_HU
        labels, is_node = self._label_image.sample_at(points_lps, "nearest")
        z_mm, (bottom_mm, top_mm) = points_lps[..., 2], self.volume.grid.z_mm[[0, -1]].tolist()
        is_outside = (z_mm < bottom_mm - 0.1) | (z_mm > top_mm + 0.1)
        return Patch(hu, labels.long().masked_fill(is_outside, IGNORE_INDEX), is_node > 0)

    @cached_property
    def points_by_class(self) -> dict[int, NDArray[np.float64]]:
        """A subsample of the LPS positions inside each foreground class that is present."""
        index = np.argwhere((self.labels > 0) & (self.labels != IGNORE_INDEX))[::7]
        classes, points = self.labels[tuple(index.T)], self.label_grid.to_lps(index)
        return {int(label): points[classes == label] for label in np.unique(classes)}

    @cached_property
    def centre_lps(self) -> NDArray[np.float64]:
        """The mean of the centroids of the classes."""
        return np.mean([points.mean(axis=0) for points in self.points_by_class.values()], axis=0)

    @cached_property
    def landmarks_lps(self) -> Tensor | None:
        """Midline points (3, 3) on the II/III, III/IVa and IVa/IVb borders; None if one is absent.

        A warp tilts a border, so the border of a patch is the slice through the warped point.
        """
        landmarks = []
        for upper_name, lower_name, anterior_mm in _BORDER_LANDMARKS:
            border_points = []
            for side in "LR":
                upper, lower = (
                    self.points_by_class.get(CLASS_INDEX[f"LN_Neck_{name}_{side}"])
                    for name in (upper_name, lower_name)
                )
                if upper is None or lower is None:
                    return None
                x, y, z = upper[upper[:, 2] == upper[:, 2].min()].mean(axis=0)
                border_points.append((x, y - anterior_mm, (z + lower[:, 2].max()) / 2))
            landmarks.append(np.mean(border_points, axis=0))
        return to_device(landmarks)

    @cached_property
    def fat_displacement(self) -> TensorImage:
        """The in-plane sampling offset in mm that widens every fat compartment."""
        grid, hu = self.volume.grid, self.volume.hu[:, ::3, ::3]
        spacing_zyx_mm = np.multiply(grid.spacing_zyx_mm, (1, 3, 3))
        density = apply_gaussian(to_device((hu > -170) & (hu < -20)), 5.0 / spacing_zyx_mm)
        dy, dx = torch.gradient(density, spacing=spacing_zyx_mm[1:].tolist(), dim=(1, 2))
        subsampled_grid = Grid.from_origin(
            grid.corners_lps[0], spacing_zyx_mm[::-1], hu.shape[::-1]
        )
        return TensorImage(subsampled_grid, 25 * torch.stack([dx, dy, torch.zeros_like(dx)]))

    @cached_property
    def is_unlabelled(self) -> Tensor:
        """For each class, whether it is one of `unlabelled_classes`."""
        return to_device(np.isin(range(len(CLASS_NAMES)), self.unlabelled_classes), torch.bool)

    @cached_property
    def _hu_above_air(self) -> TensorImage:
        return TensorImage(self.volume.grid, to_device(self.volume.hu)[None] - AIR_HU)

    @cached_property
    def _label_image(self) -> TensorImage:
        node_mask = np.zeros_like(self.labels) if self.node_mask is None else self.node_mask
        return TensorImage(self.label_grid, to_device(np.stack([self.labels, node_mask])))


@dataclass(frozen=True)
class ScanFile:
    """A file written by `LabelledScan.write_file`. Reading on demand bounds the memory used."""

    path: Path
    sampling_weight: float = 1.0

    def load_scan(self) -> LabelledScan:
        """Return the scan, from a cache of the most recently used ones."""
        return _read_scan(self.path, self.path.stat().st_mtime_ns)

    def read_fingerprint(self) -> str:
        """Return the fingerprint of the source CT."""
        with np.load(self.path) as arrays:
            return str(arrays["fingerprint"])


def make_training_grid(
    grid: Grid, low_lps: ArrayLike, high_lps: ArrayLike, spacing_xyz_mm: ArrayLike
) -> Grid:
    """Return a regular grid over the part of `grid` between two corners.

    It is finer than the model's `spacing_xyz_mm`, so that interpolating a patch from it blurs about
    as much as resampling a CT for inference. It keeps the slices of `grid` unless they are thinner.
    """
    low, high = grid.crop_to_box(grid.find_box_between(low_lps, high_lps)).corners_lps
    spacing = np.maximum(0.78 * np.asarray(spacing_xyz_mm), (0, 0, grid.spacing_zyx_mm[0]))
    return Grid.from_origin(low, spacing, (high - low + 0.01) // spacing + 1)


@lru_cache(_CACHED_SCAN_COUNT)
def _read_scan(path: Path, _modified_ns: int) -> LabelledScan:
    with np.load(path) as arrays:
        hu, labels, node_mask = arrays["hu"], arrays["labels"], arrays["node_mask"]
        geometry = zip(arrays["origins_lps"], arrays["spacings_xyz_mm"], (hu, labels), strict=True)
        grid, label_grid = (
            Grid.from_origin(origin, spacing, values.shape[::-1])
            for origin, spacing, values in geometry
        )
        unlabelled_classes = tuple(arrays["unlabelled_classes"].tolist())
    nodes = node_mask if node_mask.size else None
    return LabelledScan(CtImage(grid, hu), label_grid, labels, nodes, unlabelled_classes)
