"""NIfTI-1 and NIfTI-2 files. ITK is not used: it silently picks one of two transforms that
disagree, assumes an orientation if there is none, and rejects a rounded sform."""

import gzip
import math
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel import Nifti1Header, Nifti1Image, Nifti2Header, aff2axcodes
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.file_geometry import (
    CONVERSION_ADVICE,
    StoredImage,
    check_voxel_count,
    format_numbers,
)
from lymphplanner.imaging.image import FileLayout

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
"""By the spatial part of xyzt_units. Any other code means millimetres."""
_AXIS_TOLERANCE = 0.005
"""Relative to the voxel size. A float32 quaternion near a half turn is wrong by 0.001 rad."""
_ORIGIN_TOLERANCE_MM = 0.1


def read_nifti(path: Path) -> StoredImage:
    """Read the NIfTI file at `path`, with scl_slope and scl_inter applied.

    Raises:
        InputError: It is truncated or not a scalar 3-D image, or its transforms are absent or
            disagree.
    """
    with path.open("rb") as file:
        stream: Any = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
        try:
            header = _read_header(stream)
            size = _get_size(header)
            affine_ras, warnings = _select_transform(header)
            values = _read_values(stream, header, size)
            stream.read(1)  # Reaching the end of a gzip stream triggers its CRC check.
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"This gzip file is truncated or damaged: {error}.") from error
        except (HeaderDataError, KeyError, ValueError) as error:
            raise InputError(f"This NIfTI header is not valid: {error}.") from error
    scale = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    layout = FileLayout(nifti_codes=(int(header["sform_code"]), int(header["qform_code"])))
    return StoredImage(values[None], scale * _RAS_TO_LPS @ affine_ras[:3], layout, {}, warnings)


def write_nifti(path: Path, stored: StoredImage) -> None:
    """Write the first layer of `stored` to `path`, compressed if its name ends in `.gz`."""
    affine_ras = np.vstack([_RAS_TO_LPS @ stored.affine_lps, (0, 0, 0, 1)])
    values = stored.layers[0].T
    image: Any = Nifti1Image(values, affine_ras, dtype=values.dtype)
    sform_code, qform_code = (code if 0 <= code <= 5 else 1 for code in stored.layout.nifti_codes)
    image.set_sform(affine_ras, sform_code)
    image.set_qform(affine_ras, qform_code)
    image.header.set_xyzt_units("mm")
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 3, file, mtime=0) as stream:
                image.to_stream(stream)
        else:
            image.to_stream(file)


def _read_header(stream: IO[bytes]) -> Any:
    data = stream.read(Nifti2Header.sizeof_hdr)
    if data[344:348] == b"n+1\0":
        return Nifti1Header(data[: Nifti1Header.sizeof_hdr], check=False)
    if data[4:8] == b"n+2\0" and len(data) == Nifti2Header.sizeof_hdr:
        return Nifti2Header(data, check=False)
    raise InputError(
        "This is not a NIfTI image: it has no complete header with the magic n+1 or n+2."
    )


def _get_size(header: Any) -> tuple[int, ...]:
    size: tuple[int, ...] = header.get_data_shape()
    if len(size) < 3 or math.prod(size[3:]) != 1 or header.get_data_dtype().kind not in "iuf":
        raise InputError(
            f"This is not a three-dimensional scalar image: dim is {format_numbers(size, ' x ')}, "
            f"and datatype is {header.get_value_label('datatype')}.",
            advice="Save one phase or channel as its own file.",
        )
    check_voxel_count(size)
    return size[:3]


def _select_transform(header: Any) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """Return the 4 x 4 voxel-to-RAS matrix of `header`, and warnings."""
    has_sform, has_qform = header["sform_code"] > 0, header["qform_code"] > 0
    if not has_sform and not has_qform:
        raise InputError(
            f"The image has no orientation (sform_code={header['sform_code']}, "
            f"qform_code={header['qform_code']}), so its left and right are unknown.",
            advice=CONVERSION_ADVICE,
        )
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    if not has_sform:
        return header.get_qform(), ()
    sform, pixdim = header.get_sform(), header["pixdim"][1:4]
    spacing = np.linalg.norm(sform[:3, :3], axis=0)
    if has_qform and not _is_sheared(sform):
        qform = header.get_qform()
        tolerances = np.append(_AXIS_TOLERANCE * spacing, _ORIGIN_TOLERANCE_MM)
        if (np.abs(sform - qform) > tolerances).any():
            raise InputError(
                f"The sform ({_describe_transform(sform)}) and the qform "
                f"({_describe_transform(qform)}) disagree, so the image's sides and position "
                "are not certain.",
                advice=CONVERSION_ADVICE,
            )
    if np.allclose(np.abs(pixdim), spacing, rtol=_AXIS_TOLERANCE):
        return sform, ()
    return sform, (
        f"pixdim is {format_numbers(pixdim, ' x ')}, but the sform has voxels of "
        f"{format_numbers(spacing, ' x ')}. The sform is used.",
    )


def _is_sheared(affine: NDArray[np.float64]) -> bool:
    """A qform cannot represent a shear, which `StoredImage.to_image` rejects by name."""
    products = affine[:3, :3].T @ affine[:3, :3]
    lengths = np.sqrt(products.diagonal())
    return not (np.abs(np.triu(products, 1)) <= _AXIS_TOLERANCE * np.outer(lengths, lengths)).all()


def _describe_transform(affine: NDArray[np.float64]) -> str:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return (
        f"axes {''.join(code or '?' for code in aff2axcodes(affine))}, voxels "
        f"{format_numbers(spacing, ' x ')}, origin {format_numbers(affine[:3, 3])}"
    )


def _read_values(stream: Any, header: Any, size: tuple[int, ...]) -> NDArray[Any]:
    values = np.empty(size[::-1], header.get_data_dtype())
    stream.seek(max(header.get_data_offset(), header.single_vox_offset))
    for index, plane in enumerate(values):
        if stream.readinto(plane.reshape(-1).view(np.uint8)) < plane.nbytes:
            raise InputError(
                f"This image is truncated: it has {index} of its {len(values)} slices."
            )
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return values
    scaled = values.astype(np.float32)
    scaled *= slope
    scaled += intercept
    return scaled
