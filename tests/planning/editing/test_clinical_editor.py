"""Commands that change the clinical details and the level overrides."""

from dataclasses import replace

import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.planning.clinical import Burden
from lymphplanner.planning.selection.overrides import MissingReasonError
from lymphplanner.risk.findings import Status

parse_level = Level.parse


def test_unstated_findings_are_not_treated_as_n0(segmented_case):
    segmented_case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    assert (
        segmented_case.suggestion is None
        and not segmented_case.selected
        and not segmented_case.targets
    )
    segmented_case.set_positive("none")
    assert parse_level("R-III") in segmented_case.selected


def test_excluding_a_positive_level_requires_a_reason(tonsil_case):
    with pytest.raises(MissingReasonError):
        tonsil_case.tick(parse_level("L-II"), False, "  ")
    tonsil_case.choose("R-II")
    assert tonsil_case.selected == {parse_level("L-II"), parse_level("R-II")}
    tonsil_case.tick(parse_level("L-II"), False, "irradiated before")
    assert tonsil_case.selected == {parse_level("R-II")}
    assert any(
        "L-II is not treated" in d and "irradiated before" in d for d in tonsil_case.departures
    )


def test_new_finding_discards_exclusions_on_its_side(tonsil_case):
    for name in ("R-III", "R-IVa", "L-IVa"):
        tonsil_case.tick(parse_level(name), False)
    assert len(tonsil_case.departures) == 3
    tonsil_case.mark(parse_level("R-III"), Status.EQUIVOCAL)
    assert tonsil_case.snapshot().level_selection.omitted_levels == {parse_level("L-IVa")}


def test_laterality_change_discards_level_overrides(tonsil_case):
    tonsil_case.tick(parse_level("R-II"), False)
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, laterality=Laterality.RIGHT))
    assert parse_level("R-II") in tonsil_case.selected


def test_new_positive_level_discards_the_stated_burden(tonsil_case):
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, crosses_midline=False))
    tonsil_case.set_burden(Side.LEFT, Burden(False, 15, False))
    tonsil_case.choose("guideline-one-sided")
    assert {level.side for level in tonsil_case.selected} == {
        Side.LEFT
    } and not tonsil_case.departures
    tonsil_case.mark(parse_level("L-III"), Status.POSITIVE)
    assert not tonsil_case.clinical.burdens
    assert (
        tonsil_case.snapshot().combination_name == "default"
        and {parse_level("R-II"), parse_level("L-Vb")} <= tonsil_case.selected
    )
