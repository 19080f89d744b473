"""Every command gives the same result for a file, and prints its reader's warnings."""

import json

import numpy as np
import pytest

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from tests.support.cli import run_main
from tests.support.dicom import (
    edit_dicom_file,
    make_contour,
    make_noise_ct,
    make_square,
    write_pydicom_structure_set,
)
from tests.support.image_files import make_affine, write_nifti, write_nrrd

NRRD_SPACE = "space: LPS", "space origin: (5,0,0)"
NRRD_AXES = "(1,0,0) (0,1,0) (0,0,2)"


@pytest.fixture
def ct_series(tmp_path):
    write_ct_series(tmp_path / "ct", make_noise_ct())
    return open_ct(tmp_path / "ct")


@pytest.fixture
def measure_volumes_cc(capsys):
    def run_measure_command(*arguments):
        assert run_main("nodes", "measure", *arguments, "--no-levels", "--json") == 0
        output, errors = capsys.readouterr()
        volumes = {node["node"]: node["volume_cc"] for node in json.loads(output)["nodes"]}
        return pytest.approx(volumes), errors

    return run_measure_command


def test_rois_with_one_name_are_separate_nodes(ct_series, tmp_path, measure_volumes_cc):
    rois = {
        "GTVn": [make_contour(make_square(5, z)) for z in (0, 2)],
        "B": [make_contour(make_square(5, 0, centre=(15.6, 15.7)))],
    }
    path = write_pydicom_structure_set(tmp_path / "RS.dcm", ct_series, rois)
    edit_dicom_file(path, lambda d: d.StructureSetROISequence[1].update({"ROIName": "GTVn"}))
    for options in ((), ("--roi", "gtvn")):
        volumes, errors = measure_volumes_cc(tmp_path / "ct", path, *options)
        assert volumes == {"GTVn": 0.4, "GTVn^2": 0.2}
        assert "2 ROIs have this name (ROINumber 0, 10)" in errors
    assert measure_volumes_cc(tmp_path / "ct", path, "--roi", "GTVn^2")[0] == {"GTVn^2": 0.2}


def test_interpolated_contours_give_one_volume(ct_series, tmp_path, measure_volumes_cc, capsys):
    contours = [
        make_contour(make_square(5, z), "INTERPOLATED_PLANAR" if z % 4 else "CLOSED_PLANAR")
        for z in (-4, -2, 0, 2, 4)
    ]
    path = write_pydicom_structure_set(tmp_path / "RS.dcm", ct_series, {"GTVn": contours})
    assert measure_volumes_cc(tmp_path / "ct", path)[0] == {"GTVn": 1.0}
    assert read_rtstruct(path, ct_series).rois[0].mask.volume_cc == pytest.approx(1)
    for inspected in (tmp_path, path):
        assert run_main("inspect", inspected, "--json") == 0
        [roi] = json.loads(capsys.readouterr().out)["structure_sets"][0]["rois"]
        assert roi["volume_cc"] == pytest.approx(1)


def test_layered_segmentation_gives_its_nodal_gtv(tmp_path, measure_volumes_cc):
    layers = np.zeros((2, 20, 20, 10))
    layers[0, 2:12, 2:12, 2:7] = layers[1, 4:9, 4:9, 3:5] = 1
    ct = write_nrrd(
        tmp_path / "ct.nrrd", layers[0] * 140 - 100, *NRRD_SPACE, f"space directions: {NRRD_AXES}"
    )
    mask = write_nrrd(
        tmp_path / "a.seg.nrrd",
        layers,
        *(*NRRD_SPACE, f"space directions: none {NRRD_AXES}", "kinds: list domain domain domain"),
        *("Segment0_Name:=GTVn", "Segment0_Layer:=1", "Segment0_LabelValue:=1"),
        *("Segment1_Name:=CTVn", "Segment1_Layer:=0", "Segment1_LabelValue:=1"),
    )
    assert measure_volumes_cc(ct, mask)[0] == {"GTVn": 0.1}
    assert measure_volumes_cc(ct, mask, "--roi", "CTVn")[0] == {"CTVn": 1.0}


@pytest.mark.parametrize("command", ["measure", "features", "outline"])
def test_node_commands_print_warnings_and_reject_an_offset(tmp_path, capsys, command):
    node = np.linalg.norm(np.indices((40, 40, 40)) - 20, axis=0) < 6
    hu = (np.random.default_rng(0).normal(-100, 8, node.shape) + 150 * node).astype(np.int16)
    affine = make_affine((-1, -1, 1), (0, 0, 0), rotation_degrees=3)
    mask = write_nifti(tmp_path / "mask.nii", node.astype(np.uint8), sform=affine)
    arguments = {
        "measure": (mask, "--no-levels"),
        "features": (mask, "-o", tmp_path / "a.csv", "--overwrite"),
        "outline": ("--at", "20,20,20", "-o", tmp_path / "a.nii", "--overwrite"),
    }[command]
    for offset, status, message in ((0, 0, "oblique by 3 degrees"), (1024, 1, "not Hounsfield")):
        ct = write_nifti(tmp_path / "ct.nii", hu + offset, sform=affine)
        assert run_main("nodes", command, ct, *arguments) == status
        assert message in capsys.readouterr().err
