"""Reading and writing NIfTI and NRRD files. Every command reads them through this module."""

from dataclasses import replace
from pathlib import Path

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.file_geometry import StoredImage
from lymphplanner.imaging.file_names import check_image_format, get_image_suffix
from lymphplanner.imaging.hounsfield import check_hounsfield_units
from lymphplanner.imaging.image import Image
from lymphplanner.storage.documents import attribute_errors_to


def read_stored_image(path: Path) -> StoredImage:
    """Read all layers and the metadata of the file at `path`. Raises `InputError`."""
    check_image_format(path)
    with attribute_errors_to(path):
        if not path.is_file():
            raise InputError("There is no such file.")
        # nibabel and SimpleITK are each imported only for the format that needs them.
        try:
            if get_image_suffix(path) == ".nrrd":
                from lymphplanner.imaging.nrrd import read_nrrd

                return read_nrrd(path)
            from lymphplanner.imaging.nifti import read_nifti

            return read_nifti(path)
        except OSError as error:
            raise InputError(f"This file cannot be read: {error.strerror}.") from error


def read_image(path: Path) -> Image:
    """Read the NIfTI or NRRD file at `path`, with its stored data type and no modality.

    The caller shows `Image.warnings` to the user.

    Raises:
        InputError: The file is missing, truncated, not a scalar 3-D image or over `MAX_VOXELS`, or
            its orientation is undefined, inconsistent or sheared.
    """
    stored = read_stored_image(path)
    with attribute_errors_to(path):
        if len(stored.layers) > 1:
            raise InputError(
                f"This is not a three-dimensional scalar image: it has {len(stored.layers)} "
                "layers or components per voxel.",
                advice="Save one phase, or a label map without overlaps, as its own file.",
            )
        return stored.to_image()


def read_ct_image(path: Path) -> CtImage:
    """Read the file at `path` as `read_image` does. Raises `InputError` too if it is not in HU."""
    image = read_image(path)
    with attribute_errors_to(path):
        warnings = (*image.warnings, *check_hounsfield_units(image))
    return CtImage.from_image(replace(image, warnings=warnings))


def write_image(path: Path, image: Image) -> None:
    """Write `image` to `path`, as NIfTI or NRRD by its suffix, in the image's file layout.

    Raises:
        InputError: The slices of `image` are unevenly spaced.
    """
    with attribute_errors_to(Path(path.name)):
        stored = StoredImage.from_image(image)
    if get_image_suffix(path) == ".nrrd":
        from lymphplanner.imaging.nrrd import write_nrrd

        write_nrrd(path, stored)
    else:
        from lymphplanner.imaging.nifti import write_nifti

        write_nifti(path, stored)
