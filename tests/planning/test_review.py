"""Peer review on the box phantom, whose levels have known extents."""

import numpy as np
import pytest

from lymphplanner import InputError, Laterality, Level, Role, Side, Site, Tumour, review_case
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.dicom.rtdose import read_rtdose
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.planning.review.ctv_selection import parse_named_dose_gy, propose_ctvs
from tests.support.review import make_ctv, make_uniform_dose, write_dose, write_plan

ALL = (-99, 99)


@pytest.fixture
def review_without(tonsil_case, neck_phantom, tmp_path):
    """Review a CTV of the selected levels minus a part, with an optional dose."""

    def run_review(without=None, compute_dose_gy=None, geometry=None):
        tonsil_case.import_structures(
            [make_ctv(neck_phantom, tonsil_case.selected, without=without)]
        )
        path = compute_dose_gy and write_dose(
            tmp_path / "RD", tonsil_case.ct, compute_dose_gy, geometry
        )
        return review_case(tonsil_case, dose=path and read_rtdose(path, tonsil_case.ct))

    return run_review


def list_kinds(review):
    return [(finding.kind.value, finding.subject) for finding in review.findings]


def test_complete_ctv_and_dose_give_no_finding(review_without, tonsil_case):
    review = review_without(None, make_uniform_dose)
    assert review.findings == ()
    assert review.residual_by_ctvs == tonsil_case.residual
    assert review.residual_by_dose.risk == 0
    assert review.levels[Level.parse("L-II")].dvh.mean_gy == pytest.approx(57)


def test_removed_level_is_found_and_raises_residual_risk(review_without, tonsil_case):
    review, level = review_without("L-III"), Level.parse("L-III")
    assert list_kinds(review) == [("level-missed", "L-III")]
    assert review.levels[level].coverage == 0
    assert (
        review.residual_by_ctvs.risk >= review.levels[level].risk.risk > tonsil_case.residual.risk
    )
    index = np.rint(tonsil_case.grid.to_index(review.findings[0].point_lps)).astype(int)
    assert tonsil_case.snapshot().find_level_at(tuple(index)) == level


@pytest.mark.parametrize(
    ("box", "side", "subject", "border", "z_range_mm"),
    [
        (((27, 48), ALL, (90, 105)), Side.RIGHT, "R-II", "cranial", (91.5, 103.5)),
        (((27, 48), (-24, 6), (24, 39)), Side.LEFT, "L-IVa", "caudal", (25.5, 37.5)),
        (((27, 48), (-24, 6), (54, 66)), Side.LEFT, "L-III", "middle", (55.5, 64.5)),
        (((27, 48), (-7, 6), (75, 105)), Side.RIGHT, "R-II", "posterior", (76.5, 103.5)),
        (((27, 37), (-24, 6), (45, 75)), Side.RIGHT, "R-III", "medial", (46.5, 73.5)),
        (((37, 48), (-24, 6), (45, 75)), Side.RIGHT, "R-III", "lateral", (46.5, 73.5)),
        (((27, 38), (-24, 6), (24, 45)), Side.LEFT, "L-IVa", "medial", (25.5, 43.5)),
    ],
)
def test_gap_has_border_and_slices(
    review_without, neck_phantom, box, side, subject, border, z_range_mm
):
    review = review_without(neck_phantom.make_box(*box, side))
    assert list_kinds(review) == [("level-missed", subject)]
    (gap,) = review.levels[Level.parse(subject)].gaps
    assert (gap.border, gap.z_range_mm) == (border, z_range_mm)


def test_difference_within_contour_uncertainty_is_no_finding(review_without, neck_phantom):
    ends = neck_phantom.make_box(ALL, ALL, (0, 30)) | neck_phantom.make_box(
        (44, 99), (-24, 6), (0, 200)
    )
    assert review_without(ends).findings == ()


def test_deselecting_guideline_level_does_not_hide_its_miss(review_without, tonsil_case):
    tonsil_case.tick(Level.parse("L-III"), False)
    assert list_kinds(review_without()) == [("level-missed", "L-III")]


def test_level_without_reason_is_no_alarm(tonsil_case, neck_phantom):
    tonsil_case.import_structures([make_ctv(neck_phantom, {*tonsil_case.selected, Level("VIa")})])
    review = review_case(tonsil_case)
    assert (list_kinds(review), review.alarms) == ([("level-without-reason", "VIa")], ())


@pytest.mark.parametrize(("site", "is_accepted"), [("tonsil", True), ("base of tongue", False)])
def test_one_sided_ctv_is_accepted_only_as_guideline_option(
    tonsil_case, neck_phantom, site, is_accepted
):
    tonsil_case.set_tumour(Tumour(Site.parse(site), 1, Laterality.LEFT, False))
    tonsil_case.set_positive("none")
    for question in tonsil_case.suggestion.questions:
        tonsil_case.set_condition(question.key, False)
    levels = [level for level in tonsil_case.selected if level.side is not Side.RIGHT]
    tonsil_case.import_structures([make_ctv(neck_phantom, levels)])
    assert (review_case(tonsil_case).alarms == ()) == is_accepted


def test_gtv_is_checked_against_all_ctvs_and_the_highest(tonsil_case, neck_phantom):
    node, primary = (
        neck_phantom.make_sphere(38, -9, 90, 7),
        neck_phantom.make_sphere(8, -30, 105, 6),
    )
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, node)
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, primary)
    tonsil_case.import_structures([make_ctv(neck_phantom, tonsil_case.selected)])
    assert list_kinds(review_case(tonsil_case)) == [("gtv-outside-ctv", "GTVp")]
    tonsil_case.import_structures([Roi("CTV70", apply_margin(primary, 5), kind=RoiKind.CTV)])
    (finding,) = review_case(tonsil_case).findings
    assert finding.subject == "GTVn" and "outside the 70 Gy CTVs" in finding.message


def test_underdosed_level_is_found_although_in_ctv(review_without):
    def compute_dose_gy(points_lps):
        return np.where((points_lps[..., 0] < 0) & (points_lps[..., 2] < 41), 40.0, 57.0)

    review = review_without(None, compute_dose_gy)
    assert list_kinds(review) == [("target-underdosed", "CTV_56"), ("level-underdosed", "R-IVa")]
    assert "D95 40.0 Gy against 56 Gy" in review.findings[1].message
    assert review.residual_by_dose.risk >= review.levels[Level.parse("R-IVa")].risk.risk


def test_gtv_dose_is_checked_against_plan_prescription(
    review_without, tonsil_case, neck_phantom, tmp_path
):
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 90, 7))
    write_plan(tmp_path / "RP.dcm", (70,))
    (finding,) = review_without(None, make_uniform_dose).findings
    assert finding.message == "GTVn is underdosed: D95 57.0 Gy against 70 Gy."


def test_level_outside_dose_grid_is_not_judged(review_without):
    review = review_without(None, make_uniform_dose, {"origin_lps": (-60, -70, 40.5)})
    assert review.alarms == () and ("not-assessed", "L-IVa") in list_kinds(review)
    assert Level.parse("L-IVa") not in review.dosed_levels
    assert "L-IVa (71 %), L-IVb (all)" in review.notes[-1]


@pytest.mark.parametrize(
    ("name", "dose_gy"),
    [
        ("CTV56", 56),
        ("CTVn_5400^L", 54),
        ("ctv 59,4 Gy", 59.4),
        ("CTV_59p4", 59.4),
        ("CTV2_6996", 69.96),
        ("CTV_5600_1", 56),
        ("CTV 35fx 70", 70),
        ("CTV 3", None),
        ("CTV 2019", None),
        ("CTV+20mm", None),
    ],
)
def test_dose_is_parsed_from_name(name, dose_gy):
    assert parse_named_dose_gy(name) == dose_gy


def test_ctvs_are_proposed_with_doses(tonsil_case, neck_phantom):
    small, large = (neck_phantom.make_sphere(38, -9, 90, radius) for radius in (6, 12))
    masks = {"CTV 1": small, "PTV 66": small, "PTV 54": large, "CTV 2": large, "CTV+3mm": large}
    masks |= dict.fromkeys(("CTV_old", "zCTV", "Parotid - CTV"), large)
    masks["CTV_Low"] = neck_phantom.make_sphere(-38, -9, 90, 6)
    tonsil_case.import_structures([Roi(n, mask, kind=RoiKind.OTHER) for n, mask in masks.items()])
    assert propose_ctvs(tonsil_case.snapshot()) == {"CTV 1": 66, "CTV 2": 54, "CTV_Low": 56}


@pytest.mark.parametrize(
    ("ctvs", "message"),
    [({}, "no CTV"), ({"CTV9": None}, "no structure called"), ({"ctv_56": 5600}, "0 to 100 Gy")],
)
def test_invalid_ctvs_are_refused(tonsil_case, neck_phantom, ctvs, message):
    tonsil_case.import_structures([make_ctv(neck_phantom, tonsil_case.selected)])
    with pytest.raises(InputError, match=message):
        review_case(tonsil_case, ctvs)
