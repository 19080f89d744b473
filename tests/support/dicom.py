"""Small DICOM test inputs, pydicom edits, and wrappers of external reference tools."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.settings import Peer

HOST = "127.0.0.1"


def find_tool(name):
    """Return the path of the system program `name`, not pynetdicom's script of that name."""
    directories = [
        f for f in os.environ["PATH"].split(os.pathsep) if not shutil.which("pytest", path=f)
    ]
    found = shutil.which(name, path=os.defpath) or shutil.which(
        name, path=os.pathsep.join(directories)
    )
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed.")
    return found


def run_tool(name, *arguments, check=True):
    command = [find_tool(name), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=check, timeout=60
    )


@contextmanager
def run_storescp(directory, *options, timeout_s=30):
    """Run storescp on one loopback connection; by default it would bind every interface."""
    directory.mkdir()
    command = [find_tool("storescp"), "--inetd", "-od", directory, *options]

    def serve_connection():
        with suppress(OSError), server.accept()[0] as connection:
            subprocess.run(command, stdin=connection, cwd=directory, timeout=timeout_s)

    with socket.create_server((HOST, 0)) as server:
        server.settimeout(10)
        thread = threading.Thread(target=serve_connection)
        thread.start()
        yield Peer("Planning", "TPS", HOST, server.getsockname()[1])
        thread.join()


def list_verifier_errors(path):
    report = run_tool("dciodvfy", path, check=False).stderr
    assert any(name in report for name in ("RTStructureSet", "CTImage", "SpatialRegistration"))
    return [line for line in report.splitlines() if line.startswith("Error")]


def rasterise_with_plastimatch(structure_set, ct_directory, output_directory, *options):
    """Rasterise each ROI with plastimatch, and return its voxels' LPS coordinates by name."""
    run_tool(
        "plastimatch",
        "convert",
        "--input",
        ct_directory,
        "--output-img",
        output_directory / "ct.mha",
    )
    run_tool(
        *(
            "plastimatch",
            "convert",
            "--input",
            structure_set,
            "--fixed",
            output_directory / "ct.mha",
            *options,
        ),
        *("--output-prefix", output_directory / "masks", "--prefix-format", "mha"),
    )
    masks = {}
    for path in (output_directory / "masks").iterdir():
        image = sitk.ReadImage(str(path))
        index_xyz = np.argwhere(sitk.GetArrayViewFromImage(image))[:, ::-1]
        direction = np.reshape(image.GetDirection(), (3, 3))
        masks[path.stem] = (index_xyz * image.GetSpacing()) @ direction.T + image.GetOrigin()
    return masks


def make_mask_from_points(grid, points_lps):
    index = grid.to_index(points_lps)
    assert np.abs(index - np.rint(index)).max() < 0.01
    array = np.zeros(grid.shape_zyx, bool)
    array[tuple(np.rint(index).astype(int).T)] = True
    return Mask.from_array(grid, array)


def make_noise_ct(planes_z_mm=(-4, -2, 0, 2, 4, 6), size_xy=(40, 32), seed=0):
    grid = Grid((-20.0, -31.5), (1.25, 2.0), size_xy, tuple(map(float, planes_z_mm)))
    hu = np.random.default_rng(seed).integers(-1000, 2000, grid.shape_zyx, np.int16)
    return CtImage(grid, hu)


def edit_dicom_file(path, change=None, *, to=None, **attributes):
    """Set `attributes` in the file at `path` with pydicom. A value of None removes one."""
    dataset = pydicom.dcmread(path)
    for keyword, value in attributes.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    if change:
        change(dataset)
    dataset.save_as(to or path)
    return to or path


def make_item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def make_square(half_mm, z_mm, centre=(0.6, -0.3)):
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_mm + centre
    return np.column_stack([corners, np.full(4, z_mm)])


def make_contour(points, geometry="CLOSED_PLANAR"):
    return make_item(
        ContourGeometricType=geometry,
        NumberOfContourPoints=len(points),
        ContourData=[f"{value:.4f}" for value in np.ravel(points)],
    )


def write_pydicom_structure_set(path, ct, rois, syntax=uid.ImplicitVRLittleEndian):
    """Write `rois` (name: contours) with pydicom only, without per-image references."""
    frame = ct.frame_of_reference_uid
    series = make_item(SeriesInstanceUID=ct.series_uid)
    study = make_item(RTReferencedSeriesSequence=[series])
    dataset = make_item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        PatientName=ct.patient.name,
        PatientID=ct.patient.id,
        ReferencedFrameOfReferenceSequence=[
            make_item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            make_item(ROINumber=10 * k, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for k, name in enumerate(rois)
        ],
        ROIContourSequence=[
            make_item(ReferencedROINumber=10 * k, ContourSequence=contours)
            for k, contours in enumerate(rois.values())
        ],
    )
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_enhanced_copy(files, path, order):
    """Write `files` as one Enhanced CT, with frames in `order` and a per-frame rescale."""
    slices = [pydicom.dcmread(files[k]) for k in order]
    dataset = pydicom.dcmread(files[0])
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = uid.EnhancedCTImageStorage
    dataset.NumberOfFrames = len(slices)
    dataset.SharedFunctionalGroupsSequence = [
        make_item(
            PlaneOrientationSequence=[
                make_item(ImageOrientationPatient=dataset.ImageOrientationPatient)
            ],
            PixelMeasuresSequence=[make_item(PixelSpacing=dataset.PixelSpacing)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        make_item(
            PlanePositionSequence=[make_item(ImagePositionPatient=image.ImagePositionPatient)],
            PixelValueTransformationSequence=[
                make_item(RescaleIntercept=-k, RescaleSlope=1, RescaleType="HU")
            ],
        )
        for k, image in enumerate(slices)
    ]
    dataset.PixelData = b"".join(
        (image.pixel_array + k).tobytes() for k, image in enumerate(slices)
    )
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    del dataset.RescaleIntercept, dataset.RescaleSlope
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path)
    return path
