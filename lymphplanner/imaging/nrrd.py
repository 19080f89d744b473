"""NRRD files, including 3D Slicer's segmentations. The geometry fields are checked here, because
ITK assumes LPS and millimetres wherever they state something else or nothing."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lymphplanner.errors import InputError
from lymphplanner.imaging.file_geometry import (
    CONVERSION_ADVICE,
    StoredImage,
    check_voxel_count,
    format_numbers,
)
from lymphplanner.memory import raise_if_out_of_memory

_MAX_HEADER_BYTES = 4_000_000
_ANATOMICAL_SPACES = {
    *("left-posterior-superior", "right-anterior-superior", "left-anterior-superior"),
    *("lps", "ras", "las"),
}


def read_nrrd(path: Path) -> StoredImage:
    """Read the NRRD file at `path`, with its key-value pairs as metadata.

    Raises:
        InputError: It is truncated or not 3-D, or has no anatomical space in millimetres.
    """
    fields, metadata = _read_header(path)
    warnings = _check_fields(fields)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size, layer_count = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) != 3:
            raise InputError(
                f"This is not a three-dimensional image: sizes is {format_numbers(size, ' x ')}."
            )
        check_voxel_count((*size, layer_count))
        image = reader.Execute()
    except RuntimeError as error:
        raise_if_out_of_memory(error)
        detail = str(error).strip().splitlines()[-1].rpartition("]")[2].strip(" .")
        raise InputError(f"This NRRD image is truncated or not valid: {detail}.") from error
    values = sitk.GetArrayFromImage(image)
    layers = np.moveaxis(values, 3, 0) if values.ndim == 4 else values[None]
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine_lps = np.column_stack([axes, image.GetOrigin()])
    return StoredImage(layers, affine_lps, metadata=metadata, warnings=warnings)


def write_nrrd(path: Path, stored: StoredImage) -> None:
    """Write the first layer of `stored` to `path`, compressed."""
    image, axes = sitk.GetImageFromArray(stored.layers[0]), stored.affine_lps[:, :3]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetOrigin(stored.affine_lps[:, 3].tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    sitk.WriteImage(image, str(path), True, imageIO="NrrdImageIO")


def _read_header(path: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return the header's fields, by their names without spaces, and its key-value pairs."""
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(_MAX_HEADER_BYTES), maxsplit=1)[0]
    if not header.startswith(b"NRRD"):
        raise InputError("This is not an NRRD image: it does not start with NRRD.")
    fields, metadata = {}, {}
    for line in header.decode("utf-8", "replace").splitlines():
        key, _, value = line.partition(":")
        if value.startswith("="):
            metadata[key] = value[1:]
        else:
            fields[key.replace(" ", "").casefold()] = value.strip()
    return fields, metadata


def _check_fields(fields: dict[str, str]) -> tuple[str, ...]:
    """Raise `InputError` unless `fields` define patient coordinates in mm; return warnings."""
    space, directions = fields.get("space", ""), fields.get("spacedirections", "")
    if space.casefold() not in _ANATOMICAL_SPACES:
        reason = f"space is {space!r}" if space else "it has no field `space`"
    elif directions.count("(") < min(3, len(fields.get("sizes", "").split())):
        reason = f"space directions is {directions!r}" if directions else "no `space directions`"
    else:
        reason = ""
    if reason:
        raise InputError(
            f"The image has no orientation ({reason}), so its left and right are unknown.",
            advice=CONVERSION_ADVICE,
        )
    units = fields.get("spaceunits", "")
    if not all(re.fullmatch("mm|millimet(er|re)s?", u) for u in re.findall(r"\w+", units.lower())):
        raise InputError(f"space units is {units}; only mm is read.", advice=CONVERSION_ADVICE)
    if "spaceorigin" not in fields:
        return ("The image has no `space origin`: its first voxel is placed at 0, 0, 0.",)
    return ()
