"""Reading a PET, MR or tilted CT series in any orientation onto an axial grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import RECOPY_ADVICE
from lymphplanner.dicom.frame_attributes import FrameAttributes
from lymphplanner.dicom.header import Frame, Header
from lymphplanner.dicom.pixels import PixelFile
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.dicom.stack import (
    MAX_DRIFT_MM,
    SAME_PLANE_MM,
    SliceImage,
    build_stack,
    check_consistent,
    check_size,
    describe_gaps,
    find_geometry_error,
)
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import MAX_ANGLE_RAD
from lymphplanner.imaging.oblique import resample_to_patient_axes
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.progress import Progress, scale_progress

_MAX_STACK_DEVIATION_MM = 0.5


@dataclass(frozen=True, eq=False)
class GeneralStack:
    """Parallel slices, sorted along their normal, with their rescaled values."""

    images: tuple[SliceImage, ...]
    attributes: tuple[FrameAttributes, ...]
    values: NDArray[np.float32]
    """Indexed slice, row, column."""
    warnings: tuple[str, ...]

    def place_on_grid(self, outside_value: float) -> tuple[Grid, NDArray[np.float32]]:
        """Return the values on an axial grid. Only a strictly axial stack is not resampled."""
        frame = self.images[0].frame
        positions = np.array([image.frame.position_lps for image in self.images])
        row, column = np.reshape(frame.orientation, (2, 3))
        cosines = np.abs(frame.orientation)
        is_axial = max(*cosines[2::3], *np.abs(cosines - np.rint(cosines))) <= MAX_ANGLE_RAD / 2
        if is_axial and np.ptp(positions[:, :2], axis=0).max() <= MAX_DRIFT_MM:
            stack = build_stack(_remove_rescale(self.images))
            return stack.grid, np.stack([stack.reorient_slice(pixels) for pixels in self.values])
        distances_mm = positions @ _compute_normal(frame)
        fractions = (distances_mm - distances_mm[0]) / np.ptp(distances_mm)
        extent = positions[-1] - positions[0]
        deviation_mm = np.abs(positions[0] + fractions[:, None] * extent - positions).max()
        if deviation_mm > _MAX_STACK_DEVIATION_MM:
            raise InputError(
                f"The slices form no straight stack: ImagePositionPatient deviates by "
                f"{deviation_mm:.1f} mm."
            )
        step_count = min(round(1 / float(np.median(np.diff(fractions)))), limits.MAX_SLICES)
        indices = np.interp(np.linspace(0, 1, step_count + 1), fractions, range(len(fractions)))
        lower = np.minimum(indices.astype(int), len(fractions) - 2)
        weights = (indices - lower).astype(np.float32)[:, None, None]
        values = self.values[lower] * (1 - weights) + self.values[lower + 1] * weights
        row_mm, column_mm = frame.spacing_mm
        axes = row * column_mm, column * row_mm, extent / step_count, positions[0]
        return resample_to_patient_axes(values, np.column_stack(axes), outside_value)


def read_general_stack(headers: Sequence[Header], progress: Progress) -> GeneralStack:
    """Read the files of one series. Raises `InputError` unless they form one volume."""
    with SourceReader() as opener:
        attributes: dict[SliceImage, FrameAttributes] = {}
        for index, header in enumerate({header.sop_uid: header for header in headers}.values()):
            progress(0.5 * index / len(headers), "Reading the image")
            attributes |= _read_frames(header, opener)
        images = _select_parallel_images(list(attributes))
        values, is_lossy = _decode_images(images, opener, scale_progress(progress, 0.5, 1))
    normal = _compute_normal(images[0].frame)
    warnings = describe_gaps(np.array([image.frame.position_lps for image in images]) @ normal)[1]
    if omitted_count := len(attributes) - len(images):
        warnings += (f"Left out, as they have another orientation: {omitted_count} images.",)
    if is_lossy:
        warnings += ("The images were compressed with loss, so their values are approximate.",)
    return GeneralStack(tuple(images), tuple(map(attributes.__getitem__, images)), values, warnings)


def _read_frames(header: Header, opener: SourceReader) -> dict[SliceImage, FrameAttributes]:
    path = header.source.path
    if header.parse_error:
        raise InputError(header.parse_error, path=path, advice=RECOPY_ADVICE)
    data = opener.read_bytes(header.source, min(header.source.size, limits.MAX_HEADER_BYTES))
    try:
        dataset = dcmread(BytesIO(data), stop_before_pixels=True, force=True)
        frame_count = int(dataset.get("NumberOfFrames") or 1)
        check_size(frame_count, header)
        attributes = [FrameAttributes(dataset, index) for index in range(frame_count)]
        frames = tuple(_make_frame(index, each) for index, each in enumerate(attributes))
    except InputError:
        raise
    except Exception as error:  # pydicom raises many exception types for a damaged file.
        raise_if_out_of_memory(error)
        raise InputError("This file is damaged.", path=path, advice=RECOPY_ADVICE) from error
    header = replace(header, frames=frames)
    return {SliceImage(header, frame): attributes[frame.index] for frame in frames}


def _make_frame(index: int, attributes: FrameAttributes) -> Frame:
    return Frame(
        index,
        attributes.get_text("ImageType"),
        attributes.get_numbers("ImagePositionPatient"),
        attributes.get_numbers("ImageOrientationPatient"),
        attributes.get_numbers("PixelSpacing"),
        attributes.get_number("RescaleSlope"),
        attributes.get_number("RescaleIntercept"),
        attributes.get_text("RescaleType"),
        None,
    )


def _remove_rescale(images: Sequence[SliceImage]) -> list[SliceImage]:
    """Exempt `images` from the limits on a CT's rescale: a PET's slope can be any number."""
    return [
        SliceImage(header, replace(frame, slope=1.0, intercept=0.0)) for header, frame in images
    ]


def _compute_normal(frame: Frame) -> NDArray[np.float64]:
    """Return the unit normal of `frame` whose largest component is positive."""
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    return np.asarray(normal / np.linalg.norm(normal) * np.sign(max(normal, key=abs)), float)


def _select_parallel_images(images: list[SliceImage]) -> list[SliceImage]:
    """Return the images with the most common orientation, sorted along their normal."""
    for image in images:
        if fault := find_geometry_error(image):
            raise InputError(f"This slice lacks a valid {fault}.", path=image.header.source.path)
    typical = Counter(image.frame.orientation for image in images).most_common(1)[0][0]
    parallel = [i for i in images if np.allclose(i.frame.orientation, typical, atol=MAX_ANGLE_RAD)]
    if len(parallel) < 2 or 2 * len(parallel) <= len(images):
        raise InputError("This is a localiser or a single image, not a stack of parallel slices.")
    check_size(len(parallel), parallel[0].header)
    normal = _compute_normal(parallel[0].frame)
    parallel.sort(key=lambda image: float(normal @ image.frame.position_lps))
    check_consistent(_remove_rescale(parallel))
    if np.diff([normal @ image.frame.position_lps for image in parallel]).min() < SAME_PLANE_MM:
        raise InputError(
            "Several images have the same ImagePositionPatient, as in a dynamic, multi-echo or "
            "diffusion series.",
            advice="Export one volume.",
        )
    return parallel


def _decode_images(
    images: Sequence[SliceImage], opener: SourceReader, progress: Progress
) -> tuple[NDArray[np.float32], bool]:
    """Return the rescaled values of `images`, and whether any was compressed with loss."""
    first = images[0].header
    values, is_lossy = np.empty((len(images), first.rows, first.columns), np.float32), False

    def get_source(index: int) -> Source:
        return images[index].header.source

    for _, (*indices,) in groupby(range(len(images)), get_source):
        progress(indices[0] / len(images), "Reading the image")
        file = PixelFile(images[indices[0]].header, opener)
        is_lossy |= file.is_lossy
        for index in indices:
            frame = images[index].frame
            stored = file.decode_stored_values(frame.index)
            values[index] = stored * (frame.slope or 1.0) + (frame.intercept or 0.0)
    return values, is_lossy
