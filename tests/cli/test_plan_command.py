"""`lymphplanner plan`, with the box phantom's segmentation as a stub for the model."""

import json
import shutil
from pathlib import Path

import pydicom
import pytest

from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import OutputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.reader import read_case_json
from lymphplanner.reports import plan_report
from lymphplanner.segmentation import pipeline
from tests.support.pdf import read_pdf_pages

TONSIL = "--site tonsil --t-stage 2 --side left --positive L-II"


@pytest.fixture
def run_plan(run_cli, neck_phantom, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", lambda *arguments: neck_phantom.segmentation)

    def run_with_options(line, *extra_arguments):
        status, _, stderr = run_cli(
            f"plan {line}", neck_phantom.directory, "-o", tmp_path / "out", *extra_arguments
        )
        return json.loads(
            (tmp_path / "out" / "plan.json").read_text()
        ) if status == 0 else None, stderr

    return run_with_options


def test_plan_writes_all_files_and_overwrites_only_on_request(run_plan, tmp_path):
    summary, stderr = run_plan(f"{TONSIL} --spare R-IVa --preset 66/60/54")
    output_directory = tmp_path / "out"
    names = {
        roi.ROIName for roi in pydicom.dcmread(output_directory / "RS.dcm").StructureSetROISequence
    }
    assert names == {*summary["targets"], *summary["structures"]} > {"CTVn_5400", "LN_Neck_II_L"}
    assert summary["flags"] == [{"level": "L-IVa", "message": "L-IVa is unusually large."}]
    assert "L-IVa is unusually large." in stderr and "Elective only" in stderr
    assert summary["targets"]["CTVn_6000"]["volume_cc"] == pytest.approx(21 * 30 * 30 / 1000)
    assert set(map(str, Case.open(output_directory / "plan.lymphcase").selected)) == set(
        summary["selection"]["levels"]
    )
    report = " ".join(read_pdf_pages(output_directory / "report.pdf"))
    for phrase in (
        "Test, Patient",
        "ELECTIVE ONLY",
        "Not treated: R-IVa",
        "The primary GTV: absent",
        "No clinician drew",
        "not a certified medical device",
    ):
        assert phrase in report
    before = (output_directory / "RS.dcm").read_bytes()
    assert "exists" in run_plan(TONSIL)[1] and (output_directory / "RS.dcm").read_bytes() == before
    assert "CTVn_5600" in run_plan(f"{TONSIL} --overwrite")[0]["targets"]


@pytest.mark.parametrize(
    ("select", "expected"),
    [("r-ii,R-III", "L-II R-II R-III"), ("B_II+III+Va", "L-II L-III L-Va R-II R-III R-Va")],
)
def test_select_takes_levels_and_named_volumes_and_keeps_the_positive(run_plan, select, expected):
    assert run_plan(f"{TONSIL} --select {select}")[0]["selection"]["levels"] == expected.split()


def test_no_elective_neck_is_a_valid_plan(run_plan, tmp_path):
    summary, _ = run_plan("--site glottis --t-stage 1 --side left --positive none")
    assert summary["targets"] == {} and len(summary["structures"]) == 23
    assert "no elective neck" in read_pdf_pages(tmp_path / "out" / "report.pdf")[0]


def test_structures_propose_the_findings_and_the_side(run_plan, neck_phantom, tmp_path):
    rois = [
        Roi("GTVp", neck_phantom.make_sphere(-7, -20, 90, 12)),
        Roi("lump", neck_phantom.make_sphere(-38, -9, 60, 7)),
    ]
    write_rtstruct(tmp_path / "old.dcm", neck_phantom.ct, rois)
    line = "--site C01 --t-stage 2 --side gtv --positive gtv"
    assert "--nodal-gtv" in run_plan(line, "--structures", tmp_path / "old.dcm")[1]
    summary, _ = run_plan(f"{line} --nodal-gtv LUMP", "--structures", tmp_path / "old.dcm")
    assert (summary["tumour"]["side"], summary["tumour"]["crosses_midline"]) == ("right", True)
    assert summary["positive"] == ["R-III"] and not summary["elective_only"]
    assert "CTVn_7000" in summary["targets"] and {"GTVp", "lump"} < summary["structures"].keys()


def test_combined_gtv_gives_joined_targets_with_dose_levels(run_plan, neck_phantom, tmp_path):
    gtv = neck_phantom.make_sphere(-14, -22, 54, 11) | neck_phantom.make_sphere(-38, -9, 90, 9)
    write_rtstruct(tmp_path / "old.dcm", neck_phantom.ct, [Roi("GTV", gtv)])
    line = "--site C32.1 --t-stage 3 --side gtv --positive gtv --avoid glnd_submand_l"
    summary, stderr = run_plan(
        line,
        "--dose-level",
        "r-iii, R-IVa = 63 Gy; L-II=7000",
        "--structures",
        tmp_path / "old.dcm",
    )
    assert "GTV#1 as primary GTV, guessed" in stderr
    assert summary["tumour"]["side"] == "right" and summary["positive"] == ["R-II"]
    assert {"CTVp_7000", "CTVp_6300", "CTV_7000", "PTV_5600"} < summary["targets"].keys()
    raised = {level: gy for level, gy in summary["dose_levels"].items() if gy != 56}
    assert raised == {"L-II": 70, "R-II": 63, "R-III": 63, "R-IVa": 63}
    assert [lesion["role"] for lesion in summary["lesions"]] == ["primary GTV", "nodal GTV"]
    assert summary["avoided"] == ["Glnd_Submand_L"]


def test_connected_components_of_gtv_take_separate_roles(run_plan, neck_phantom, tmp_path):
    primary, right, left = (
        neck_phantom.make_sphere(*ball)
        for ball in ((-20, -30, 90, 10), (-38, -9, 60, 7), (38, -9, 60, 5))
    )
    write_rtstruct(tmp_path / "old.dcm", neck_phantom.ct, [Roi("GTV", primary | right | left)])
    line = "--site C01 --t-stage 2 --side gtv --positive gtv --primary-gtv GTV#1"
    assert (
        "GTV#3." in run_plan(f"{line} --nodal-gtv GTV#4", "--structures", tmp_path / "old.dcm")[1]
    )
    summary, stderr = run_plan(line, "--nodal-gtv", "gtv #2", "--structures", tmp_path / "old.dcm")
    assert summary["tumour"]["side"] == "right" and summary["positive"] == ["R-III"]
    assert f"{left.volume_cc:.1f} cc of GTV#3 are used as neither" in stderr
    assert [name for name in summary["structures"] if "GTV" in name] == ["GTV"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{TONSIL} --select L-XX", "Unknown level"),
        (f"{TONSIL} --select guideline-one-sided", "no guideline-one-sided combination"),
        (f"{TONSIL} --spare L-II", "only with a reason"),
        (f"{TONSIL} --dose-level L-III=61", "Use one of 70, 63, 56"),
        (f"{TONSIL} --dose-level L-III", "such as L-III=63"),
        (f"{TONSIL} --dose-level L-XX=63", "Unknown level"),
        (f"{TONSIL} --dose-level L-III=63,L-III=70", "two dose levels"),
        (f"{TONSIL} --dose-level L-III=63 --spare L-III", "both spared"),
        (f"{TONSIL} --avoid Nothing", "no structure called"),
        (f"{TONSIL} --preset 80", "Unknown preset"),
        (f"{TONSIL} --nodal-gtv GTVn", "--structures"),
        (f"{TONSIL} --site other", "--select"),
        (f"{TONSIL} --positive L-VIII", "L-VIII is positive and has no contour"),
    ],
)
def test_invalid_option_writes_no_output(run_plan, tmp_path, line, cause):
    summary, stderr = run_plan(line)
    assert summary is None and cause in stderr and not list(tmp_path.iterdir())


def test_report_failure_writes_no_output(run_plan, tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OutputError("The disk is full.")

    monkeypatch.setattr(plan_report, "write_report", raise_disk_full)
    assert "disk is full" in run_plan(TONSIL)[1] and not list(tmp_path.iterdir())


def test_case_finds_ct_after_moving_both_from_an_existing_output_directory(
    run_cli, neck_phantom, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline, "segment", lambda *_: neck_phantom.segmentation)
    patient_directory = tmp_path / "patient"
    shutil.copytree(neck_phantom.directory, patient_directory / "ct")
    (patient_directory / "out").mkdir()
    assert (
        run_cli(f"plan {TONSIL}", patient_directory / "ct", "-o", patient_directory / "out")[0] == 0
    )
    case_path = patient_directory.rename(tmp_path / "moved") / "out" / "plan.lymphcase"
    assert Path(read_case_json(case_path).ct.places[1]) == Path("..", "ct")
    assert Case.open(case_path).ct.source == tmp_path / "moved" / "ct"
