"""Reading Spatial Registration and Deformable Spatial Registration objects (PS3.3 C.20)."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.errors import BytesLengthException, InvalidDicomError

from lymphplanner.errors import InputError
from lymphplanner.storage.documents import attribute_errors_to

MAX_FILE_BYTES = 500_000_000


@dataclass(frozen=True, eq=False)
class Deformation:
    """The source position of each point of a regular grid in the registered frame."""

    grid_affine_lps: NDArray[np.float64]
    """The 4 x 4 matrix from the grid index (i, j, k, 1) to registered LPS mm."""
    source_points_lps: NDArray[np.float32]
    """Indexed k, j, i, component. NaN where the deformation is undefined."""


@dataclass(frozen=True, eq=False)
class RegisteredSource:
    """One source image set, and its relation to the registered frame of reference."""

    frame_of_reference_uid: str
    instance_uids: frozenset[str]
    mapping: NDArray[np.float64] | Deformation
    """A 4 x 4 matrix maps source to registered LPS mm. A deformation has the other direction."""


@dataclass(frozen=True, eq=False)
class SpatialRegistration:
    frame_of_reference_uid: str
    """The registered frame."""
    sources: tuple[RegisteredSource, ...]


def read_spatial_registration(path: Path) -> SpatialRegistration:
    """Read the rigid or deformable REG object at `path`. Raises `InputError`."""
    with attribute_errors_to(path):
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"This file is larger than {MAX_FILE_BYTES // 10**6} MB.")
            return _parse_dataset(dcmread(path))
        except OSError as error:
            raise InputError(f"This file cannot be read: {error.strerror or error}.") from error
        except (
            *(InvalidDicomError, BytesLengthException, struct.error, NotImplementedError),
            *(AttributeError, LookupError, TypeError, ValueError, EOFError),
        ) as error:
            raise InputError("This is not a DICOM REG object, or it is damaged.") from error


def _parse_dataset(dataset: Dataset) -> SpatialRegistration:
    if dataset.SOPClassUID == uid.SpatialRegistrationStorage:
        sources = [
            RegisteredSource(
                item.get("FrameOfReferenceUID", ""),
                _get_instance_uids(item),
                _multiply_matrices(item.MatrixRegistrationSequence[0].MatrixSequence),
            )
            for item in dataset.RegistrationSequence
        ]
    elif dataset.SOPClassUID == uid.DeformableSpatialRegistrationStorage:
        sources = [
            RegisteredSource(
                item.SourceFrameOfReferenceUID, _get_instance_uids(item), _parse_deformation(item)
            )
            for item in dataset.DeformableRegistrationSequence
        ]
    else:
        raise InputError(f"This is not a DICOM REG object: it is {dataset.SOPClassUID.name}.")
    return SpatialRegistration(dataset.FrameOfReferenceUID, tuple(sources))


def _get_instance_uids(item: Dataset) -> frozenset[str]:
    images = item.get("ReferencedImageSequence", ())
    return frozenset(image.ReferencedSOPInstanceUID for image in images)


def _multiply_matrices(items: Sequence[Dataset]) -> NDArray[np.float64]:
    """Return the product of the matrices of `items`, of which the first is applied first."""
    product = np.eye(4)
    for item in items:
        product = np.array(item.FrameOfReferenceTransformationMatrix, float).reshape(4, 4) @ product
    return product


def _parse_deformation(item: Dataset) -> NDArray[np.float64] | Deformation:
    pre = _multiply_matrices(item.get("PreDeformationMatrixRegistrationSequence", ()))
    post = _multiply_matrices(item.get("PostDeformationMatrixRegistrationSequence", ()))
    if not item.get("DeformableRegistrationGridSequence"):
        return np.asarray(np.linalg.inv(post @ pre), float)
    grid = item.DeformableRegistrationGridSequence[0]
    row, column = np.array(grid.ImageOrientationPatient, float).reshape(2, 3)
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([row, column, np.cross(row, column)]) * grid.GridResolution
    affine[:3, 3] = grid.ImagePositionPatient
    vectors = np.frombuffer(grid.VectorGridData, "<f4").reshape(*grid.GridDimensions[::-1], 3)
    if min(vectors.shape) < 2 or not abs(np.linalg.det(affine)) > 0:
        raise InputError("The deformation's grid is not three-dimensional.")
    # MIM stores a grid that runs caudally by mirroring it, with the reflection as the
    # pre-deformation matrix. No registration mirrors a patient, so that matrix places the grid.
    if np.linalg.det(pre) < 0:
        affine, pre = pre @ affine, np.eye(4)
    index = np.moveaxis(np.indices(vectors.shape[:3], np.float32)[::-1], 0, -1)
    to_displaced, to_source = (pre @ affine).astype(np.float32), post.astype(np.float32)
    points = index @ to_displaced[:3, :3].T + to_displaced[:3, 3] + vectors
    return Deformation(affine, points @ to_source[:3, :3].T + to_source[:3, 3])
