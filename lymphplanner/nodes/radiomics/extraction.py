"""Extract a node's 1,409 radiomic features: 14 of shape, and 93 from each of 15 images."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_array
from lymphplanner.nodes.radiomics.cooccurrence import compute_glcm_features
from lymphplanner.nodes.radiomics.filters import FILTER_RADIUS_VOXELS, Floats, apply_filters
from lymphplanner.nodes.radiomics.first_order import (
    compute_first_order_features,
    discretise_intensities,
)
from lymphplanner.nodes.radiomics.neighbours import VoxelAdjacency
from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS, FeatureSettings
from lymphplanner.nodes.radiomics.shape import compute_shape_features
from lymphplanner.nodes.radiomics.texture import (
    compute_gldm_features,
    compute_glrlm_features,
    compute_glszm_features,
    compute_ngtdm_features,
)

MAX_NODE_VOXELS = 1_000_000
MAX_IMAGE_VOXELS = 8_000_000
"""The size limit of the node's bounding box, including its margin."""

_TEXTURES = {
    "glcm": compute_glcm_features,
    "gldm": compute_gldm_features,
    "glrlm": compute_glrlm_features,
    "glszm": compute_glszm_features,
    "ngtdm": compute_ngtdm_features,
}


def extract_features(
    volume: CtImage, node: Mask, settings: FeatureSettings = DEFAULT_SETTINGS
) -> dict[str, float]:
    """Return the features of the mask `node` in `volume`, preprocessed according to `settings`.

    Keys are pyradiomics names, such as `wavelet-LLH_glcm_Contrast`. Raises `InputError` if the mask
    is too small or exceeds `MAX_NODE_VOXELS`.
    """
    node.check_grid(volume.grid)
    _validate_mask(node.voxels)
    box = _get_padded_box(node, settings)
    grid, mask = volume.grid.crop_to_box(box), node.to_array(box)
    _validate_grid_size(grid)
    image = np.clip(volume.hu[box], *settings.clip_hu).astype(float)
    if settings.z_score:
        for cropped_slice, full_slice in zip(image, volume.hu[box[0]], strict=True):
            cropped_slice[:] = (cropped_slice - full_slice.mean()) / (full_slice.std() or 1)
    thickness_mm = volume.grid.thickness_mm[box[0]]
    spacing = float(np.median(thickness_mm)), *grid.spacing_zyx_mm[1:]
    if settings.voxel_mm or np.ptp(thickness_mm) > 0.05 * spacing[0]:
        spacing = (settings.voxel_mm,) * 3 if settings.voxel_mm else spacing
        regular_grid = _make_regular_grid(grid, spacing)
        image = resample_array(image, grid, regular_grid).astype(float)
        mask = resample_array(mask, grid, regular_grid) >= 0.5
    return extract_array_features(image, mask, spacing, settings)


def extract_array_features(
    image: Floats,
    mask: NDArray[np.bool_],
    spacing_zyx_mm: tuple[float, ...],
    settings: FeatureSettings = DEFAULT_SETTINGS,
) -> dict[str, float]:
    """Return the features of the preprocessed array `image` within `mask`.

    `spacing_zyx_mm` is the voxel size. Only the binning fields of `settings` apply. Raises
    `InputError` if the mask is too small or exceeds `MAX_NODE_VOXELS`.
    """
    _validate_mask(mask)
    neighbours = VoxelAdjacency.from_mask(mask)
    if len(neighbours.lines) < 2:
        raise InputError("The mask is one line of voxels or scattered ones, with no texture.")
    shape = compute_shape_features(mask, spacing_zyx_mm)
    features = {f"original_shape_{name}": float(value) for name, value in shape.items()}
    voxel_mm3 = float(np.prod(spacing_zyx_mm))
    for source, result in apply_filters(image, spacing_zyx_mm):
        values = result[mask]
        levels = discretise_intensities(values, settings)
        families = {"firstorder": compute_first_order_features(values, levels, voxel_mm3)}
        families |= {family: measure(levels, neighbours) for family, measure in _TEXTURES.items()}
        for family, family_features in families.items():
            features |= {
                f"{source}_{family}_{name}": float(value) for name, value in family_features.items()
            }
    return features


def _validate_mask(mask: NDArray[np.bool_]) -> None:
    count = np.count_nonzero(mask)
    if count < 2:
        state = "holds only one voxel" if count else "is empty"
        raise InputError(f"The mask {state}.", advice="Outline the whole node.")
    if count > MAX_NODE_VOXELS:
        raise InputError(f"The mask has more than {MAX_NODE_VOXELS:,} voxels: it is not a node.")


def _validate_grid_size(grid: Grid) -> None:
    if np.prod(grid.shape_zyx, dtype=float) > MAX_IMAGE_VOXELS:
        raise InputError(f"The box around the mask has more than {MAX_IMAGE_VOXELS:,} voxels.")


def _get_padded_box(node: Mask, settings: FeatureSettings) -> BoundingBox:
    margin_mm = max(settings.margin_mm, FILTER_RADIUS_VOXELS * (settings.voxel_mm or 0))
    steps = np.ceil(np.round(margin_mm / np.array(node.grid.spacing_zyx_mm), 3)).clip(
        FILTER_RADIUS_VOXELS
    )
    z, y, x = (
        slice(max(axis.start - int(step), 0), min(axis.stop + int(step), size))
        for axis, step, size in zip(node.box, steps, node.grid.shape_zyx, strict=True)
    )
    return z, y, x


def _make_regular_grid(grid: Grid, spacing_zyx_mm: tuple[float, ...]) -> Grid:
    low, high = grid.corners_lps
    spacing = spacing_zyx_mm[::-1]
    regular_grid = Grid.from_origin(low, spacing, np.floor((high - low) / spacing + 1e-6) + 1)
    _validate_grid_size(regular_grid)
    return regular_grid
