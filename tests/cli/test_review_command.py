"""`lymphplanner review` and `audit`, with the box phantom's segmentation as a stub."""

import csv
import json

import pytest

from lymphplanner import Level
from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.segmentation import pipeline
from tests.support.pdf import read_pdf_pages
from tests.support.review import make_ctv, write_dose

TONSIL = "--site tonsil --t-stage 2 --side left --positive L-II"


@pytest.fixture(autouse=True)
def input_files(neck_phantom, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", lambda *arguments: neck_phantom.segmentation)
    rois = [
        make_ctv(neck_phantom, PREDICTED_LEVELS, without="L-III"),
        make_ctv(neck_phantom, [Level("VIa")], "#<b>$x"),
        Roi("Glnd_Submand_L", neck_phantom.make_sphere(0, 0, 60, 8)),
    ]
    write_rtstruct(tmp_path / "RS.dcm", neck_phantom.ct, rois)
    write_dose(
        tmp_path / "RD.dcm", neck_phantom.ct, lambda points_lps: 60 + points_lps[..., 2] / 10
    )


@pytest.fixture
def run_review(run_cli, neck_phantom, tmp_path):
    paths = neck_phantom.directory, "--structures", tmp_path / "RS.dcm", "-o", tmp_path / "out"
    return lambda *arguments: run_cli(f"review {TONSIL}", *paths, *arguments)


def test_review_writes_json_and_one_page(run_review, tmp_path):
    status, stdout, _ = run_review("--dose", tmp_path / "RD.dcm")
    assert status == 0 and "L-III (guideline" in stdout
    summary = json.loads((tmp_path / "out" / "review.json").read_text())
    level = summary["levels"]["L-III"]
    assert (level["coverage"], summary["levels"]["R-III"]["coverage"]) == (0, 1)
    assert (level["mean_gy"], level["d95_gy"]) == pytest.approx((66, 64.65), abs=0.02)
    assert 0 < level["risk"] <= summary["residual"]["by_ctvs"]["risk"]
    assert summary["rois"]["Glnd_Submand_L"]["mean_gy"] == pytest.approx(66, abs=0.01)
    assert summary["organs"]["Glnd_Submand_L"]["mean_gy"] == pytest.approx(68.4, abs=0.01)
    (page,) = read_pdf_pages(tmp_path / "out" / "review.pdf")
    assert "Missed: whole level" in page and "as delivered" in page and "#<b>$x" in page
    status, _, stderr = run_review()
    assert status == 1 and "exists" in stderr


def test_report_with_every_level_missed_and_no_dose_is_one_page(run_review, tmp_path):
    positive = ",".join(str(level) for level in PREDICTED_LEVELS if level.name != "VIa")
    assert run_review("--ctv", "#<B>$X=54,5", "--positive", positive)[0] == 0
    summary = json.loads((tmp_path / "out" / "review.json").read_text())
    assert summary["ctvs"] == {"#<b>$x": {"dose_gy": 54.5}} and len(summary["findings"]) >= 22
    assert summary["levels"]["L-II"]["d95_gy"] is None
    (page,) = read_pdf_pages(tmp_path / "out" / "review.pdf")
    assert "R-VIIb (positive)" in page and "not a certified medical device" in page


def test_bad_input_is_refused_before_segmentation(run_review, neck_phantom, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", None)
    relative_path = write_dose(tmp_path / "relative.dcm", neck_phantom.ct, DoseUnits="RELATIVE")
    for arguments, message in (
        (("--dose", relative_path), "relative.dcm: This dose is not in Gy"),
        (("--ctv", "CTV70"), "no structure called 'CTV70'"),
        (("--ctv", "CTV_56=high"), "has no dose in Gy"),
    ):
        status, stdout, stderr = run_review(*arguments)
        assert (status, stdout) == (1, "") and message in stderr
    assert not (tmp_path / "out").exists()


def test_audit_continues_after_failed_patient(run_cli, neck_phantom, tmp_path):
    ct = neck_phantom.directory
    (tmp_path / "patients.csv").write_text(
        "Audit 2026\n\nPatient;CT;Structures;Dose;Site;T stage;Side;Positive;Crosses midline\n"
        f"=A/1;{ct};missing.dcm;;tonsil;2;left;none;\n"
        f"B;{ct};RS.dcm;RD.dcm;Tonsil;T2;Left;L-II;no\n"
        f"C;{ct};RS.dcm;;tonsil;2;left;;\n"
    )
    status, stdout, _ = run_cli("audit", tmp_path / "patients.csv", "-o", tmp_path / "out")
    assert status == 1 and "Reviewed 1 of 3" in stdout
    text = (tmp_path / "out" / "audit.csv").read_text("utf-8-sig")
    missing_file, reviewed, unstated = csv.DictReader(text.splitlines())
    assert missing_file["patient"] == "'=A/1" and "missing.dcm" in missing_file["error"]
    assert (reviewed["level_missed"], reviewed["alarm_count"]) == ("L-III", "1")
    assert float(reviewed["d95_gy_L-III"]) == pytest.approx(64.65, abs=0.1)
    assert unstated["error"] == "These cells are blank: positive."
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"audit.csv", "B"}
