"""Connected components of binary arrays and masks."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.mask import Mask, shift_box

_IN_SLICE_CONNECTIVITY = np.pad(
    ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0))
)


def label_components(
    voxels: NDArray[np.bool_], connectivity: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the component labels of `voxels`, and each label's voxel count (0 for background).

    `connectivity` is a structuring element. By default, voxels that share a face are connected.
    """
    labels, _ = ndimage.label(voxels, connectivity)
    return labels, np.bincount(labels[voxels], minlength=1)


def keep_large_components(voxels: NDArray[np.bool_], min_fraction: float) -> NDArray[np.bool_]:
    """Return the components of `voxels` that have at least `min_fraction` of the largest's size."""
    if not voxels.any():
        return np.zeros_like(voxels)
    labels, sizes = label_components(voxels)
    return voxels & (sizes >= min_fraction * sizes.max())[labels]


def remove_small_islands(
    voxels: NDArray[np.bool_], min_area_mm2: float, grid: Grid
) -> NDArray[np.bool_]:
    """Remove in-slice components of `voxels` under `min_area_mm2`; `grid` gives the pixel size."""
    labels, sizes = label_components(voxels, _IN_SLICE_CONNECTIVITY)
    return voxels & (sizes * np.prod(grid.spacing_xy_mm) >= min_area_mm2)[labels]


def find_connected_components(mask: Mask) -> list[Mask]:
    """Return the 26-connected components of `mask`, ordered by their first voxel in z, y, x."""
    if mask.is_empty:
        return []
    labels, _ = label_components(mask.voxels, np.ones((3, 3, 3), bool))
    return list(split_labels(labels, mask.grid, mask.box).values())


def split_labels(labels: NDArray[np.integer], grid: Grid, box: BoundingBox) -> dict[int, Mask]:
    """Return a mask for each non-zero value of `labels`, an array that covers `box` of `grid`."""
    # find_objects is slow per voxel, and a label map is mostly background.
    rows = labels.max(axis=2, initial=0)
    if not rows.any():
        return {}
    z, y = (
        slice(int(i[0]), int(i[-1]) + 1) for i in (np.flatnonzero(rows.any(axis=a)) for a in (1, 0))
    )
    labels, box = labels[z, y], shift_box((z, y, slice(0, labels.shape[2])), box, +1)
    return {
        label: Mask.from_array(grid, labels[bounds] == label, shift_box(bounds, box, +1))
        for label, bounds in enumerate(ndimage.find_objects(labels), start=1)
        if bounds is not None
    }
