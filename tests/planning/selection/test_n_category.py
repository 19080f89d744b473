"""The N category against the TNM tables, written out row by row."""

from dataclasses import replace

import pytest

from lymphplanner.anatomy.levels import Side
from lymphplanner.anatomy.tumour import Laterality
from lymphplanner.errors import InputError
from lymphplanner.planning.checks.check import Severity
from lymphplanner.planning.clinical import Burden, Clinical, Intent
from lymphplanner.planning.selection.burden import resolve_side_burdens
from lymphplanner.planning.suggestion import suggest

OPERATED = "--post-operative"


@pytest.mark.parametrize(
    ("site", "positive", "nodes", "options", "expected"),
    [
        ("gum", "L-II", "one,30mm,no-ene", "", "N1"),
        ("gum", "L-II", "one,31mm,no-ene", "", "N2a"),
        ("gum", "L-II,L-III", "60mm,no-ene", "", "N2b"),
        ("gum", "L-II,R-II", "one,2cm", "--right-nodes one,1cm", "N2c"),
        ("gum", "Ia", "one,1cm", "", "N1"),
        ("gum", "L-II", "61mm", "", "N3a"),
        ("gum", "L-II", "4cm", "", "N2"),
        ("gum", "L-II", "one", "", None),
        ("gum", "L-II", "one,2cm,ene", "", "N1"),
        ("gum", "L-II", "one,2cm,ene", "--n-stage N3b", "N3b"),
        ("gum", "L-II", "one,2cm,ene", OPERATED, "N2a"),
        ("gum", "L-II", "one,4cm,ene", OPERATED, "N3b"),
        ("gum", "L-II", "several,2cm,ene", OPERATED, "N3b"),
        ("tonsil", "L-II,L-III", "5cm,ene", "--p16 positive", "N1"),
        ("tonsil", "L-II,L-III", "5cm,ene", "--p16 negative", "N2b"),
        ("tonsil", "L-II,L-III", "5cm,ene", "", None),
        ("tonsil", "L-II,L-III", "5cm,ene", "--p16 positive --edition 9", "N2"),
        ("tonsil", "L-II,R-II", "5cm", "--p16 positive --right-nodes 1cm", "N2"),
        ("tonsil", "L-II", "7cm", "--p16 positive", "N3"),
        ("tonsil", "L-II", "7cm,ene", f"--p16 positive {OPERATED} --nodes L-II=4/20", "N1"),
        ("tonsil", "L-II", "1cm", f"--p16 positive {OPERATED} --nodes L-II=5/20", "N2"),
        ("tonsil", "L-II", "one,no-ene", f"--p16 pos --edition 9 {OPERATED}", "N1a"),
        ("tonsil", "L-II", "no-ene", f"--p16 pos --edition 9 {OPERATED} --nodes L-II=3/9", "N1b"),
        ("tonsil", "L-II", "ene", f"--p16 pos --edition 9 {OPERATED} --nodes L-II=5/9", "N3"),
        ("unknown", "L-II,L-III", "4cm", "--p16 positive", "N1"),
        ("C11", "L-VIIa,R-VIIa", "1cm", "--right-nodes 1cm", "N1"),
        ("C11", "L-II,R-III", "2cm", "--right-nodes 1cm", "N2"),
        ("C11", "L-IVa", "1cm", "", "N3"),
        ("C11", "L-II", "2cm,ene", "--edition 9 --n-stage N3", "N3"),
        ("parotid", "L-II,L-III", "2cm,no-ene", "", "N2b"),
        ("parotid", "L-II", "no-ene", f"--edition 9 {OPERATED} --nodes L-II=3/9", "N1"),
        ("parotid", "L-II", "one,ene", "--edition 9", "N2"),
    ],
)
def test_derived_category_matches_the_table(run_risk, site, positive, nodes, options, expected):
    result = run_risk(site, 2, positive, f"--left-nodes {nodes} {options}")
    assert result["n_category"] == result["tumour"]["n_category"] == expected


def test_one_midline_node_of_a_central_tumour_is_n1(run_risk):
    nodes = "--left-nodes one,1cm --right-nodes one,1cm"
    assert run_risk("fom", 2, "Ia", nodes, side="central")["n_category"] == "N1"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("tonsil --positive L-II --left-nodes one,20mm --n-stage N2", "make it cN1 "),
        ("tonsil --positive L-II --left-nodes 7cm --n-stage N1", "make it cN3 "),
        ("tonsil --positive L-II --p16 positive --n-stage N2b", "make it cN1-N3 "),
        ("C32.1 --positive L-II,L-III --n-stage N1", "make it cN2b-N3a "),
        ("C32.1 --positive L-II,R-II --n-stage N2b", "make it cN2c-N3a "),
        ("C11 --positive L-II --n-stage N2", "make it cN1-N3 "),
        ("C11 --positive L-VIIa --left-nodes one,12mm --n-stage N3", "make it cN1 "),
        ("C11 --positive L-IVa --n-stage N1", "make it cN3 "),
        (f"gum --positive L-II --left-nodes ene --n-stage pN1 {OPERATED}", "make it pN2a-N3b "),
        ("tonsil --positive none --p16 maybe", "Unknown p16"),
        ("tonsil --positive none --edition 7", "Unknown TNM edition"),
        ("tonsil --positive none --p16 positive --condition p16-negative", "both positive and"),
        ("tonsil --positive none --crosses-midline --condition no-crosses-midline", "both stated"),
    ],
)
def test_contradicted_input_is_refused(run_cli, options, cause):
    status, out, err = run_cli(f"risk --t-stage 2 --side left --site {options}")
    assert (status, out) == (1, "") and cause in err


@pytest.mark.parametrize(
    ("intent", "category", "may_be_extranodal"),
    [
        *((Intent.DEFINITIVE, name, True) for name in ("N1", "N2", "N2a", "N2b", "N3a")),
        *((Intent.POST_OPERATIVE, name, True) for name in ("N2", "N2a", "N3", "cN1", "cN2b")),
        *((Intent.POST_OPERATIVE, name, False) for name in ("N1", "N2b", "N3a")),
    ],
)
def test_only_some_pathological_categories_exclude_extension(
    tonsil_case, intent, category, may_be_extranodal
):
    tonsil_case.set_condition("p16-negative", True)
    tonsil_case.set_intent(intent)
    tonsil_case.set_n_category(category)
    assert resolve_side_burdens(tonsil_case.clinical)[Side.LEFT].extranodal is may_be_extranodal


def test_case_and_suggest_refuse_a_contradicted_category(tonsil_case, default_policy):
    tonsil_case.set_n_category("N3")
    with pytest.raises(InputError, match="make it cN1 "):
        tonsil_case.set_burden(Side.LEFT, Burden(False, 20, False))
    clinical = tonsil_case.clinical
    assert not clinical.burdens
    with pytest.raises(InputError, match="no level is positive on the right"):
        suggest(Clinical(clinical.tumour, clinical.findings, n_category="N2c"), default_policy)


def test_correcting_the_side_discards_the_stated_category(tonsil_case):
    tonsil_case.set_n_category("N1")
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, t_category=3))
    assert tonsil_case.clinical.n_category == "N1"
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, laterality=Laterality.RIGHT))
    assert tonsil_case.clinical.n_category is None


def test_stored_contradiction_stops_the_export_and_takes_the_larger_volume(tonsil_case):
    expected_levels = tonsil_case.selected
    state = tonsil_case.state
    tonsil_case.store.state = replace(state, clinical=replace(state.clinical, n_category="N2c"))
    assert tonsil_case.selected == expected_levels
    assert any(
        check.severity is Severity.STOP and "N2c" in check.message for check in tonsil_case.checks()
    )
