"""The clinical rules, through `lymphplanner risk`. No test pins a value of the risk model."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.anatomy.tumour import SITES, Laterality, Tumour
from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.suggestion import suggest
from lymphplanner.risk.findings import Findings
from tests.support.level_names import get_level_names, make_level_names

SMALL_NODE = "--left-nodes one,15mm,no-ene"
LATERAL = "--no-crosses-midline"


def test_extranodal_tonsil_selects_the_extended_ipsilateral_levels(run_risk):
    result = run_risk("tonsil", 2, "L-II", "--n-stage N2b --left-nodes 4cm,ene")
    assert get_level_names(result) == make_level_names(
        "Ib II III IVa Va Vb VIIa VIIb", "II III IVa"
    )
    assert get_level_names(result) <= get_level_names(result, "default")
    assert "R-Ib" not in get_level_names(result, "default")
    assert "guideline-one-sided" not in result["combinations"]


def test_retropharyngeal_nasopharynx_selects_both_upper_necks(run_risk):
    result = run_risk("nasopharynx", 3, "L-VIIa", "--n-stage N1")
    upper = "II III Va VIIa VIIb"
    assert (
        get_level_names(result)
        == get_level_names(result, "default")
        == make_level_names(upper, upper)
    )
    assert {entry["risk"] for entry in result["levels"].values()} == {None}
    assert result["combinations"]["risk-adapted"] is None
    assert result["combinations"]["default"]["residual_risk"] is None


def test_operated_lateral_tongue_keeps_its_negative_dissected_levels(run_risk):
    extra_options = (
        "--n-stage pN1 --post-operative --modality pathology --dissected L-Ib,L-II,L-III,L-Va"
    )
    result = run_risk("tongue", "pT2", "L-II", extra_options)
    assert get_level_names(result, "default") == make_level_names(
        "Ib II III IVa Va VIIb", "Ib II III IVa", "Ia"
    )
    assert result["combinations"]["default"]["reasons"]["L-Va"] == "dissected"
    assert result["combinations"]["risk-adapted"] is None
    assert "positive-margins" in result["questions"]


def test_early_glottis_has_no_elective_levels_at_any_threshold(run_risk):
    result = run_risk("glottis", 1, "none", "--level-threshold 0.001% --residual-threshold 0.001%")
    assert (
        get_level_names(result)
        == get_level_names(result, "default")
        == get_level_names(result, "risk-adapted")
        == set()
    )
    assert get_level_names(run_risk("glottis", 2, "none")) == make_level_names(
        "II III IVa", "II III IVa"
    )
    assert "R-III" in get_level_names(run_risk("glottis", 1, "none", "--equivocal L-III"))


def test_uncovered_site_has_no_guideline_or_risk_model(run_risk):
    result = run_risk("C76", 1, "L-II")
    assert result["combinations"]["guideline"] is result["combinations"]["risk-adapted"] is None
    assert result["risk_model"] is None
    assert get_level_names(result, "default") == {"L-II"}
    assert any("by hand" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("site", "positive", "extra_options", "left", "right", "midline"),
    [
        ("gum", "none", "", "Ib II III", "Ib II III", "Ia"),
        ("tongue", "none", "", "Ib II III IVa", "Ib II III IVa", "Ia"),
        ("gum", "L-III", SMALL_NODE, "Ib II III IVa", "Ib II III", "Ia"),
        ("gum", "L-Ib", "--n-stage 2b", "Ib II III IVa Va Vb", "Ib II III", "Ia"),
        ("buccal", "none", "", "Ib II III IX", "Ib II III", "Ia"),
        ("C01", "L-II", SMALL_NODE, "II III IVa", "II III IVa", ""),
        (
            "C01",
            "L-II",
            f"{SMALL_NODE} --condition anterior-level-ii",
            "Ib II III IVa",
            "II III IVa",
            "",
        ),
        ("C01", "L-IVa", SMALL_NODE, "II III IVa IVb", "II III IVa", ""),
        ("C01", "L-II,R-III", SMALL_NODE, "II III IVa", "Ib II III IVa Va Vb VIIa", ""),
        ("C10.3", "none", "", "II III IVa VIIa", "II III IVa VIIa", ""),
        ("C12", "none", "--condition piriform-apex", "II III IVa", "II III IVa", "VIa VIb"),
        ("C12", "L-III", SMALL_NODE, "Ib II III IVa Va Vb VIIa", "II III IVa", ""),
        (
            "C32.1",
            "L-III",
            "--n-stage N2b --condition no-ene",
            "II III IVa Va Vb",
            "II III IVa",
            "",
        ),
        (
            "C32.1",
            "L-III",
            "--n-stage N2b --condition ENE",
            "Ib II III IVa Va Vb",
            "II III IVa",
            "",
        ),
        ("C32.2", "none", "", "II III IVa", "II III IVa", "VIa VIb"),
        ("C11", "L-II", SMALL_NODE, "II III IVa Va Vb Vc VIIa VIIb", "II III Va VIIa VIIb", ""),
        (
            "C11",
            "L-II",
            "--left-nodes one,21mm,no-ene --equivocal R-III",
            "Ib II III IVa Va Vb Vc VIIa VIIb",
            "II III IVa Va Vb Vc VIIa VIIb",
            "",
        ),
    ],
)
def test_guideline_levels_match_the_reference_table(
    run_risk, site, positive, extra_options, left, right, midline
):
    assert get_level_names(run_risk(site, 2, positive, extra_options)) == make_level_names(
        left, right, midline
    )


def test_unstated_burden_selects_the_larger_volume_and_lists_the_assumption(run_risk):
    unstated, small = run_risk("C01", 2, "L-II"), run_risk("C01", 2, "L-II", SMALL_NODE)
    assert get_level_names(small) < get_level_names(unstated)
    assert any("larger volume" in command_line for command_line in unstated["assumed"])
    assert not any("larger volume" in command_line for command_line in small["assumed"])


def test_n1_reduces_oropharynx_levels_only_if_p16_negative(run_risk):
    stated = "--n-stage N1 --left-nodes no-ene"
    maybe = run_risk("C01", 2, "L-II", stated)
    assert "L-Va" in get_level_names(maybe) and "p16-negative" in maybe["questions"]
    negative = run_risk("C01", 2, "L-II", f"{stated} --p16 negative")
    assert "L-Va" not in get_level_names(negative) and "p16-negative" not in negative["questions"]
    assert negative == run_risk("C01", 2, "L-II", f"{stated} --condition p16-negative")
    assert "L-Va" in get_level_names(run_risk("C01", 2, "L-II", f"{stated} --p16 positive"))


def test_one_sided_combination_requires_a_small_lateral_tonsil(run_risk):
    result = run_risk("tonsil", 2, "L-II", f"{SMALL_NODE} {LATERAL}")
    assert get_level_names(result, "guideline-one-sided") == make_level_names("II III IVa")
    assert "R-II" in get_level_names(result, "default")
    for t, positive, extra_options in (
        (3, "none", LATERAL),
        (2, "none", ""),
        (2, "none", "--crosses-midline"),
        (2, "L-II", LATERAL),
        (2, "none", f"{LATERAL} --equivocal R-II"),
        (2, "none", f"{LATERAL} --condition posterior-wall"),
        (2, "none", f"{LATERAL} --condition soft-palate"),
        (2, "none", f"{LATERAL} --condition tongue-base"),
    ):
        assert (
            "guideline-one-sided"
            not in run_risk("tonsil", t, positive, extra_options)["combinations"]
        )


def test_questions_list_only_conditions_that_affect_the_levels(run_risk):
    assert set(run_risk("C32.1", 2, "none", LATERAL)["questions"]) == {"subglottic"}
    assert not run_risk("C32.2", 2, "none", LATERAL)["questions"]
    assert not run_risk("tongue", 2, "none", "--crosses-midline")["questions"]
    assert (
        "There is no subglottic or transglottic spread." in run_risk("C32.1", 2, "none")["assumed"]
    )
    denied = run_risk("C32.1", 2, "none", f"{LATERAL} --condition no-subglottic")
    assert not denied["questions"] and not any(
        "subglottic" in command_line for command_line in denied["assumed"]
    )


def test_risk_threshold_extends_only_risk_adapted_and_reports_unmodelled_levels(run_risk):
    result = run_risk("C01", 2, "none", "--level-threshold 0.000001")
    assert "L-Va" in get_level_names(result, "risk-adapted") - get_level_names(result, "default")
    guideline = result["combinations"]["guideline"]
    assert "L-V" in guideline["residual_covers"] and "L-IVb" in guideline["residual_leaves_out"]
    assert result["levels"]["L-II"]["validated"] and not result["levels"]["L-VIIa"]["validated"]
    assert run_risk("buccal", 2, "none")["combinations"]["default"]["draw_by_hand"] == ["L-IX"]


def test_spelling_variants_and_repeated_options_give_the_same_result(run_risk, run_cli):
    arguments = "--site", "Palatine Tonsil", "--side", "L", "--positive", "left ii;"
    _, out, _ = run_cli("risk --json --t-stage cT2 --positive l-iii", *arguments)
    assert json.loads(out) == run_risk("C09", 2, "L-II,L-III")


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("", "--positive"),
        ("--positive=", "No level is named"),
        ("--positive II", "Unknown level"),
        ("--positive none --site elbow", "Unknown site"),
        ("--positive none --n-stage N2b", "no level is positive"),
        ("--positive L-II --n-stage N0", "N0"),
        ("--positive L-II --n-stage N2c", "on the right"),
        ("--positive L-II --right-nodes one", "on the right"),
        ("--positive L-II --left-nodes 4", "Cannot read '4'"),
        ("--positive L-II --left-nodes 2,5cm", "Cannot read '2'"),
        ("--positive L-II --condition tall", "Unknown condition"),
        ("--positive L-II --equivocal L-II", "Two different findings"),
        ("--positive L-II --dissected L-II", "--post-operative"),
        ("--positive L-II --level-threshold 5", "0.05 or 5%"),
    ],
)
def test_invalid_options_report_their_cause(run_cli, command_line, cause):
    status, out, err = run_cli(f"risk --site C09 --t-stage 2 --side left {command_line}")
    assert status != 0 and not out and cause in err


def test_risk_command_does_not_import_large_libraries():
    script = (
        "import sys, atexit; from lymphplanner.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "main('risk --site C09 --t-stage 2 --side left --positive L-II'.split())"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "default: " in process.stdout and "numpy" in process.stderr.split()
    heavy = {"scipy", "pydicom", "SimpleITK", "onnxruntime", "matplotlib", "PySide6", "emcee"}
    assert not heavy & set(process.stderr.split())


tumours = st.builds(
    Tumour, st.sampled_from(SITES), st.integers(1, 4), st.sampled_from(Laterality), st.booleans()
)
positives = st.frozensets(st.sampled_from(PREDICTED_LEVELS), max_size=3)


@given(tumours, positives)
def test_mirrored_input_gives_mirrored_combinations(default_policy, tumour, positive):
    flipped = {Laterality.LEFT: Laterality.RIGHT, Laterality.RIGHT: Laterality.LEFT}
    side = flipped.get(tumour.laterality, tumour.laterality)
    mirror = Tumour(tumour.site, tumour.t_category, side, tumour.crosses_midline)
    one = suggest(Clinical(tumour, Findings.of(positive)), default_policy)
    other = suggest(
        Clinical(mirror, Findings.of(k.mirrored_level for k in positive)), default_policy
    )
    for name, option in one.combinations.items():
        assert positive <= option.levels
        assert {level.mirrored_level for level in option.levels} == other.combinations[name].levels


@pytest.mark.parametrize(
    ("extra_options", "cause"),
    [
        (f"{SMALL_NODE} --condition ene", "both stated and denied"),
        ("--left-nodes ene --condition no-ene", "both stated and denied"),
        ("--left-nodes several,7cm,1cm", "in two ways"),
        (f"{SMALL_NODE} --n-stage N2b", "make it cN1 "),
        ("--left-nodes several,4cm,no-ene --n-stage N3", "make it cN1-N2b "),
        ("--left-nodes 7cm,no-ene --n-stage N3b", "make it cN3 "),
    ],
)
def test_contradictory_burdens_are_rejected(run_cli, extra_options, cause):
    status, out, err = run_cli(
        f"risk --site tonsil --t-stage 2 --side left --positive L-II {extra_options}"
    )
    assert (status, out) == (1, "") and cause in err


def test_pn2a_does_not_exclude_extranodal_extension(run_risk):
    assert "no extranodal" in " ".join(
        run_risk("tongue", 2, "L-II", "--n-stage pN2b --post-operative")["assumed"]
    )
    operated = run_risk("tongue", 2, "L-II", "--n-stage pN2a --post-operative")
    assert "Left neck: extranodal extension" in " ".join(operated["assumed"])


def test_stated_subglottic_spread_ends_the_exemption_of_the_early_glottis(run_risk):
    assert not run_risk("glottis", 1, "none", LATERAL)["questions"]
    result = run_risk("glottis", 1, "none", "--condition subglottic")
    assert get_level_names(result) == make_level_names("II III IVa", "II III IVa", "VIa VIb")


def test_one_sided_combination_requires_contralateral_imaging(run_risk):
    assert "guideline-one-sided" in run_risk("tonsil", 2, "none", LATERAL)["combinations"]
    unseen = run_risk("tonsil", 2, "none", f"{LATERAL} --not-assessed R-II")
    assert "guideline-one-sided" not in unseen["combinations"]


def test_only_contralateral_nodes_produce_a_note(run_risk):
    assert "on the other side" in " ".join(run_risk("tonsil", 2, "R-II")["notes"])
    assert "on the other side" not in " ".join(run_risk("tonsil", 2, "L-II,R-II")["notes"])


@pytest.mark.parametrize("site", ["buccal", "gum", "fom", "tongue"])
def test_low_risk_unvalidated_level_is_added_last(run_risk, site):
    for name in ("default", "risk-adapted"):
        chosen = get_level_names(run_risk(site, 2, "none"), name)
        assert "R-VIIa" not in chosen or {"L-IVa", "L-Va", "R-IVa", "R-Va"} <= chosen
