"""The self-test passes here, and each of its checks can fail."""

import copy
from datetime import date

import pytest

from lymphplanner.commissioning import reference_results, selftest, transfer_syntaxes
from lymphplanner.dicom import rtstruct_reader
from lymphplanner.dicom.roi import Roi
from lymphplanner.imaging.mask import Mask
from lymphplanner.registration import rigid
from lymphplanner.settings import get_settings_path


def select_checks(monkeypatch, word):
    checks = {title: check for title, check in selftest.CHECKS.items() if word in title}
    monkeypatch.setattr(selftest, "CHECKS", checks)


def test_this_installation_passes_and_gets_a_dated_record(run_cli, tmp_path):
    status, stdout, _ = run_cli("selftest -o", tmp_path / "records")
    assert status == 0, f"{stdout}\n{reference_results.__doc__}"
    [record] = (tmp_path / "records").iterdir()
    assert record.name.startswith(f"selftest-{date.today():%Y-%m}")
    assert record.read_text("utf-8") == stdout and stdout.count("\nPassed: ") == 8


def test_another_model_fails_and_is_recorded(run_cli, monkeypatch, isolated_home):
    stored = reference_results.read_reference_results()
    stored["hashes"]["neck locator"] = "0" * 64
    monkeypatch.setattr(reference_results, "read_reference_results", lambda: stored)
    select_checks(monkeypatch, "hashes")
    assert run_cli("selftest")[0] == 1
    [record] = isolated_home.rglob("selftest-*.txt")
    assert "self-test: FAILED" in record.read_text() and "released: neck loc" in record.read_text()


def test_a_mistake_in_the_settings_fails(monkeypatch):
    get_settings_path().parent.mkdir(parents=True)
    get_settings_path().write_text("version = 1\nlevel_treshold = 0.1")
    select_checks(monkeypatch, "settings")
    [outcome] = selftest.run_selftest().outcomes
    assert not outcome.passed and "level_treshold" in outcome.text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r["structures"]["LN_Neck_II_L"].update(cc=1), "LN_Neck_II_L measures"),
        (
            lambda r: r["structures"]["LN_Neck_II_L"].update(centre_mm=[-40, 0, 0]),
            "from its expected position",
        ),
        (lambda r: r["structures"].pop("LN_Neck_II_R"), "differ in LN_Neck_II_R"),
        (lambda r: r["risks"].update({"L-III": float("nan")}), "risk of L-III"),
        (lambda r: r["selected"].remove("L-III"), "differ in L-III"),
    ],
)
def test_a_result_outside_its_tolerance_is_named(change, words):
    stored = reference_results.read_reference_results()
    actual = copy.deepcopy(stored)
    actual["structures"]["LN_Neck_III_L"]["cc"] *= 1.01
    change(actual)
    [difference] = reference_results.find_differences(actual, stored)
    assert words in difference


def test_a_faulty_codec_fails(monkeypatch):
    syntax = transfer_syntaxes.uid.JPEGLSLossless
    encode = transfer_syntaxes._ENCODERS[syntax]
    monkeypatch.setitem(transfer_syntaxes._ENCODERS, syntax, lambda plane: encode(plane + 1))
    select_checks(monkeypatch, "compression")
    [outcome] = selftest.run_selftest().outcomes
    assert not outcome.passed and outcome.text == f"{syntax.name}: off by at most 1"


def test_a_reader_that_mirrors_fails(monkeypatch):
    read = rtstruct_reader.read_rtstruct

    def read_mirrored(*arguments):
        for roi in read(*arguments):
            yield Roi(roi.name, Mask.from_array(roi.mask.grid, roi.mask.to_array()[..., ::-1]))

    monkeypatch.setattr(rtstruct_reader, "read_rtstruct", read_mirrored)
    monkeypatch.setattr(selftest, "_POSITIONS", ("FFP",))
    select_checks(monkeypatch, "phantom")
    [outcome] = selftest.run_selftest().outcomes
    assert not outcome.passed and "came back changed" in outcome.text


def test_wrong_suv_fails(monkeypatch):
    select_checks(monkeypatch, "SUV")
    assert selftest.run_selftest().passed
    monkeypatch.setattr("lymphplanner.dicom.suv._compute_uptake_s", lambda *_: 6500)
    assert not selftest.run_selftest().passed


def test_an_inverted_registration_fails(monkeypatch):
    find_transform = rigid.find_rigid_transform
    monkeypatch.setattr(
        rigid,
        "find_rigid_transform",
        lambda *args, **kwargs: find_transform(*args, **kwargs).compute_inverse(),
    )
    select_checks(monkeypatch, "registration")
    [outcome] = selftest.run_selftest().outcomes
    assert not outcome.passed and "the limit is 1 mm" in outcome.text
