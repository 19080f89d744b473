"""Batches of augmented training patches, made on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lymphplanner.training.classes import IGNORE_INDEX, MIRRORED_CLASS
from lymphplanner.training.intensity_augmentation import augment_intensity
from lymphplanner.training.labelled_scan import LabelledScan, Patch, ScanFile
from lymphplanner.training.pathology_augmentation import sample_with_node, sample_without_gland
from lymphplanner.training.spatial_augmentation import (
    align_to_slices,
    flatten_level_borders,
    make_control_points,
)
from lymphplanner.training.tensor_images import Shape, resize_linear, to_device


class Batch(NamedTuple):
    """Patches stacked as (batch, z, y, x), and what is labelled in the scan of each."""

    hu: Tensor
    labels: Tensor
    is_unlabelled: Tensor
    """(batch, class): the class may occur anywhere in the background."""


@dataclass(frozen=True, eq=False)
class PatchSampler:
    """Samples `scan_files` at `spacing_xyz_mm`. `negative_fraction` of the patches show no neck."""

    scan_files: Sequence[ScanFile]
    spacing_xyz_mm: tuple[float, float, float]
    negative_fraction: float = 0.0

    def sample_batch(self, batch_size: int, shape_zyx: Shape, rng: Generator) -> Batch:
        """Return `batch_size` patches. Noise fields use torch's generator, all else `rng`."""
        weights = np.array([file.sampling_weight for file in self.scan_files])
        indices = rng.choice(len(weights), batch_size, p=weights / weights.sum())
        scans = [self.scan_files[int(index)].load_scan() for index in indices]
        patches = [self._sample_patch(scan, shape_zyx, rng) for scan in scans]
        hu, labels, _ = map(torch.stack, zip(*patches, strict=True))
        is_unlabelled = torch.stack([scan.is_unlabelled for scan in scans])
        return Batch(hu, labels, is_unlabelled)

    def _sample_patch(self, scan: LabelledScan, shape_zyx: Shape, rng: Generator) -> Patch:
        is_mirrored, is_negative = rng.random() < 0.5, rng.random() < self.negative_fraction
        extent_xyz_mm = (np.array(shape_zyx[::-1]) - 1.0) * self.spacing_xyz_mm
        control_points = make_control_points(
            scan, extent_xyz_mm, rng, is_mirrored=is_mirrored, is_negative=is_negative
        )
        slice_ratio = scan.volume.grid.spacing_zyx_mm[0] / self.spacing_xyz_mm[2]
        if 0.79 < slice_ratio < 1.21 and not is_negative and rng.random() < 0.3:
            control_points = align_to_slices(control_points, scan, shape_zyx[0])
        points = resize_linear(control_points.movedim(-1, 0), shape_zyx).movedim(0, -1).contiguous()
        if rng.random() < 0.5:  # A negative factor gives a thinner neck.
            displacement = scan.fat_displacement.sample_at(points).movedim(0, -1)
            points = points + displacement * rng.uniform(-2.2, 1.2)
        variant = rng.random()
        if variant < 0.25:
            hu, labels, is_node = sample_with_node(scan, points, rng)
        elif variant < 0.37:
            hu, labels, is_node = sample_without_gland(scan, points, rng)
        else:
            hu, labels, is_node = scan.sample_at(points)
        if scan.landmarks_lps is not None:
            labels = flatten_level_borders(
                labels, control_points, scan.landmarks_lps, self.spacing_xyz_mm[2]
            )
        if is_mirrored:
            labels = to_device(MIRRORED_CLASS, torch.long)[labels]
        hu, labels, is_node = augment_intensity(Patch(hu, labels, is_node), rng)
        if is_negative:
            return Patch(hu, labels * (labels == IGNORE_INDEX), torch.zeros_like(is_node))
        return Patch(hu, labels, is_node)
