"""Selecting, sorting and orienting the images of one series to form a grid.

Geometry uses only ImagePositionPatient, ImageOrientationPatient and PixelSpacing, never
PatientPosition, SliceThickness, GantryDetectorTilt, InstanceNumber or file names.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom import limits
from lymphplanner.dicom.header import MULTI_FRAME_CT, Frame, Header
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import MAX_ANGLE_RAD, MAX_SPACING_MM, MAX_VOXELS, MIN_SPACING_MM

SAME_PLANE_MM = 0.02
MAX_DRIFT_MM = 0.2
"""The in-plane tolerance for rounding in ImagePositionPatient."""
_NOT_HOUNSFIELD = frozenset(("MGML", "Z_EFF", "ED", "EDW", "PCT", "OD"))
_MAX_LISTED_GAPS = 5


class UnsupportedSeriesError(InputError):
    """The images are valid DICOM, but not an axial CT."""


class SliceImage(NamedTuple):
    header: Header
    frame: Frame

    @property
    def z_mm(self) -> float:
        return self.frame.position_lps[2]


@dataclass(frozen=True)
class Stack:
    grid: Grid
    images: tuple[SliceImage, ...]
    """One for each slice of the grid, from inferior to superior."""
    transposed: bool
    steps_yx: tuple[int, int]
    gaps_z_mm: tuple[tuple[float, float], ...]
    """The positions of the slices below and above each gap."""
    warnings: tuple[str, ...]

    def reorient_slice(self, stored: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return a view of `stored` with indices increasing toward posterior and left."""
        return (stored.T if self.transposed else stored)[:: self.steps_yx[0], :: self.steps_yx[1]]


def select_axial_images(headers: Sequence[Header]) -> tuple[list[SliceImage], list[Header]]:
    """Return the distinct axial slices of `headers`, sorted by z, and the remaining headers.

    Raises:
        InputError: The series is not an axial CT, or a slice lacks valid geometry.
    """
    images = [SliceImage(header, frame) for header in headers for frame in header.frames]
    if not images:
        kind = headers[0].non_ct_class_name or "an unknown kind of object"
        raise UnsupportedSeriesError(f"This is not a CT scan but {kind}.")
    images = [image for image in images if "LOCALIZER" not in image.frame.image_type]
    if not images:
        raise UnsupportedSeriesError("This is a localiser, not a stack of slices.")
    typical_type = Counter(image.frame.image_type for image in images).most_common(1)[0][0]

    def is_extra(image: SliceImage) -> bool:
        kind = image.frame.image_type
        return kind != typical_type and ("DERIVED" in kind or "SECONDARY" in kind)

    for image in images:
        if find_geometry_error(image) and not is_extra(image):
            cause = f"This slice lacks a valid {find_geometry_error(image)}."
            raise InputError(cause, path=image.header.source.path)
    images = [image for image in images if not find_geometry_error(image)]
    axial = [image for image in images if _is_roughly_axial(image.frame.orientation)]
    if 2 * len(axial) <= len(images):
        raise UnsupportedSeriesError(
            "These slices are coronal, sagittal or oblique, not axial: "
            + _format_attribute(
                "ImageOrientationPatient", images[len(images) // 2].frame.orientation
            )
            + "."
        )
    typical = Counter(map(_get_layout_key, axial)).most_common(1)[0][0]
    axial = [image for image in axial if _get_layout_key(image) == typical or not is_extra(image)]
    unique = {(i.header.sop_uid, i.frame.index, i.frame.position_lps): i for i in reversed(axial)}
    used = {image.header.source for image in axial}
    others = [header for header in headers if header.source not in used]
    return sorted(unique.values(), key=lambda image: image.z_mm), others


def split_acquisitions(images: list[SliceImage]) -> dict[int | None, list[SliceImage]]:
    """Group `images` by AcquisitionNumber if the groups overlap in z; else use the key None.

    The number alone is not sufficient, since it can also change within a single scan.
    """
    parts: dict[int | None, list[SliceImage]] = defaultdict(list)
    for image in images:
        parts[int(image.frame.acquisition or 0)].append(image)
    if len(parts) > 1 and all(
        len(part) > 1 and not _has_duplicate_positions(part) for part in parts.values()
    ):
        ranges = sorted((part[0].z_mm, part[-1].z_mm) for part in parts.values())
        overlap = any(
            min(a[1], b[1]) - b[0] > min(a[1] - a[0], b[1] - b[0]) / 2 for a, b in pairwise(ranges)
        )
        if overlap or _has_duplicate_positions(images):
            return dict(sorted(parts.items()))
    return {None: images}


def build_stack(images: Sequence[SliceImage]) -> Stack:
    """Build the grid of `images`, which are sorted by z.

    Raises:
        InputError: The slices are inconsistent, tilted, sheared, duplicated or over a limit.
    """
    header, frame = images[len(images) // 2]
    check_size(len(images), header)
    check_consistent(images)
    cosines = np.array([image.frame.orientation for image in images])
    axes = np.rint(frame.orientation).reshape(2, 3)
    off_axis = float(np.abs(cosines - axes.ravel()).max())
    if off_axis > MAX_ANGLE_RAD or abs(np.cross(*axes)[2]) != 1:
        degrees = math.degrees(math.asin(min(off_axis, 1)))
        raise UnsupportedSeriesError(
            f"The slices are tilted or rotated by {degrees:.2g} degrees (gantry tilt or an oblique "
            "reconstruction). Planning needs a strictly axial scan."
        )
    if _has_duplicate_positions(images):
        z_mm = min(pairwise(images), key=lambda pair: pair[1].z_mm - pair[0].z_mm)[0].z_mm
        cause = (
            f"Several images lie at the same position (ImagePositionPatient z = {z_mm:g}), "
            "as in a timed or multi-phase scan."
        )
        raise InputError(cause, advice="Export one phase.")
    corners = np.array([image.frame.position_lps[:2] for image in images])
    corner = np.median(corners, axis=0)
    if np.abs(corners - corner).max() > MAX_DRIFT_MM:
        raise UnsupportedSeriesError(
            f"The slices are shifted sideways by up to {np.ptp(corners, axis=0).max():.1f} mm "
            "(gantry tilt or a changed field of view). Planning needs a straight stack."
        )
    size, spacing = np.array([header.columns, header.rows]), np.array(frame.spacing_mm[::-1])
    half_mm = (size - 1) * spacing / 2
    centre = corner + half_mm @ np.reshape(frame.orientation, (2, 3))[:, :2]
    transposed = bool(axes[0, 0] == 0)
    xy = slice(None, None, -1 if transposed else 1)
    (x, y), (dx, dy), (nx, ny) = (
        values.tolist() for values in (np.round(centre - half_mm[xy], 6), spacing[xy], size[xy])
    )
    grid = Grid((x, y), (dx, dy), (nx, ny), tuple(image.z_mm for image in images))
    step_x, step_y = axes.sum(axis=0)[:2].astype(int).tolist()
    gaps, warnings = describe_gaps(grid.z_mm)
    return Stack(grid, tuple(images), transposed, (step_y, step_x), gaps, warnings)


def find_gaps(positions_mm: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return which steps of the sorted `positions_mm` exceed 1.5 times the median step.

    Five consecutive equal steps indicate thicker slices, and are not gaps.
    """
    steps = np.diff(positions_mm)
    if len(steps) == 0:
        return np.zeros(0, bool)
    typical = np.sort(steps)[(len(steps) - 1) // 2]
    is_gap = steps > 1.5 * typical
    for start in np.flatnonzero(is_gap[:-4]):
        if np.ptp(steps[start : start + 5]) < 0.1 * typical:
            is_gap[start : start + 5] = False
    return is_gap


def check_size(slices: int, header: Header) -> None:
    if slices > limits.MAX_SLICES:
        raise InputError(f"The series has more than {limits.MAX_SLICES:,} slices.")
    if max(header.rows, header.columns) > limits.MAX_MATRIX:
        raise InputError(f"The slices have more than {limits.MAX_MATRIX:,} rows or columns.")
    if slices * header.rows * header.columns > MAX_VOXELS:
        raise InputError(f"The series has more than {MAX_VOXELS:,} voxels.")


def check_consistent(images: Sequence[SliceImage]) -> None:
    typical = images[len(images) // 2]
    for header, frame in images:
        enhanced_map = header.sop_class in MULTI_FRAME_CT and frame.unit not in ("HU", "")
        if enhanced_map or frame.unit in _NOT_HOUNSFIELD:
            kind = "a perfusion map" if "PERFUSION" in frame.image_type else "a computed map"
            raise UnsupportedSeriesError(
                f"This is {kind}: its values are not Hounsfield units (RescaleType={frame.unit})."
            )
        pairs = zip(frame.spacing_mm, typical.frame.spacing_mm, strict=True)
        drift_mm = max(abs(a - b) for a, b in pairs) * max(header.rows, header.columns)
        differences = {
            "patient": header.patient.id != typical.header.patient.id,
            "frame of reference": header.frame_of_reference_uid
            != typical.header.frame_of_reference_uid,
            "matrix": (header.rows, header.columns)
            != (typical.header.rows, typical.header.columns),
            "pixel size": drift_mm > MAX_DRIFT_MM,
            "set of rescale attributes": (frame.intercept is None, frame.slope is None)
            != (typical.frame.intercept is None, typical.frame.slope is None),
        }
        for attribute, differs in differences.items():
            if differs:
                cause = (
                    f"This slice has another {attribute} than {typical.header.source.path.name}: "
                    f"{_describe_difference(attribute, SliceImage(header, frame), typical)}."
                )
                raise InputError(cause, path=header.source.path)
        if not (1e-6 < abs(1 if frame.slope is None else frame.slope) < 1e6) or (
            abs(frame.intercept or 0) > 1e6
        ):
            raise InputError(
                f"This slice's rescale is not valid: RescaleSlope={frame.slope}, "
                f"RescaleIntercept={frame.intercept}.",
                path=header.source.path,
            )


def _describe_difference(attribute: str, *images: SliceImage) -> str:
    if attribute == "patient":
        return "PatientID differs"
    return " against ".join(
        {
            "frame of reference": f"FrameOfReferenceUID={header.frame_of_reference_uid}",
            "matrix": f"Rows={header.rows}, Columns={header.columns}",
            "pixel size": _format_attribute("PixelSpacing", frame.spacing_mm),
        }.get(attribute, f"RescaleSlope={frame.slope}, RescaleIntercept={frame.intercept}")
        for header, frame in images
    )


def _format_attribute(keyword: str, numbers: Sequence[float]) -> str:
    if not numbers:
        return f"{keyword} is absent or not numeric"
    return f"{keyword}=" + "\\".join(f"{number:g}" for number in numbers)


def describe_gaps(
    z_mm: NDArray[np.float64],
) -> tuple[tuple[tuple[float, float], ...], tuple[str, ...]]:
    steps, is_gap = np.diff(z_mm), find_gaps(z_mm)
    if len(steps) < 2:
        return (), ()
    typical = np.median(steps[~is_gap])
    gaps = tuple((float(z_mm[k]), float(z_mm[k + 1])) for k in np.flatnonzero(is_gap))
    warnings = []
    if gaps:
        ranges = ", ".join(f"{low:g} to {high:g}" for low, high in gaps[:_MAX_LISTED_GAPS])
        more = f" and in {len(gaps) - _MAX_LISTED_GAPS} more places" * (
            len(gaps) > _MAX_LISTED_GAPS
        )
        warnings.append(
            f"Slices seem to be missing: they are {typical:.3g} mm apart, "
            f"but there is a gap from z = {ranges} mm{more}."
        )
    regular_steps = steps[~is_gap]
    if np.ptp(regular_steps) > max(0.11, 0.05 * typical):
        warnings.append(
            f"The slices are unevenly spaced, "
            f"{regular_steps.min():.3g} to {regular_steps.max():.3g} mm."
        )
    return gaps, tuple(warnings)


def _has_duplicate_positions(images: Sequence[SliceImage]) -> bool:
    return any(above.z_mm - below.z_mm < SAME_PLANE_MM for below, above in pairwise(images))


def _get_layout_key(image: SliceImage) -> tuple[object, ...]:
    return image.header.rows, image.header.columns, image.frame.spacing_mm, image.frame.orientation


def find_geometry_error(image: SliceImage) -> str | None:
    """Return the invalid property of `image` with its attribute and value, or None."""
    header, frame = image
    position, spacing = frame.position_lps, frame.spacing_mm
    if len(position) != 3 or max(map(abs, position)) >= limits.MAX_POSITION_MM:
        return f"position: {_format_attribute('ImagePositionPatient', position)}"
    if not _is_orthonormal(frame.orientation):
        return f"orientation: {_format_attribute('ImageOrientationPatient', frame.orientation)}"
    if len(spacing) != 2 or not all(MIN_SPACING_MM <= mm <= MAX_SPACING_MM for mm in spacing):
        return f"pixel size: {_format_attribute('PixelSpacing', spacing)}"
    if min(header.rows, header.columns) <= 0:
        return f"matrix: Rows={header.rows}, Columns={header.columns}"
    return None


def _is_orthonormal(orientation: tuple[float, ...]) -> bool:
    if len(orientation) != 6:
        return False
    a, b, c, d, e, f = orientation
    skew = math.hypot(a, b, c) - 1, math.hypot(d, e, f) - 1, a * d + b * e + c * f
    return max(map(abs, skew)) < 0.01


def _is_roughly_axial(orientation: tuple[float, ...]) -> bool:
    return abs(orientation[0] * orientation[4] - orientation[1] * orientation[3]) > 0.75
