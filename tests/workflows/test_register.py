"""The `register` command, and DICOM REG objects against MIM's."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.loaded_image import load_image
from lymphplanner.imaging.image_files import read_image, write_image
from lymphplanner.planning.registration_objects import read_transform
from tests.support.dicom import list_verifier_errors
from tests.support.rescan import Rescan


@pytest.fixture(scope="module")
def scans(demo_directory, tmp_path_factory):
    """A rescan, and a directory with it (`fixed`), its source (`moving`) and source labels."""
    directory = tmp_path_factory.mktemp("scans")
    source = Rescan(open_ct(demo_directory).volume, (0, 0, 0), (0, 0, 0), 0, 2.5).volume
    rescan = Rescan(source, flexion_mm=0, voxel_mm=2.5)
    write_ct_series(directory / "fixed", rescan.volume)
    write_ct_series(directory / "moving", source)
    labels = np.select([source.hu > 200, source.hu > -300], [7, 300]).astype(np.uint16)
    write_image(directory / "labels.nii.gz", source.replace_values(labels))
    return rescan, directory


@pytest.mark.parametrize("option", ["", "--deformable"])
def test_register_writes_matrix_image_labels_and_reg(run_cli, scans, tmp_path, option):
    rescan, directory = scans
    fixed, moving, labels = (directory / name for name in ("fixed", "moving", "labels.nii.gz"))
    status, _, error = run_cli(
        f"register {option}", fixed, moving, "-o", tmp_path, "--labels", labels
    )
    assert status == 0, error
    summary = json.loads((tmp_path / "registration.json").read_text())
    assert not summary["quality"]["is_poor"] and summary["warnings"] == []
    points, matrix = rescan.sample_central_points(), np.array(summary["matrix"])
    expected_points = rescan.map_to_source(points)
    assert points @ matrix[:3, :3].T + matrix[:3, 3] == pytest.approx(expected_points, abs=0.5)
    resampled = read_image(tmp_path / "moving.nii.gz")
    assert np.allclose(resampled.grid.corners_lps, rescan.grid.corners_lps, atol=1e-3)
    assert np.abs(resampled.values - rescan.volume.hu).mean() < 10
    warped = read_image(tmp_path / "labels.nii.gz").values
    assert set(np.unique(warped)) == {0, 7, 300}
    assert np.mean(warped[rescan.volume.hu > 300] == 7) > 0.9
    assert list_verifier_errors(tmp_path / "REG.dcm") == []
    transform = read_transform(tmp_path / "REG.dcm", load_image(fixed), load_image(moving))
    assert np.abs(transform.transform_points(points) - expected_points).mean() < 0.4

    reverse = run_cli("register --reg", tmp_path / "REG.dcm", moving, fixed, "-o", tmp_path / "b")
    if option:
        assert reverse[0] == 1 and "direction" in reverse[2] and not (tmp_path / "b").exists()
    else:
        inverse = json.loads((tmp_path / "b/registration.json").read_text())["matrix"]
        assert inverse @ matrix == pytest.approx(np.eye(4), abs=1e-5)


def test_shared_frame_gives_identity_unless_patient_moved(run_cli, scans, tmp_path):
    rescan, directory = scans
    fixed = open_ct(directory / "fixed")
    attributes = {"FrameOfReferenceUID": fixed.frame_of_reference_uid}
    for name, volume, expected in (
        ("same", rescan.volume, "shared frame of reference"),
        ("moved", rescan.source, "rigid"),
    ):
        write_ct_series(tmp_path / name, volume, attributes=attributes)
        output = tmp_path / f"{name}-out"
        assert run_cli("register", fixed.source, tmp_path / name, "-o", output)[0] == 0
        summary = json.loads((output / "registration.json").read_text())
        assert summary["method"] == expected
        assert (summary["matrix"] == np.eye(4).tolist()) == (name == "same")
        assert bool(summary["warnings"]) == (name == "moved")


def test_poor_registration_is_reported(run_cli, scans, tmp_path):
    rescan, directory = scans
    inverted = replace(rescan.source, values=rescan.source.hu[::-1, ::-1])
    write_image(tmp_path / "inverted.nii", inverted)
    _, out, error = run_cli(
        "register", directory / "fixed", tmp_path / "inverted.nii", "-o", tmp_path
    )
    summary = json.loads((tmp_path / "registration.json").read_text())
    assert summary["quality"]["is_poor"] and summary["warnings"][0] in error and "Poor" in out
    assert not (tmp_path / "REG.dcm").exists()


def test_other_patient_and_damaged_reg_are_refused(run_cli, scans, tmp_path):
    rescan, directory = scans
    write_ct_series(tmp_path / "other", rescan.source, patient_id="OTHER")
    (tmp_path / "bad.dcm").write_bytes(b"not DICOM")
    for arguments, expected in (
        ([tmp_path / "other"], "another patient"),
        ([directory / "moving", "--reg", tmp_path / "bad.dcm"], "bad.dcm: This is not a DICOM REG"),
        ([directory / "moving", "--reg", next((directory / "fixed").iterdir())], "CT Image"),
    ):
        status, _, error = run_cli(
            "register", directory / "fixed", *arguments, "-o", tmp_path / "o"
        )
        assert status == 1 and expected in error and not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("moving", "kind"),
    [("rect-offset", "rigid"), ("sphere-centered", "deformable")],
)
def test_mim_reg_reproduces_resampled_image(run_cli, shared_data, tmp_path, moving, kind):
    with tarfile.open(shared_data / "clinical/mim-reg-phantoms.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    root = tmp_path / "mim-reg-phantoms"
    [reg] = (root / f"{moving}-sro-{kind}").iterdir()
    arguments = root / "rect-centered", root / moving, "--reg", reg, "-o", tmp_path / "out"
    status, _, error = run_cli("register", *arguments)
    assert status == 0, error
    paths = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(root / f"{moving}-resampled"))
    reference = sitk.ReadImage(paths)
    output = sitk.Resample(
        sitk.ReadImage(tmp_path / "out/moving.nii.gz"), reference, defaultPixelValue=-1000
    )
    expected, actual = (
        sitk.GetArrayFromImage(image).astype(float) for image in (reference, output)
    )
    dice = (
        2 * np.sum((expected > -500) & (actual > -500)) / np.sum([expected > -500, actual > -500])
    )
    assert dice > 0.999 and np.abs(expected - actual).mean() < 0.1
