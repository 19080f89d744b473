"""The 14 features of a node's shape."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes

_FEW_POINTS = 300


def compute_shape_features(
    mask: NDArray[np.bool_], spacing_zyx_mm: tuple[float, ...]
) -> dict[str, float]:
    """Return the shape features of `mask` for voxels of size `spacing_zyx_mm`, in powers of mm."""
    vertices, faces, _, _ = marching_cubes(
        np.pad(mask, 1).astype(np.float32), 0.5, method="lorensen"
    )
    points = vertices.astype(float) * spacing_zyx_mm
    a, b, c = points[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    area = np.linalg.norm(normals, axis=1).sum() / 2
    volume = abs((a * normals).sum()) / 6

    centres = np.argwhere(mask) * spacing_zyx_mm
    variances = np.maximum(np.linalg.eigvalsh(np.cov(centres.T, bias=True)), 0)
    least, minor, major = 4 * np.sqrt(variances)
    in_slice, in_column, in_row = (
        max(_compute_diameter(points[coordinates == value]) for value in np.unique(coordinates))
        for coordinates in vertices.T
    )
    return {
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": in_column,
        "Maximum2DDiameterRow": in_row,
        "Maximum2DDiameterSlice": in_slice,
        "Maximum3DDiameter": _compute_diameter(points),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "Sphericity": np.cbrt(36 * np.pi * volume**2) / area,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": len(centres) * float(np.prod(spacing_zyx_mm)),
    }


def _compute_diameter(points: NDArray[np.float64]) -> float:
    if len(points) > _FEW_POINTS:
        points = points[:, np.ptp(points, axis=0) > 0]
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return float(pdist(points).max(initial=0))
