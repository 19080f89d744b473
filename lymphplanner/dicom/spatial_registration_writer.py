"""Writing Spatial Registration and Deformable Spatial Registration objects (PS3.3 A.39)."""

from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict
from pydicom.filereader import read_dataset

from lymphplanner import __version__
from lymphplanner.dicom.encoding import encode_tree
from lymphplanner.dicom.identity import PRODUCT, build_file_meta, create_uid
from lymphplanner.dicom.loaded_image import LoadedImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.storage.atomic import write_file_atomically

_IDENTITY_CODE = "125021", "Frame of Reference Identity"
_IMAGE_CONTENT_CODE = "125024", "Image Content-based Alignment"


def write_rigid_registration(
    path: Path, fixed: LoadedImage, moving: LoadedImage, moving_to_fixed: NDArray[np.float64]
) -> None:
    """Write the 4 x 4 matrix `moving_to_fixed` to `path`, in the study of the DICOM `fixed`."""
    dataset = _build_dataset(uid.SpatialRegistrationStorage, fixed, moving)
    dataset.RegistrationSequence = [
        _make_item(
            FrameOfReferenceUID=image.image.frame_of_reference_uid,
            ReferencedImageSequence=_list_instances(image),
            MatrixRegistrationSequence=[
                _make_item(
                    MatrixSequence=[_make_matrix_item(matrix)],
                    RegistrationTypeCodeSequence=[_make_code_item(*code)],
                )
            ],
        )
        for image, matrix, code in (
            (fixed, np.eye(4), _IDENTITY_CODE),
            (moving, moving_to_fixed, _IMAGE_CONTENT_CODE),
        )
    ]
    _write_dataset(path, dataset)


def write_deformable_registration(
    path: Path,
    fixed: LoadedImage,
    moving: LoadedImage,
    grid: Grid,
    vectors_mm: NDArray[np.floating],
) -> None:
    """Write `vectors_mm` (z, y, x, 3), from each point of the regular `grid` in `fixed` to its
    position in `moving`. They include the rigid part, since receivers differ in how they apply
    the optional matrices.
    """
    dataset = _build_dataset(uid.DeformableSpatialRegistrationStorage, fixed, moving)
    grid_item = _make_item(
        ImagePositionPatient=[f"{value:.4f}" for value in grid.corners_lps[0]],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        GridDimensions=list(grid.shape_zyx[::-1]),
        GridResolution=list(grid.spacing_zyx_mm[::-1]),
        VectorGridData=vectors_mm.astype("<f4").tobytes(),
    )
    dataset.DeformableRegistrationSequence = [
        _make_item(
            SourceFrameOfReferenceUID=moving.image.frame_of_reference_uid,
            ReferencedImageSequence=_list_instances(moving),
            RegistrationTypeCodeSequence=[_make_code_item(*_IMAGE_CONTENT_CODE)],
            PreDeformationMatrixRegistrationSequence=[_make_matrix_item(np.eye(4))],
            PostDeformationMatrixRegistrationSequence=[_make_matrix_item(np.eye(4))],
            DeformableRegistrationGridSequence=[grid_item],
        )
    ]
    _write_dataset(path, dataset)


def _build_dataset(sop_class: str, fixed: LoadedImage, moving: LoadedImage) -> Dataset:
    inherited = {
        keyword_dict[keyword]: value
        for keyword, value in fixed.inherited.items()
        if value or keyword != "SpecificCharacterSet"
    }
    dataset = read_dataset(BytesIO(encode_tree(dict(inherited))), True, True)
    now = datetime.now()
    dataset.update(
        _make_item(
            SOPClassUID=sop_class,
            SOPInstanceUID=create_uid(),
            ContentDate=f"{now:%Y%m%d}",
            ContentTime=f"{now:%H%M%S}",
            Modality="REG",
            Manufacturer=PRODUCT,
            ManufacturerModelName=PRODUCT,
            DeviceSerialNumber="0",
            SoftwareVersions=__version__,
            SeriesDescription=f"{PRODUCT} registration, UNAPPROVED",
            SeriesInstanceUID=create_uid(),
            SeriesNumber=1,
            InstanceNumber=1,
            BodyPartExamined="NECK",
            ContentLabel="REGISTRATION",
            ContentDescription="UNAPPROVED",
            ContentCreatorName="",
            ReferencedSeriesSequence=[_make_series_item(fixed)],
        )
    )
    moving_study_uid = moving.inherited["StudyInstanceUID"].strip(b"\0 ").decode("ascii", "replace")
    if moving_study_uid == dataset.StudyInstanceUID:
        dataset.ReferencedSeriesSequence.append(_make_series_item(moving))
    else:
        dataset.StudiesContainingOtherReferencedInstancesSequence = [
            _make_item(
                StudyInstanceUID=moving_study_uid,
                ReferencedSeriesSequence=[_make_series_item(moving)],
            )
        ]
    return dataset


def _write_dataset(path: Path, dataset: Dataset) -> None:
    dataset.file_meta = build_file_meta(
        dataset.SOPClassUID, dataset.SOPInstanceUID, uid.ImplicitVRLittleEndian
    )
    with write_file_atomically(path) as staged_path:
        dataset.save_as(staged_path, enforce_file_format=True)


def _make_item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _make_matrix_item(matrix: NDArray[np.float64]) -> Dataset:
    return _make_item(
        FrameOfReferenceTransformationMatrixType="RIGID",
        FrameOfReferenceTransformationMatrix=[f"{value:.9f}" for value in matrix.flat],
    )


def _make_code_item(value: str, meaning: str) -> Dataset:
    return _make_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _make_series_item(image: LoadedImage) -> Dataset:
    return _make_item(
        SeriesInstanceUID=image.series_instance_uid,
        ReferencedInstanceSequence=_list_instances(image),
    )


def _list_instances(image: LoadedImage) -> list[Dataset]:
    files = dict.fromkeys((each.sop_class_uid, each.sop_instance_uid) for each in image.slices)
    return [
        _make_item(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=instance)
        for sop_class, instance in files
    ]
