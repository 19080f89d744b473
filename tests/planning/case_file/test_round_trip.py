"""Saving and reopening a case."""

import shutil
import zipfile
from dataclasses import replace

import pytest

from lymphplanner.dicom.ct import open_ct
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.ct_lookup import CtNotFoundError
from lymphplanner.planning.summary import build_plan_summary
from lymphplanner.risk.adaptive import Thresholds

II = "LN_Neck_II_L"


def test_case_file_round_trip_preserves_the_state(edited_case, tmp_path):
    edited_case.save(tmp_path / "a.lymphcase")
    reopened = Case.open(tmp_path / "a.lymphcase")
    assert not (edited_case.is_modified or reopened.is_modified or reopened.warnings)
    assert build_plan_summary(reopened) == build_plan_summary(edited_case)
    assert reopened.state.find_changed_fields(edited_case.state) == {"ct", "policy", "structures"}
    assert reopened.visibility.hidden == edited_case.visibility.hidden
    assert [vars(entry) for entry in reopened.audit] == [vars(entry) for entry in edited_case.audit]
    for old, new in zip(edited_case.structures.values(), reopened.structures.values(), strict=True):
        expected = replace(
            old, mask=new.mask, predicted_mask=new.predicted_mask, imported=new.imported
        )
        assert vars(new) == vars(expected) and old.mask.has_same_voxels(new.mask)
    reopened.reset_structure(II)
    assert reopened.structures[II].mask.has_same_voxels(edited_case.structures[II].predicted_mask)


def test_saved_selection_is_independent_of_installed_models(tonsil_case, tmp_path, default_policy):
    tonsil_case.set_thresholds(Thresholds(1e-6, 0.1))
    tonsil_case.choose("risk-adapted", "in a trial")
    patients = {k: v for k, v in default_policy.risk_model.patients.items() if k != "C09"}
    tonsil_case.set_risk_model(
        replace(default_policy.risk_model, patients=patients, sha256="0" * 64)
    )
    tonsil_case.save(tmp_path / "a.lymphcase")
    site = replace(default_policy, protocol=replace(default_policy.protocol, rules=()))
    reopened = Case.open(tmp_path / "a.lymphcase", policy=site)
    adapted_levels = reopened.suggestion.combinations["risk-adapted"].levels
    assert adapted_levels - reopened.selected and reopened.selected == tonsil_case.selected
    assert reopened.state.overrides.combination_reason == "in a trial"
    assert len(reopened.warnings) == 3 and "Today's rules would" in reopened.warnings[2]


def test_open_locates_a_moved_ct_and_rejects_a_different_ct(neck_phantom, default_policy, tmp_path):
    shutil.copytree(neck_phantom.directory, tmp_path / "a" / "ct")
    Case(open_ct(tmp_path / "a" / "ct"), default_policy).save(tmp_path / "a" / "x.lymphcase")
    path = (tmp_path / "a").rename(tmp_path / "b") / "x.lymphcase"
    assert Case.open(path).ct.source == tmp_path / "b" / "ct"
    (tmp_path / "b" / "ct").rename(tmp_path / "archive")
    with pytest.raises(CtNotFoundError, match="not found"):
        Case.open(path)
    neck_phantom.write_series(tmp_path / "other", uid_seed="other")
    assert Case.open(path, tmp_path).ct.series_uid == neck_phantom.ct.series_uid
    with pytest.raises(CtNotFoundError):
        Case.open(path, tmp_path / "other")
    neck_phantom.write_series(
        tmp_path / "twin", CtImage(neck_phantom.volume.grid, neck_phantom.volume.hu[..., ::-1])
    )
    with pytest.raises(CtNotFoundError, match="other slices"):
        Case.open(path, tmp_path / "twin")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 2', '"version": 3', "newer"),
        ('"lymphplanner-case"', '"other"', "not a case file"),
        ('"L-II"', '"L-XX"', "damaged.*Unknown level 'L-XX'"),
        ('"start_zyx": [\n     ', '"start_zyx": [99', "damaged.*exceeds the CT"),
        ('"data/1"', '"data/none"', "damaged"),
    ],
)
def test_open_rejects_invalid_case_contents(tonsil_case, tmp_path, old, new, cause):
    tonsil_case.save(tmp_path / "a")
    with zipfile.ZipFile(tmp_path / "a") as source, zipfile.ZipFile(tmp_path / "b", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=cause):
        Case.open(tmp_path / "b")


def test_open_rejects_truncated_and_missing_files(tonsil_case, tmp_path):
    tonsil_case.save(tmp_path / "a")
    contents = (tmp_path / "a").read_bytes()
    for damaged in (
        b"",
        contents[: len(contents) // 2],
        contents[:50] + bytes(200) + contents[250:],
    ):
        (tmp_path / "a").write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            Case.open(tmp_path / "a")
    with pytest.raises(InputError, match="Cannot read"):
        Case.open(tmp_path / "none")
