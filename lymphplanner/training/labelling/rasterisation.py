"""Conversion of a scan's outlines to a label map."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.draw import polygon as fill_polygon

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.ct_image import AIR_BELOW_HU, BONE_ABOVE_HU, BONE_RIM_HU, CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.resample import resample_ct
from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.labelling.outlines import Outlines, Polygon, PolygonsByZ

IVB_HEIGHT_MM = 20.0
_FIELD_OF_VIEW_MM = 280
_MAX_DISTANCE_MM = 30.0
_CLOSING_RADIUS_MM = 2.0
_MIN_ENCLOSED_FRACTION = 0.7
"""A dense component with this fraction of its area inside the levels is a vessel, not bone."""
_GLAND_PREFIXES = {"parotid": "Parotid", "smg": "Glnd_Submand"}


def resample_for_labelling(volume: CtImage, outlines: Outlines) -> CtImage:
    """Resample `volume` to 1 mm pixels around the centre of `outlines`, on its own slices."""
    x, y = np.subtract(outlines.centre_xy_mm, _FIELD_OF_VIEW_MM / 2).tolist()
    size = _FIELD_OF_VIEW_MM + 1
    return resample_ct(
        volume, Grid((x, y), (1.0, 1.0), (size, size), volume.grid.slice_positions_mm)
    )


def rasterise_outlines(outlines: Outlines, volume: CtImage) -> NDArray[np.uint8]:
    """Return class indices on the grid of `volume`, which must have 1 mm pixels.

    Shapes are interpolated between slices and split at the landmarks; bone and air are removed.
    """
    labels = np.zeros(volume.hu.shape, np.uint8)
    depth_mm = np.full(labels.shape, -_MAX_DISTANCE_MM, np.float32)
    gland_labels = np.zeros_like(labels)
    for shape, polygons in outlines.shapes.items():
        classes = _get_slice_classes(shape, outlines, volume.grid)
        for index, distance_mm in _interpolate_distances(polygons, volume.grid).items():
            if shape[2:] in _GLAND_PREFIXES:
                gland_labels[index][distance_mm > 0] = classes[index]
            else:
                labels[index][distance_mm > depth_mm[index]] = classes[index]
                np.maximum(depth_mm[index], distance_mm, out=depth_mm[index])
    for index in np.flatnonzero(labels.any(axis=(1, 2))).tolist():
        dilated = ndimage.distance_transform_edt(depth_mm[index] <= 0) <= _CLOSING_RADIUS_MM
        closed = ndimage.distance_transform_edt(dilated) > _CLOSING_RADIUS_MM + 0.5
        labels[index] *= _remove_bone_and_air(closed | (depth_mm[index] > 0), volume.hu[index])
    return np.where((gland_labels > 0) & (volume.hu > AIR_BELOW_HU), gland_labels, labels)


def rasterise_nodes(outlines: Outlines, grid: Grid) -> NDArray[np.bool_]:
    """Return the mask of the enlarged nodes of `outlines` on `grid`, which has 1 mm pixels."""
    is_node = np.zeros(grid.shape_zyx, bool)
    for polygons in outlines.nodes.values():
        for index, distance_mm in _interpolate_distances(polygons, grid).items():
            is_node[index] |= distance_mm > 0
    return is_node


def _remove_bone_and_air(is_level: NDArray[np.bool_], hu: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Remove air and bone from one slice, but keep contrast-filled vessels of any density."""
    is_dense = ndimage.binary_dilation(hu > BONE_ABOVE_HU, mask=hu > BONE_RIM_HU)
    components = ndimage.label(is_dense)[0]
    areas = np.bincount(components.ravel())
    enclosed_areas = np.bincount(components[is_level], minlength=len(areas))
    is_bone = is_dense & (enclosed_areas < _MIN_ENCLOSED_FRACTION * areas)[components]
    is_tissue = ndimage.binary_fill_holes(is_level & (hu >= AIR_BELOW_HU) & ~is_bone)
    return np.asarray(is_level & is_tissue)


def _interpolate_distances(polygons: PolygonsByZ, grid: Grid) -> dict[int, NDArray[np.float32]]:
    """Return the signed distance (positive inside) by slice, from the first outline to the last."""
    outlined = {
        int(np.argmin(np.abs(grid.z_mm - z_mm))): _compute_signed_distance(slice_polygons, grid)
        for z_mm, slice_polygons in sorted(polygons.items())
    }
    distances = dict(outlined)
    for lower, upper in pairwise(outlined):
        # Translating each outline along the line between the centroids keeps thin shapes whole.
        offset = np.subtract(*(ndimage.center_of_mass(outlined[end] > 0) for end in (upper, lower)))
        for index in range(lower + 1, upper):
            fraction = (index - lower) / (upper - lower)
            below, above = (
                ndimage.shift(outlined[end], shift * offset, order=1, cval=-_MAX_DISTANCE_MM)
                for end, shift in ((lower, fraction), (upper, fraction - 1))
            )
            distances[index] = (1 - fraction) * below + fraction * above
    return distances


def _compute_signed_distance(polygons: list[Polygon], grid: Grid) -> NDArray[np.float32]:
    inside = np.zeros(grid.shape_zyx[1:], bool)
    for vertices in polygons:
        # The offset keeps vertices at whole millimetres off the pixel centres.
        columns, rows = ((vertices - grid.origin_xy_mm) / grid.spacing_xy_mm + (0.013, 0.007)).T
        inside[fill_polygon(rows, columns, inside.shape)] = True
    distance = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    smoothed = ndimage.gaussian_filter(np.maximum(distance, -_MAX_DISTANCE_MM), 0.8)
    return np.asarray(smoothed, np.float32)


def _get_slice_classes(shape: str, outlines: Outlines, grid: Grid) -> list[int]:
    """Return the class index of `shape` on each slice of `grid`."""
    side, _, name = shape.rpartition("-")
    if name in _GLAND_PREFIXES:
        return [CLASS_INDEX[f"{_GLAND_PREFIXES[name]}_{side}"]] * len(grid.z_mm)
    if name == "jugular":
        caudal_z_mm = {
            "VIIb": outlines.get_landmark_z("c1_process", side),
            "II": outlines.get_landmark_z("hyoid", side),
            "III": outlines.get_landmark_z("cricoid", side),
            "IVa": outlines.get_landmark_z("manubrium", side) + IVB_HEIGHT_MM,
            "IVb": -np.inf,
        }
    elif name == "posterior":
        caudal_z_mm = {
            "Va": outlines.get_landmark_z("cricoid", side),
            "Vb": outlines.get_landmark_z("cervical_vessels", side),
            "Vc": -np.inf,
        }
    else:
        caudal_z_mm = {name: -np.inf}
    level_names = (
        next(level_name for level_name, limit in caudal_z_mm.items() if z >= limit - 0.3)
        for z in grid.z_mm
    )
    level_side = Side(side) if side else None
    return [CLASS_INDEX[Level(level_name, level_side).roi_name] for level_name in level_names]
