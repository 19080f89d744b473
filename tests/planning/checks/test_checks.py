"""The export checks."""

from dataclasses import replace

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.checks.check import Severity
from lymphplanner.planning.clinical import Burden
from lymphplanner.planning.structures.structure import Role
from tests.support.case_queries import get_target_masks, is_subset, join_check_messages

parse_level = Level.parse
II = "LN_Neck_II_L"


def test_reviewed_plan_has_no_warnings(tonsil_case, neck_phantom):
    assert "L-IVa is unusually large" in join_check_messages(
        tonsil_case
    ) and "Not reviewed" in join_check_messages(tonsil_case)
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 90, 7))
    tonsil_case.set_burden(Side.LEFT, Burden(extranodal=False))
    tonsil_case.set_reviewed(tonsil_case.structures)
    assert [check.severity for check in tonsil_case.checks()] == [Severity.NOTE]


def test_checks_report_slice_gaps_wrong_laterality_and_uncovered_gtv(tonsil_case, neck_phantom):
    tonsil_case.replace_masks(
        {II: tonsil_case.structures[II].mask - neck_phantom.make_box((0, 60), (-60, 60), (87, 90))}
    )
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(14, -20, 90, 9))
    tonsil_case.add_structure("CTVp", Role.PRIMARY_CTV, neck_phantom.make_sphere(18, -20, 90, 9))
    tonsil_case.add_structure("Spare")
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, laterality=Laterality.RIGHT))
    tonsil_case.tick(parse_level("R-III"), False)
    tonsil_case.tick(parse_level("R-Va"), False)
    for phrase in (
        "treated right neck skips the slices at z = 46.5 to 73.5 mm",
        "L-II skips the slices at z = 88.5 mm",
        "all positive levels are on the other side",
        "its GTV lies on the other side",
        "of GTVp lie outside",
        "Spare is empty",
    ):
        assert phrase in join_check_messages(tonsil_case)


def test_blocking_checks_have_stop_severity(tonsil_case, neck_phantom):
    tonsil_case.replace_masks({II: Mask.make_empty(neck_phantom.grid)})
    assert "L-II is positive and has no contour" in join_check_messages(tonsil_case, Severity.STOP)
    tonsil_case.replace_masks({II: neck_phantom.make_sphere(0, 20, 90, 8)})
    assert "Nothing is left of CTVn_6300" in join_check_messages(tonsil_case, Severity.STOP)
    tonsil_case.reset_structure(II)
    tonsil_case.set_tumour(Tumour(Site.parse("other"), 1, Laterality.LEFT))
    assert "choose the levels" in join_check_messages(tonsil_case, Severity.STOP)
    tonsil_case.tick(parse_level("L-III"), True)
    assert not join_check_messages(tonsil_case, Severity.STOP)


def test_selected_level_without_prediction_requires_a_manual_contour(tonsil_case, neck_phantom):
    tonsil_case.set_tumour(Tumour(Site.parse("buccal"), 2, Laterality.LEFT))
    assert "L-IX is selected but has no contour" in join_check_messages(tonsil_case)
    cheek = neck_phantom.make_sphere(30, -40, 115, 6)
    assert tonsil_case.add_structure("L-IX", mask=cheek) == "LN_Neck_IX_L"
    assert "no contour" not in join_check_messages(tonsil_case) and is_subset(
        cheek, get_target_masks(tonsil_case)["CTVn_5600"]
    )
