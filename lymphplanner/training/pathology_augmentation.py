"""Synthetic enlarged nodes and resected salivary glands."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lymphplanner.training.classes import CLASS_INDEX, IGNORE_INDEX
from lymphplanner.training.labelled_scan import LabelledScan, Patch
from lymphplanner.training.tensor_images import apply_gaussian, make_smooth_noise, to_device

_NODE_LEVEL_FREQUENCIES = {"IB": 0.08, "II": 0.5, "III": 0.25, "IVA": 0.11, "VA": 0.06}


def sample_with_node(scan: LabelledScan, points_lps: Tensor, rng: Generator) -> Patch:
    """Sample `scan` with an enlarged node in one level; it displaces the tissue around it."""
    level_name = rng.choice(list(_NODE_LEVEL_FREQUENCIES), p=list(_NODE_LEVEL_FREQUENCIES.values()))
    label = CLASS_INDEX[f"LN_Neck_{level_name}_{rng.choice(['L', 'R'])}"]
    if label not in scan.points_by_class:
        return scan.sample_at(points_lps)
    candidates = scan.points_by_class[label]
    candidates = candidates[np.abs(candidates[:, 2] - rng.choice(candidates[:, 2])) < 2]
    if rng.random() < 0.5:  # Most nodes are anterior to the vein, where they resemble the gland.
        candidates = candidates[candidates[:, 1] <= np.median(candidates[:, 1])]
    centre = to_device((candidates.mean(axis=0) + candidates[rng.integers(len(candidates))]) / 2)
    short_radius_mm = (6 + 14 * rng.random() ** 1.5) * (0.7 if level_name == "IB" else 1)
    semi_axes_mm = short_radius_mm * rng.uniform(0.8, 1.2, 3) * (1, 1, rng.uniform(1, 1.6))
    shape_zyx, offsets = points_lps.shape[:3], points_lps - centre
    radius = (offsets / to_device(semi_axes_mm)).norm(dim=-1)
    radius = radius * (1 + rng.uniform(0.03, 0.14) * make_smooth_noise(shape_zyx, (5, 9, 9)))
    contraction = (1 - 0.93 / radius.clamp(min=0.98) ** 3) ** (1 / 3)  # Nearly conserves volume.
    hu, labels, is_node = scan.sample_at(centre + offsets * contraction[..., None])
    necrosis_hu = ((rng.uniform(0.4, 0.95) - radius) * 5).clamp(0, 1) * rng.uniform(-15, 45)
    node_hu = rng.uniform(28, 70) + rng.uniform(0, 50) * (rng.random() < 0.4)
    texture = node_hu - necrosis_hu.clamp(min=0) + 7 * make_smooth_noise(shape_zyx, (1, 3, 3))
    return Patch(
        torch.lerp(hu, texture, ((1 - radius) * short_radius_mm / 1.6 + 0.5).clamp(0, 1)),
        labels.masked_fill((radius < 1.08) & (labels != IGNORE_INDEX), label),
        is_node | (radius < 1),
    )


def sample_without_gland(scan: LabelledScan, points_lps: Tensor, rng: Generator) -> Patch:
    """Sample `scan` with one salivary gland resected: its bed shrinks, and holds fat and scar."""
    side, is_parotid = rng.choice(["L", "R"]), rng.random() < 0.25
    label = CLASS_INDEX[f"Parotid_{side}" if is_parotid else f"Glnd_Submand_{side}"]
    if label not in scan.points_by_class:
        return scan.sample_at(points_lps)
    gland_points = scan.points_by_class[label]
    offsets = points_lps - to_device(gland_points.mean(axis=0))
    radius = (offsets / to_device(2.2 * gland_points.std(axis=0) + 2)).norm(dim=-1)
    expansion = rng.uniform(1.0 if is_parotid else 0.3, 1.8) * torch.exp(-0.8 * radius.square())
    shrunk_axes = to_device((1, rng.uniform(0, 0.6), 0))
    hu, labels, is_node = scan.sample_at(points_lps + offsets * expansion[..., None] * shrunk_axes)
    is_gland = labels == label
    bed = (3 * apply_gaussian(is_gland.float(), (0.6, 1.0, 1.0))).clamp(max=1) * (hu < 200)
    scar = make_smooth_noise(hu.shape, (3, 4, 4)) * rng.uniform(10, 50)
    bed_hu = (scar + rng.uniform(-105, -60 if is_parotid else 0)).clamp(-115, 55)
    bed_label = 0 if is_parotid else CLASS_INDEX[f"LN_Neck_IB_{side}"]
    return Patch(torch.lerp(hu, bed_hu, bed), labels.masked_fill(is_gland, bed_label), is_node)
