"""Reading a NIfTI or NRRD label map, or a 3D Slicer segmentation, as masks on its CT's grid."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.components import split_labels
from lymphplanner.imaging.file_geometry import format_numbers
from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.image import MAX_ANGLE_RAD, Image
from lymphplanner.imaging.image_files import read_image, read_stored_image
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.oblique import align_to_patient_axes
from lymphplanner.storage.documents import attribute_errors_to

MAX_LABEL_VALUE = 65_535
_MAX_RESAMPLED_LABEL_COUNT = 1000
_POSITION_TOLERANCE_MM = 0.1


@dataclass(frozen=True, eq=False)
class Segment:
    """One label value of one layer."""

    layer: int
    label: int
    name: str
    """Empty unless the file names its segments."""
    mask: Mask


def read_label_map(path: Path, reference: Image) -> dict[int, Mask]:
    """Return a mask for each non-zero value in the file at `path`, on the grid of `reference`.

    Raises:
        InputError: The file is unreadable, its grid is not that of `reference`, or its values are
            not integers in 0..`MAX_LABEL_VALUE`.
    """
    image = read_image(path)
    with attribute_errors_to(path):
        if image.grid.shape_zyx != reference.grid.shape_zyx:
            sizes = (each.grid.shape_zyx[::-1] for each in (reference, image))
            raise _make_grid_error(f"{_format_pair(*sizes)} voxels")
        return _split_image(image, reference, MAX_LABEL_VALUE)


def read_label_image(path: Path, reference: Image) -> Image:
    """Return the label map at `path` on its own grid, in true patient coordinates.

    Raises `InputError` if it is no label map, or its centre lies outside `reference`.
    """
    image = align_to_patient_axes(read_image(path), is_label_map=True)
    with attribute_errors_to(path):
        labels = image.replace_values(_convert_to_labels(image, _MAX_RESAMPLED_LABEL_COUNT))
        centre, (low, high) = np.mean(image.grid.corners_lps, axis=0), reference.grid.corners_lps
        if np.any(centre < low) or np.any(centre > high):
            raise InputError("This label map lies outside its image.")
    return labels


def read_segments(path: Path, reference: Image, max_label_count: int) -> list[Segment]:
    """Return the segments in each layer of the file at `path`, which may be cropped.

    Raises as `read_label_map` does, and if a layer has over `max_label_count` labels.
    """
    stored = read_stored_image(path)
    names = _parse_segment_names(stored.metadata, len(stored.layers))
    with attribute_errors_to(path):
        if len(stored.layers) > 1 and not names:
            raise InputError(
                f"This is no label map: it has {len(stored.layers)} components per voxel, and no "
                "segment names.",
                advice="Save it as a .seg.nrrd, or as a label map without overlaps.",
            )
        return [
            Segment(layer, label, names.get((layer, label), ""), mask)
            for layer in range(len(stored.layers))
            for label, mask in _split_image(
                stored.to_image(layer), reference, max_label_count
            ).items()
        ]


def _parse_segment_names(
    metadata: Mapping[str, str], layer_count: int
) -> dict[tuple[int, int], str]:
    """Return names by layer and label. Before Slicer 4.11, each segment had its own layer."""
    names = {}
    for key, name in metadata.items():
        if match := re.fullmatch(r"(Segment(\d+))_Name", key):
            layer = metadata.get(f"{match[1]}_Layer", match[2] if layer_count > 1 else "0").strip()
            label = metadata.get(f"{match[1]}_LabelValue", "1").strip()
            if layer.isdecimal() and label.isdecimal():
                names[int(layer), int(label)] = "".join(filter(str.isprintable, name)).strip()
    return names


def _split_image(image: Image, reference: Image, max_label_count: int) -> dict[int, Mask]:
    box = _locate_image(image, reference)
    return split_labels(_convert_to_labels(image, max_label_count), reference.grid, box)


def _convert_to_labels(image: Image, max_label_count: int) -> NDArray[np.unsignedinteger]:
    dtype = np.uint8 if image.values.dtype == np.uint8 else np.uint16
    with np.errstate(invalid="ignore"):
        labels: NDArray[np.unsignedinteger] = image.values.astype(dtype, copy=False)
    if labels is not image.values and not np.array_equal(labels, image.values):
        example = image.values.flat[np.argmax(labels != image.values)]
        cause = f"its values are not whole numbers from 0 to {MAX_LABEL_VALUE} (one is {example:g})"
    elif labels.max() > max_label_count and len(np.unique(labels[labels > 0])) > max_label_count:
        cause = f"it has more than {max_label_count} labels"
    else:
        return labels
    advice = "Give the image first, and then the mask."
    raise InputError(f"This is no label map: {cause}.", advice=advice)


def _locate_image(image: Image, reference: Image) -> BoundingBox:
    """Return the box of the grid of `reference` whose voxels are those of `image`."""
    grid, reference_grid = image.grid, reference.grid
    direction = np.reshape(reference.file_layout.direction, (3, 3))
    if not np.allclose(image.file_layout.direction, direction.ravel(), atol=MAX_ANGLE_RAD):
        raise _make_grid_error("their direction cosines are not equal")
    # An oblique image is rotated about its first voxel, so the offset must be rotated too.
    reference_origin, origin = reference_grid.corners_lps[0], grid.corners_lps[0]
    aligned_origin = reference_origin + np.linalg.solve(direction, origin - reference_origin)
    start = np.rint(reference_grid.to_index(aligned_origin)).astype(int)
    z, y, x = map(slice, start.tolist(), (start + grid.shape_zyx).tolist(), strict=False)
    if (start >= 0).all() and (start + grid.shape_zyx <= reference_grid.shape_zyx).all():
        errors_mm = (
            np.abs(positions + shift - reference_positions).max()
            for positions, shift, reference_positions in zip(
                (grid.x_mm, grid.y_mm, grid.z_mm),
                aligned_origin - origin,
                (reference_grid.x_mm[x], reference_grid.y_mm[y], reference_grid.z_mm[z]),
                strict=True,
            )
        )
        if max(errors_mm) <= _POSITION_TOLERANCE_MM:
            return z, y, x
    spacings = reference_grid.spacing_zyx_mm[::-1], grid.spacing_zyx_mm[::-1]
    if not np.allclose(*spacings, atol=1e-4):
        raise _make_grid_error(f"voxels of {_format_pair(*spacings)} mm")
    if np.ptp(reference_grid.thickness_mm) > _POSITION_TOLERANCE_MM:
        raise _make_grid_error("the CT's slices are unevenly spaced")
    sizes = reference_grid.shape_zyx[::-1], grid.shape_zyx[::-1]
    raise _make_grid_error(
        f"they start at {_format_pair(reference_origin, origin, separator=', ')} mm, and have "
        f"{_format_pair(*sizes)} voxels"
    )


def _format_pair(*pair: object, separator: str = " x ") -> str:
    return " against ".join(format_numbers(values, separator) for values in pair)


def _make_grid_error(difference: str) -> InputError:
    cause = f"The grids of the CT and of its labels differ: {difference}."
    return InputError(cause, advice="Export the labels on the CT's own grid.")
