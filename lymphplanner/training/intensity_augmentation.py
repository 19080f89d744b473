"""Random changes to the HU of a patch: contrast, habitus, scanner and artefacts."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from lymphplanner.imaging.ct_image import AIR_HU
from lymphplanner.training.classes import CLASS_INDEX, IGNORE_INDEX, LEVEL_CLASS_NAMES
from lymphplanner.training.labelled_scan import Patch
from lymphplanner.training.tensor_images import (
    DEVICE,
    apply_gaussian,
    make_smooth_noise,
    to_device,
)


def augment_intensity(patch: Patch, rng: Generator) -> Patch:
    """Return `patch` with changed HU. Where the scan is truncated, labels are `IGNORE_INDEX`."""
    hu = _vary_tissues(patch, rng)
    if rng.random() < 0.1:
        hu = _add_raised_arm(hu, rng)
    hu = _vary_resolution(hu * rng.uniform(0.88, 1.12) + rng.normal(0, 12), rng)
    if rng.random() < 0.25:
        _add_metal_streaks(hu, rng)
    hu = hu + torch.randn_like(hu) * (35 * rng.random() ** 2.5)
    labels = patch.labels
    if rng.random() < 0.15:  # The scan ends inside the patch.
        count = int(rng.integers(1, len(hu) // 3 + 2))
        outside = slice(0, count) if rng.random() < 0.6 else slice(-count, None)
        hu[outside].fill_(AIR_HU)
        labels[outside].fill_(IGNORE_INDEX)
    return Patch(hu, labels, patch.is_node)


def _vary_tissues(patch: Patch, rng: Generator) -> Tensor:
    hu, labels, is_node = patch
    soft_tissue = (1 - (hu - 55).abs() / 55).clamp(min=0)
    if rng.random() < 0.45:  # Stronger or weaker enhancement of whatever already enhances.
        hu = hu + (hu - 80).clamp(0, 120) * rng.uniform(-0.6, 2.5)
    if rng.random() < 0.3:  # Contrast in the vessels, which is sometimes undiluted.
        is_level = (labels > 0) & (labels <= len(LEVEL_CLASS_NAMES)) & ~is_node
        vessels = apply_gaussian(is_level * soft_tissue, (0.5, 1.5, 1.5)) ** 2 * soft_tissue
        enhancement_hu = rng.uniform(60, 450) * (4 if rng.random() < 0.2 else 1)
        coverage = (make_smooth_noise(hu.shape, (14, 12, 12)) + 0.8).clamp(0, 1)
        hu = hu + vessels * coverage * enhancement_hu
    if rng.random() < 0.4:  # Fatty or enhancing salivary glands.
        for gland in ("Parotid", "Glnd_Submand"):
            is_gland = (labels == CLASS_INDEX[f"{gland}_L"]) | (labels == CLASS_INDEX[f"{gland}_R"])
            # A wide blur keeps the label's exact boundary out of the image.
            weight = apply_gaussian(is_gland.float(), (0.7, 1.5, 1.5)) * ((hu + 90) / 70).clamp(
                0, 1
            )
            hu = hu + weight * rng.uniform(-25, 70)
    if rng.random() < 0.3:  # Oedema or cachexia raises the density of fat.
        fat = (30 - hu).clamp(min=0) * ((hu + 300) / 150).clamp(0, 1)
        hu = hu + fat * (rng.uniform(0.1, 0.55) + 0.15 * make_smooth_noise(hu.shape, (12, 24, 24)))
    return hu + soft_tissue * make_smooth_noise(hu.shape, (7, 13, 13)) * rng.uniform(0, 14)


def _vary_resolution(hu: Tensor, rng: Generator) -> Tensor:
    variant = rng.random()
    if variant < 0.1:  # Large pixels.
        factor = rng.uniform(1.3, 3.4)
        size = [max(2, int(length / factor)) for length in hu.shape[1:]]
        downsampled = functional.interpolate(hu[None], size, mode="bilinear")
        return functional.interpolate(downsampled, hu.shape[1:], mode="bilinear")[0]
    if variant < 0.16:  # Thick slices.
        return apply_gaussian(hu, (rng.uniform(0.6, 1.1), 0, 0))
    if variant < 0.6:  # A soft or a sharp reconstruction kernel.
        blurred = apply_gaussian(hu, rng.uniform(0.2, 0.8, 3))
        return blurred if variant < 0.32 else hu + rng.uniform(0.4, 1.8) * (hu - blurred)
    return hu


def _add_raised_arm(hu: Tensor, rng: Generator) -> Tensor:
    """Fill the air on one side with a tilted cylinder of fat, muscle and bone."""
    nz, ny, nx = hu.shape
    height = torch.linspace(-1, 1, nz, device=DEVICE)[:, None, None]
    centre_x = float(rng.integers(2) + rng.normal(0, 0.1)) + height * rng.normal(0, 0.15)
    centre_y = rng.uniform(0.2, 0.9) + height * rng.normal(0, 0.15)
    x = torch.arange(nx, device=DEVICE) / nx - centre_x
    y = (torch.arange(ny, device=DEVICE)[:, None] - centre_y * ny) / nx
    radius = torch.hypot(x, y) / rng.uniform(0.2, 0.35)
    radius = radius + 0.08 * make_smooth_noise(hu.shape, (10, 18, 18))
    fat_radius = rng.uniform(0.6, 0.85)
    radii = 0.1, 0.17, 0.24, fat_radius, fat_radius + 0.04, 0.98, 1.02
    profile_hu = np.interp(np.arange(128) / 100, radii, (80, 900, 55, 55, -100, -100, AIR_HU))
    arm_hu = to_device(profile_hu)[(radius * 100).long().clamp(0, 127)]
    return torch.where(hu < -150, torch.maximum(hu, arm_hu), hu)


def _add_metal_streaks(hu: Tensor, rng: Generator) -> None:
    """Add, in place, the rays of a dental filling to a few consecutive slices."""
    nz, ny, nx = hu.shape
    y = torch.arange(ny, device=DEVICE)[:, None] - rng.uniform(-0.2, 0.3) * ny
    x = torch.arange(nx, device=DEVICE)[None, :] - rng.uniform(0, 1) * nx
    first_index = int(rng.integers(nz))
    slices = hu[first_index : first_index + int(rng.integers(1, 8))]
    frequencies, phases = (
        to_device(rng.uniform(*limits, (3, len(slices), 1, 1))) for limits in ((8, 70), (0, 6))
    )
    rays = torch.sin(torch.atan2(y, x) * frequencies + phases).sum(0)
    slices += rays * (24 / (torch.hypot(y, x) + 12)) * (40 + 700 * rng.random() ** 2)
