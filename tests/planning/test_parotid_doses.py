"""Parotid dose estimates of a case."""

import pytest

from lymphplanner import Case, Laterality, Side, Site, Tumour, open_ct
from lymphplanner.planning.parotid_doses import describe_parotid_estimate, estimate_parotid_doses
from lymphplanner.planning.summary import build_plan_summary


@pytest.fixture(scope="module")
def demo_snapshot(demo_directory, demo_segmentation):
    case = Case(open_ct(demo_directory))
    case.editor.accept_segmentation(demo_segmentation)
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    case.set_positive("L-II")
    return case.snapshot()


def test_sparing_the_right_neck_lowers_only_the_right_parotid(demo_snapshot):
    left_levels = {level for level in demo_snapshot.selected if level.side is Side.LEFT}
    bilateral = estimate_parotid_doses(demo_snapshot, demo_snapshot.selected)
    unilateral = estimate_parotid_doses(demo_snapshot, left_levels)
    assert unilateral[Side.RIGHT].high_gy < bilateral[Side.RIGHT].low_gy
    assert unilateral[Side.LEFT].mean_gy == pytest.approx(bilateral[Side.LEFT].mean_gy, abs=0.1)
    assert bilateral[Side.LEFT].mean_gy > bilateral[Side.RIGHT].mean_gy
    assert "primary has no target" in describe_parotid_estimate(demo_snapshot)


def test_plan_summary_lists_the_estimates(demo_snapshot):
    expected = estimate_parotid_doses(demo_snapshot, demo_snapshot.selected)[Side.LEFT]
    summary = build_plan_summary(demo_snapshot)
    assert summary["selection"]["parotid_estimates"]["L"]["mean_gy"] == round(expected.mean_gy, 1)
    assert summary["combinations"]["guideline"]["parotid_estimates"].keys() == {"L", "R"}


def test_a_case_without_parotids_has_no_estimate(tonsil_case):
    assert estimate_parotid_doses(tonsil_case.snapshot(), tonsil_case.selected) == {}
