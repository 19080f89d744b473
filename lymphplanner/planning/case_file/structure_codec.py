"""Convert structures to and from their schema and the archive's binary members."""

import math
from collections.abc import Mapping
from zipfile import ZipFile

import numpy as np

from lymphplanner.dicom.roi import Contour, OriginalRoi, Roi
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.case_file.schemas import StoredImport, StoredMask, StoredStructure
from lymphplanner.planning.structures.structure import Structure


def write_structure(archive: ZipFile, structure: Structure) -> StoredStructure:
    """Add the masks and contour points of `structure` to `archive`, and return its record."""
    mask = write_mask(archive, structure.mask)
    predicted_mask = None
    if structure.predicted_mask is not None:
        is_unedited = structure.predicted_mask is structure.mask
        predicted_mask = mask if is_unedited else write_mask(archive, structure.predicted_mask)
    return StoredStructure(
        name=structure.name,
        role=structure.role,
        origin=structure.origin,
        colour_rgb=structure.colour_rgb,
        reviewed=structure.reviewed,
        exported=structure.exported,
        is_node=structure.is_node,
        is_role_stated=structure.is_role_stated,
        sort_name=structure.sort_name,
        flags=structure.flags,
        mask=mask,
        network_mask=predicted_mask,
        imported=_write_imported_roi(archive, structure.imported) if structure.imported else None,
    )


def read_structure(members: Mapping[str, bytes], stored: StoredStructure, grid: Grid) -> Structure:
    """Rebuild the structure `stored` from the zip `members`, on the CT's `grid`."""
    mask = read_mask(members, stored.mask, grid)
    predicted_mask = None
    if stored.network_mask is not None:
        is_unedited = stored.network_mask == stored.mask
        predicted_mask = mask if is_unedited else read_mask(members, stored.network_mask, grid)
    return Structure(
        name=stored.name,
        role=stored.role,
        origin=stored.origin,
        colour_rgb=stored.colour_rgb,
        reviewed=stored.reviewed,
        exported=stored.exported,
        is_node=stored.is_node,
        is_role_stated=stored.is_role_stated,
        sort_name=stored.sort_name,
        flags=stored.flags,
        mask=mask,
        predicted_mask=predicted_mask,
        imported=_read_imported_roi(members, stored.imported, mask) if stored.imported else None,
    )


def write_mask(archive: ZipFile, mask: Mask) -> StoredMask:
    """Add the bit-packed voxels of `mask` to `archive`, and return its record."""
    (z, y, x), (depth, height, width) = mask.box, mask.voxels.shape
    return StoredMask(
        start_zyx=(z.start, y.start, x.start),
        shape_zyx=(depth, height, width),
        member=write_member(archive, np.packbits(mask.voxels).tobytes()),
    )


def read_mask(members: Mapping[str, bytes], stored: StoredMask, grid: Grid) -> Mask:
    """Unpack a mask from the zip `members`. Raises `InputError` if it exceeds `grid`."""
    ranges = zip(stored.start_zyx, stored.shape_zyx, strict=True)
    z, y, x = box = [slice(start, start + size) for start, size in ranges]
    if not all(0 <= a.start <= a.stop <= n for a, n in zip(box, grid.shape_zyx, strict=True)):
        raise InputError(
            f"This case file is damaged: a mask with start_zyx={stored.start_zyx} and "
            f"shape_zyx={stored.shape_zyx} exceeds the CT's shape {grid.shape_zyx}."
        )
    bits = np.unpackbits(np.frombuffer(members[stored.member], np.uint8))
    voxels = bits[: math.prod(stored.shape_zyx)].view(bool).reshape(stored.shape_zyx)
    return Mask.from_array(grid, voxels, (z, y, x))


def write_member(archive: ZipFile, data: bytes) -> str:
    """Add `data` to `archive` under a new name, and return that name."""
    name = f"data/{len(archive.filelist)}"
    archive.writestr(name, data)
    return name


def _write_imported_roi(archive: ZipFile, roi: Roi) -> StoredImport:
    original = roi.original
    contours = original.contours if original else ()
    point_counts = tuple((contour.geometry, len(contour.points_lps)) for contour in contours)
    points = b"".join(contour.points_lps.astype("<f8").tobytes() for contour in contours)
    return StoredImport(
        name=roi.name,
        colour_rgb=roi.colour_rgb,
        kind=roi.kind,
        origin=roi.origin,
        interpreted_type=original.interpreted_type if original else "",
        contours=point_counts if original else None,
        member=write_member(archive, points),
        attributes_member=write_member(archive, original.attributes)
        if original and original.attributes
        else None,
    )


def _read_imported_roi(members: Mapping[str, bytes], stored: StoredImport, mask: Mask) -> Roi:
    original = None
    if stored.contours is not None:
        points = np.frombuffer(members[stored.member], "<f8").reshape(-1, 3)
        *parts, _ = np.split(points, np.cumsum([count for _, count in stored.contours], dtype=int))
        contours = (
            Contour(geometry, part)
            for (geometry, _), part in zip(stored.contours, parts, strict=True)
        )
        attributes = members[stored.attributes_member] if stored.attributes_member else b""
        original = OriginalRoi(stored.name, stored.interpreted_type, tuple(contours), attributes)
    return Roi(stored.name, mask, stored.colour_rgb, stored.kind, stored.origin, original)
