"""Imported ROIs keep their attributes, and those of an earlier plan lose their live names."""

from weakref import WeakKeyDictionary

import pydicom
import pytest
from pydicom import uid

from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file import ct_lookup
from lymphplanner.planning.structures.naming import infer_role
from lymphplanner.planning.structures.structure import Role
from lymphplanner.workflows.structure_import import import_structure_set
from tests.support.dicom import (
    edit_dicom_file,
    make_contour,
    make_item,
    make_square,
    write_pydicom_structure_set,
)


def write_rois(path, ct, names, syntax=uid.ImplicitVRLittleEndian):
    rois = {name: [make_contour(make_square(4, 88.5, (38, -9)))] for name in names}
    return write_pydicom_structure_set(path, ct, rois, syntax)


def add_attributes(dataset):
    dataset.SpecificCharacterSet = "ISO_IR 100"
    definition, contour_set = dataset.StructureSetROISequence[1], dataset.ROIContourSequence[1]
    definition.update({"ROIDescription": "Zahnfüllung", "ROIGenerationDescription": "Threshold"})
    definition.private_block(0x3263, "VENDOR", create=True).add_new(
        1, "SQ", [make_item(CodeValue="7")]
    )
    contour_set.RecommendedDisplayGrayscaleValue = 258
    contour_set.ContourSequence[0].ContourNumber = 5
    dataset.RTROIObservationsSequence = [
        make_item(
            ObservationNumber=8,
            ReferencedROINumber=10,
            RTROIInterpretedType="BOLUS",
            ROIInterpreter="",
            ROIPhysicalPropertiesSequence=[
                make_item(ROIPhysicalProperty="REL_ELEC_DENSITY", ROIPhysicalPropertyValue="1.050")
            ],
            RTROIIdentificationCodeSequence=[make_item(CodeValue="228739009")],
            RTRelatedROISequence=[make_item(ReferencedROINumber=number) for number in (0, 20)],
        )
    ]


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_all_attributes_are_exported_after_reopening(tonsil_case, tmp_path, syntax):
    path = write_rois(tmp_path / "old.dcm", tonsil_case.ct, ["Body", "Bolus", "Couch"], syntax)
    source = pydicom.dcmread(edit_dicom_file(path, add_attributes))
    tonsil_case.import_structures(read_rtstruct(path, tonsil_case.ct))
    tonsil_case.set_exported("Couch", False)
    tonsil_case.save(tmp_path / "a.lymphcase")
    Case.open(tmp_path / "a.lymphcase").export(tmp_path / "RS.dcm")

    exported = pydicom.dcmread(tmp_path / "RS.dcm")
    numbers = {item.ROIName: item.ROINumber for item in exported.StructureSetROISequence}
    definition, contour_set, observation = (
        exported[f"{prefix}Sequence"][numbers["Bolus"] - 1]
        for prefix in ("StructureSetROI", "ROIContour", "RTROIObservations")
    )
    assert definition.ROIDescription == "Zahnfüllung"
    assert definition.ROIGenerationDescription == "Threshold"
    if syntax != uid.ImplicitVRLittleEndian:  # There, pydicom wrote it with no trace of its VR.
        assert definition[0x32631001][0].CodeValue == "7"
    assert 0x32631001 in definition
    assert contour_set.RecommendedDisplayGrayscaleValue == 258
    assert contour_set.ContourSequence[0].ContourNumber == 5
    assert observation.ReferencedROINumber == numbers["Bolus"]
    for keyword in ("ROIPhysicalPropertiesSequence", "RTROIIdentificationCodeSequence"):
        assert observation[keyword].value == source.RTROIObservationsSequence[0][keyword].value
    related = [item.ReferencedROINumber for item in observation.RTRelatedROISequence]
    assert related == [numbers["Body"]]


@pytest.mark.parametrize("keeps_description", [True, False])
def test_targets_of_another_preset_lose_their_names(tonsil_case, tmp_path, keeps_description):
    def remove_descriptions(dataset):
        for item in dataset.StructureSetROISequence:
            del item.ROIGenerationDescription

    old_names = {target.name for target in tonsil_case.snapshot().targets}
    tonsil_case.export(path := tmp_path / "old.dcm")
    if not keeps_description:
        edit_dicom_file(path, remove_descriptions)
    import_structure_set(tonsil_case, path, {}, lambda _: None)
    tonsil_case.set_preset(tonsil_case.policy.find_preset("66/60/54"))
    names = set(tonsil_case.export(tmp_path / "new.dcm").names)
    assert "CTVn_6300" in old_names
    assert not names & old_names
    assert {f"zOld_{name}" for name in old_names} | {"CTVn_6000"} <= names
    assert any("exported as zOld_CTVn_6300" in check.message for check in tonsil_case.checks())


def test_role_is_guessed_only_if_every_word_is_recognised():
    for role, names in {
        Role.NODAL_GTV: ("GTVn2_L", "GTVn_7000", "GTVn_PET1", "GTVn IIa right", "GTVn~2"),
        Role.BED: ("CTVsb", "Tumour bed", "Surgical_Bed_L"),
        Role.OTHER: (
            *("GTVn_old", "GTVn_do not use", "GTVn alt", "GTVn_旧", "GTVp_preChemo", "GTVn?"),
            *("GTVn_2019", "GTVn 12.03.24", "GTVn_v1", "GTVn copy", "zGTVn", "Bed", "Couch bed"),
        ),
    }.items():
        assert {name: infer_role(name) for name in names} == dict.fromkeys(names, role)


def test_guessed_role_is_reported_and_an_old_gtv_is_not_used(segmented_case, tmp_path):
    path = write_rois(tmp_path / "RS", segmented_case.ct, ["GTVn", "GTVn_old", "Bed"])
    messages = []
    import_structure_set(segmented_case, path, {}, messages.append)
    roles = [segmented_case.structures[name].role for name in ("GTVn", "GTVn_old", "Bed")]
    assert roles == [Role.NODAL_GTV, Role.OTHER, Role.OTHER]
    assert any("guessed from the name" in message for message in messages)


def test_stated_name_selects_each_roi_that_has_it(segmented_case, tmp_path):
    path = write_rois(tmp_path / "RS", segmented_case.ct, ["Node", "Other"])
    edit_dicom_file(path, lambda d: d.StructureSetROISequence[1].update({"ROIName": "Node"}))
    import_structure_set(segmented_case, path, {Role.NODAL_GTV: ["node"]}, lambda _: None)
    assert len(segmented_case.snapshot().get_masks(Role.NODAL_GTV)) == 2


def test_reopening_an_open_case_shares_its_ct(tonsil_case, tmp_path, monkeypatch):
    monkeypatch.setattr(ct_lookup, "_HASH_CACHE", WeakKeyDictionary())  # No other test's copies.
    tonsil_case.save(tmp_path / "a.lymphcase")
    assert Case.open(tmp_path / "a.lymphcase").volume.hu is tonsil_case.volume.hu


def test_a_primary_target_without_our_attributes_gets_no_role_and_no_live_name(
    tonsil_case, tmp_path
):
    write_rois(tmp_path / "RS.dcm", tonsil_case.ct, ["CTVp_7000", "CTVp"])
    import_structure_set(tonsil_case, tmp_path / "RS.dcm", {}, print)
    imported = {s.imported.name: s for s in tonsil_case.structures.values() if s.imported}
    assert (imported["CTVp_7000"].role, imported["CTVp"].role) == (Role.OTHER, Role.PRIMARY_CTV)
    assert tonsil_case.snapshot().export_names[imported["CTVp_7000"].name] == "zOld_CTVp_7000"
