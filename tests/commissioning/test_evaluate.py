"""`lymphplanner evaluate`, as a physicist runs it."""

import csv
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from lymphplanner.commissioning import contour_sources
from lymphplanner.commissioning.job import evaluate_into
from lymphplanner.datasets.dataset import open_dataset
from lymphplanner.dicom.ct import open_ct
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_ct
from lymphplanner.segmentation.pipeline import NoNeckError
from tests.support.datasets import (
    get_region_mask,
    write_boxes,
    write_case,
    write_image,
    write_lnctvseg,
    write_patient,
    write_structures,
)
from tests.support.dicom import find_tool


def read_rows(path, *keys):
    table = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    return {tuple(row[key] for key in keys): row for row in table}


def test_cohorts_a_bad_case_and_the_report(run_cli, neck_phantom, box_segmentation, tmp_path):
    root, out = write_lnctvseg(tmp_path / "set", neck_phantom), tmp_path / "out"
    labels = root / "Internal_Cohort" / "labelsTr" / "lnctvseg_c1_0002.nii.gz"
    labels.write_bytes(labels.read_bytes()[:300])
    hostile = root / "Testing_Cohort_1"
    hostile.rename(hostile.with_name("=1+1 #x $_$ <b>"))
    status, stdout, stderr = run_cli("evaluate", root, "-o", out)
    assert status == 0 and "4 scans of 3 patients" in stdout
    assert "Not scored: lnctvseg_c1_0002_0001: lnctvseg_c1_0002.nii.gz" in stderr

    summary = read_rows(out / "summary.csv", "cohort", "structure")
    assert summary["All", "L_Ib"]["scans"] == "4"
    for name in ("L_Ib", "R_II+III+Va", "L_Ib-V", "B_II-V"):
        assert float(summary["Internal_Cohort test", name]["dice_mean"]) == 1
    assert not any(cohort.startswith("=") for cohort, _ in summary)
    assert read_rows(out / "scores.csv", "case")["lnctvseg_c1_0002_0000",]["status"] == "failed"
    report = subprocess.check_output([find_tool("pdftotext"), out / "report.pdf", "-"], text=True)
    for text in ("Worst cases", "Border offsets", "2 more could not", "=1+1 #x $_$ <b>"):
        assert text in report

    before = (out / "scores.csv").read_bytes()
    status, _, stderr = run_cli("evaluate", root, "-o", out)
    assert status == 1 and "--overwrite" in stderr and (out / "scores.csv").read_bytes() == before


def test_two_observers_on_one_dicom_ct(run_cli, neck_phantom, tmp_path):
    first = {
        f"Level {name} li": get_region_mask(neck_phantom.segmentation, f"L-{name}")
        for name in ("II", "III")
    }
    ct = write_patient(tmp_path / "first" / "p1", neck_phantom, first)
    other = write_patient(tmp_path / "first" / "p2", neck_phantom, first)
    wider = {"Zwei": neck_phantom.make_box((27, 54), (-24, 6), (75, 105))}
    write_structures(tmp_path / "second" / "RS1.dcm", ct, wider)
    write_structures(tmp_path / "second" / "RS2.dcm", other, first)
    (tmp_path / "names.csv").write_text("name,structure\nZwei,L-II\n")
    options = "--against", tmp_path / "second", "--mapping", tmp_path / "names.csv"
    assert run_cli("evaluate", tmp_path / "first", *options, "-o", tmp_path / "out")[0] == 0
    scores = read_rows(tmp_path / "out" / "scores.csv", "case", "structure")
    wide, missed = scores["p1", "L-II"], scores["p1", "L-III"]
    assert float(wide["dice"]) == pytest.approx(2 * 21 / (21 + 27))
    assert (float(wide["lateral_offset_mm"]), float(wide["medial_offset_mm"])) == (6, 0)
    assert [float(missed[key]) for key in ("dice", "hd95_mm", "surface_dice")] == [0, 100, 0]
    assert float(scores["p2", "L-III"]["dice"]) == 1


def test_contours_on_a_later_scan_are_registered(demo_directory, demo_segmentation, tmp_path):
    """The patient lies turned by 5 degrees, and the couch is elsewhere."""
    volume = open_ct(demo_directory).volume
    masks = {text: get_region_mask(demo_segmentation, text) for text in ("L-II", "R-III")}
    grid = volume.grid
    moving_grid = Grid.from_origin(
        (-90, -240, 300), grid.spacing_zyx_mm[::-1], grid.shape_zyx[::-1]
    )

    def rotate_volume(values, outside):
        return ndimage.rotate(values, 5, (1, 2), False, order=1, cval=outside)

    later = {
        k: Mask.from_array(moving_grid, rotate_volume(1.0 * m.to_array(), 0) > 0.5)
        for k, m in masks.items()
    }
    first = open_dataset(write_case(tmp_path / "first", "a", volume, masks))
    write_case(
        tmp_path / "later", "a", CtImage(moving_grid, rotate_volume(volume.hu, -1000)), later
    )
    [case] = evaluate_into(tmp_path / "out", first, open_dataset(tmp_path / "later")).cases
    assert case.mean_dice > 0.93
    assert float(case.notes[0].split("turned by ")[1].split()[0]) == pytest.approx(5, abs=0.3)


def test_the_real_network_against_its_own_levels(demo_directory, demo_segmentation, tmp_path):
    volume = open_ct(demo_directory).volume
    masks = {
        text: get_region_mask(demo_segmentation, text) for text in ("L-II+III", "R-II", "R-Ib")
    }
    write_case(tmp_path / "set", "a", volume, masks, orientation="RAS")
    evaluation = evaluate_into(tmp_path / "out", open_dataset(tmp_path / "set"))
    assert [s.structure for s in evaluation.cases[0].finest_scores] == ["R-Ib", "R-II", "L-II+III"]
    assert evaluation.mean_dice > 0.9


def test_the_python_example(neck_phantom, box_segmentation, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    [code] = [one for one in re.findall(r"```python\n(.*?)```", page, re.S) if "dataset" in one]
    masks = {"Hals links": get_region_mask(neck_phantom.segmentation, "L-II+III")}
    write_patient(tmp_path / "patients" / "p1", neck_phantom, masks)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.startswith("p1 L-II+III 1.0 0.0")


def test_a_scan_in_which_no_neck_is_found_counts_as_missed(neck_phantom, tmp_path, monkeypatch):
    def raise_no_neck(*_):
        raise NoNeckError

    monkeypatch.setattr(contour_sources, "segment", raise_no_neck)
    [case] = evaluate_into(
        tmp_path / "out", open_dataset(write_boxes(tmp_path, neck_phantom))
    ).cases
    assert [score.hd95_mm for score in case.finest_scores] == [100] * 3


def test_grids_that_differ_are_refused_and_nothing_is_written(run_cli, neck_phantom, tmp_path):
    root = write_boxes(tmp_path / "set", neck_phantom)
    coarse = Grid.from_origin((-74, -79, 1.5), (3, 3, 3), (56, 54, 44))
    hu = resample_ct(neck_phantom.volume, coarse).hu.astype(np.int16)
    write_image(root / "imagesTr" / "a_0000.nii", coarse, hu)
    status, _, stderr = run_cli("evaluate", root, "-o", tmp_path / "out")
    assert status == 1 and "a.nii: The grids of the CT and of its labels differ: 56 x 54" in stderr
    assert list(tmp_path.iterdir()) == [root]
