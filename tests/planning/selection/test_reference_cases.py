"""The reference patients, the further sites, and the limits of the risk-adapted combination."""

from dataclasses import replace
from pathlib import Path

import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.planning.clinical import Burden, Clinical, Intent
from lymphplanner.planning.protocol import load_protocol
from lymphplanner.planning.selection.risk_rules import CONSIDER_RISK, TREAT_RISK
from lymphplanner.planning.suggestion import suggest
from lymphplanner.reports.plan_report import write_report
from lymphplanner.risk.findings import Findings
from tests.support.level_names import get_level_names, make_level_names
from tests.support.pdf import read_pdf_pages

LATERAL = "--no-crosses-midline"
SMALL_NODE = "--left-nodes one,15mm,no-ene"
JUGULAR = "II III IVa"
EXTENDED = "Ib II III IVa Va Vb VIIa VIIb"
UPPER_NECK, WHOLE_NECK = "II III Va VIIa VIIb", "II III IVa Va Vb Vc VIIa VIIb"


@pytest.mark.parametrize("options", [LATERAL, ""])
@pytest.mark.parametrize("site", ["tonsil", "C01"])
def test_node_negative_oropharynx_default_is_the_guideline(run_risk, site, options):
    result = run_risk(site, 2, "none", options)
    expected = make_level_names(JUGULAR, JUGULAR)
    assert get_level_names(result, "default") == get_level_names(result) == expected
    assert ("crosses-midline" in result["questions"]) == (not options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--n-stage N2b --left-nodes 4cm,ene", "extranodal extension"),
        ("--n-stage N3", "a node over 60 mm or extranodal extension"),
        ("--n-stage N3 --p16 positive", "a node over 60 mm"),
        ("--left-nodes 70mm,ene", "a node over 60 mm and extranodal extension"),
        ("--post-operative", "an operated neck"),
    ],
)
def test_risk_adapted_is_withheld_with_its_reason(run_risk, options, reason):
    result = run_risk("tonsil", 2, "L-II", f"{LATERAL} {options}")
    assert result["combinations"]["risk-adapted"] is None
    assert any(note.endswith(f"does not cover {reason}.") for note in result["notes"])
    assert get_level_names(result) == make_level_names(EXTENDED, JUGULAR)


@pytest.mark.parametrize(
    ("site", "options", "is_lateralised"),
    [
        ("tonsil", LATERAL, True),
        ("tonsil", "", False),
        ("tonsil", "--crosses-midline", False),
        ("tonsil", f"{LATERAL} --condition posterior-wall", False),
        ("C01", LATERAL, False),
        ("C10.3", LATERAL, False),
    ],
)
def test_risk_adapted_spares_a_side_only_if_lateralised(run_risk, site, options, is_lateralised):
    thresholds = "--level-threshold 99% --residual-threshold 99%"
    result = run_risk(site, 2, "L-II", f"{SMALL_NODE} {options} {thresholds}")
    expected = {"L-II"} if is_lateralised else {"L-II", "R-II"}
    assert get_level_names(result, "risk-adapted") == expected


def test_n1_supraglottis_spares_level_ia(run_risk):
    assert "Ia" not in get_level_names(run_risk("C32.1", 3, "L-II", "--n-stage N1"), "default")
    result = run_risk("C32.1", 3, "L-II", f"--n-stage N1 --condition no-ene {LATERAL}")
    assert get_level_names(result) == make_level_names(JUGULAR, JUGULAR)


@pytest.mark.parametrize(
    ("site", "positive"),
    [("tonsil", "L-II"), ("gum", "L-Ib,L-II"), ("C32.1", "L-II,L-III,L-IVa"), ("C12", "L-IVa")],
)
def test_default_adds_from_ten_percent_and_marks_from_five(run_risk, site, positive):
    result = run_risk(site, 4, positive, SMALL_NODE)
    outside = {
        name: entry["risk"]
        for name, entry in result["levels"].items()
        if entry["risk"] is not None and name not in get_level_names(result)
    }
    added = get_level_names(result, "default") - get_level_names(result)
    assert (CONSIDER_RISK, TREAT_RISK) == (0.05, 0.10)
    assert added == {name for name, risk in outside.items() if risk >= 0.10}
    assert set(result["consider"]) == {k for k, risk in outside.items() if 0.05 <= risk < 0.10}


def test_nasopharynx_spares_a_lower_neck_only_if_imaged_and_clear(run_risk):
    result = run_risk("C11", 3, "L-II", f"--n-stage N1 {SMALL_NODE}")
    whole_neck = make_level_names(WHOLE_NECK, WHOLE_NECK)
    assert get_level_names(result, "default") == make_level_names(WHOLE_NECK, UPPER_NECK)
    assert get_level_names(result, "whole-neck") == whole_neck
    for finding in ("--not-assessed R-IVa", "--not-assessed R-III", "--equivocal R-II"):
        assert get_level_names(run_risk("C11", 3, "L-II", f"{SMALL_NODE} {finding}")) == whole_neck


def test_operated_pn2_tongue_keeps_extension_open(run_risk):
    result = run_risk("tongue", "pT2", "L-II", "--post-operative --n-stage pN2 --dissected L-Ib")
    assert get_level_names(result) == make_level_names(
        "Ib II III IVa Va Vb VIIb", "Ib II III IVa", "Ia"
    )
    assert "Left neck: several nodes, extranodal extension (not" in " ".join(result["assumed"])
    assert "ene" in result["questions"] and result["staging"]["label"] == "pN2"


@pytest.mark.parametrize(
    ("category", "has_boost"), [("pN2", True), ("pN2a", True), ("pN2b", False)]
)
def test_pn2_keeps_the_66_gy_target(tonsil_case, category, has_boost):
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, site=Site.parse("tongue")))
    tonsil_case.set_intent(Intent.POST_OPERATIVE)
    tonsil_case.set_n_category(category)
    assert (66 in {target.dose_gy for target in tonsil_case.targets}) == has_boost


def test_released_protocol_gains_sided_questions_and_the_posterior_wall_limit(default_policy):
    protocol = load_protocol(Path(__file__).parents[2] / "released" / "0.1.0" / "protocol.toml")
    policy = replace(default_policy, protocol=protocol)
    clinical = Clinical(
        Tumour(Site.parse("tonsil"), 2, Laterality.LEFT, False),
        Findings.of([Level.parse("L-II")]),
        {Side.LEFT: Burden(False, 15, False)},
    )
    suggestion = suggest(clinical, policy)
    assert "left-anterior-level-ii" in {question.key for question in suggestion.questions}
    assert "guideline-one-sided" in suggestion.combinations
    involved = replace(clinical, conditions={"posterior-wall": True})
    assert "guideline-one-sided" not in suggest(involved, policy).combinations


def test_operated_positive_pharynx_adds_the_retropharyngeal_level(run_risk):
    result = run_risk("tonsil", 1, "L-III", f"--post-operative {SMALL_NODE}")
    assert get_level_names(result) == make_level_names(f"{JUGULAR} VIIa", JUGULAR)


@pytest.mark.parametrize("site", ["tonsil", "C32.1"])
def test_node_question_belongs_to_its_side(run_risk, site):
    nodes = f"{SMALL_NODE} --right-nodes one,1cm,no-ene"
    result = run_risk(site, 2, "L-II,R-II", f"{nodes} --condition right-anterior-level-ii")
    assert get_level_names(result) == make_level_names(JUGULAR, f"Ib {JUGULAR}")
    assert [key for key in result["questions"] if "anterior" in key] == ["left-anterior-level-ii"]


@pytest.mark.parametrize(
    ("site", "positive", "options", "is_offered"),
    [
        ("tongue", "L-II", SMALL_NODE, True),
        ("tongue", "L-II", "--left-nodes one,4cm,no-ene", False),
        ("tongue", "none", "--condition near-midline", False),
        ("gum", "L-II", "--left-nodes one,4cm,no-ene", True),
        ("gum", "L-II", "--left-nodes several,1cm,no-ene", False),
        ("C05", "none", "", False),
    ],
)
def test_one_side_is_an_option_for_lateral_oral_tumours(
    run_risk, site, positive, options, is_offered
):
    result = run_risk(site, 2, positive, f"{LATERAL} {options}")
    assert ("guideline-one-sided" in result["combinations"]) == is_offered


def test_unknown_primary_offers_one_side_only_for_one_node(run_risk):
    one = run_risk("unknown", 0, "L-II", SMALL_NODE)
    assert get_level_names(one, "default") == make_level_names(JUGULAR, JUGULAR)
    assert get_level_names(one, "guideline-one-sided") == make_level_names(JUGULAR)
    assert "(ASCO 2020, read)" in " ".join(one["notes"])
    assert one["combinations"]["default"]["reasons"]["R-II"].endswith("unverified)")
    several = run_risk("unknown", 0, "L-II", "--left-nodes several,2cm,no-ene")
    assert get_level_names(several, "default") == make_level_names(EXTENDED, JUGULAR)
    assert "guideline-one-sided" not in several["combinations"]


@pytest.mark.parametrize(
    ("site", "t", "positive", "options", "left", "right", "midline"),
    [
        ("C07", 2, "none", "", "Ib II III", "", ""),
        ("C07", 2, "none", "--condition low-grade", "", "", ""),
        ("C07", 3, "none", "--condition low-grade", "Ib II III", "", ""),
        ("C08.0", 3, "none", "", "Ib II III", "", "Ia"),
        ("C07", 1, "L-II", SMALL_NODE, "Ib II III IVa Va Vb", "", ""),
        ("C31.0", 2, "none", LATERAL, "", "", ""),
        ("C31.0", 3, "none", f"{LATERAL} --condition cheek", "Ib II III IX", "", ""),
        ("C30", 4, "none", "", "Ib II III", "Ib II III", ""),
        ("C30", 2, "L-II", f"{LATERAL} {SMALL_NODE}", "Ib II III IVa VIIa", "", ""),
        ("C44.3", 3, "none", LATERAL, "Ib II VIII", "", ""),
        ("scalp", 3, "none", LATERAL, "II Va Vb VIII Xa Xb", "", ""),
        ("skin", 3, "none", LATERAL, "Ib II Va Vb VIII Xa Xb", "", ""),
        ("C80", 0, "L-II", f"{SMALL_NODE} --condition nasopharynx-suspected",
         "II III IVa Va Vb VIIa", "II III IVa Va Vb VIIa", ""),
    ],
)  # fmt: skip
def test_further_sites_have_rules_and_no_risk(
    run_risk, site, t, positive, options, left, right, midline
):
    result = run_risk(site, t, positive, options)
    assert get_level_names(result, "default") == make_level_names(left, right, midline)
    assert {entry["risk"] for entry in result["levels"].values()} == {None}


def test_every_bundled_source_has_a_strength(default_policy):
    assert default_policy.protocol.strengths.keys() == default_policy.protocol.sources.keys()


def test_risk_adapted_asks_for_a_reason(tonsil_case, run_cli, tmp_path):
    def is_reason_requested():
        return any("with a reason" in check.message for check in tonsil_case.checks())

    tonsil_case.choose("risk-adapted")
    assert is_reason_requested()
    tonsil_case.choose("risk-adapted", "in a trial")
    assert not is_reason_requested()
    options = "--site C09 --t-stage 2 --side left --positive L-II --select risk-adapted"
    status, _, err = run_cli(f"plan {options}", tmp_path, "-o", tmp_path / "out")
    assert status == 1 and "--reason" in err


def test_report_lists_staging_additions_and_the_reason(tonsil_case, tmp_path):
    tonsil_case.set_tumour(replace(tonsil_case.clinical.tumour, p16=True))
    tonsil_case.set_n_category("N1", edition=9)
    tonsil_case.choose("risk-adapted", "in a trial")
    tonsil_case.tick(Level.parse("R-Vc"), True, "scar")
    write_report(tmp_path / "report.pdf", tonsil_case)
    text = " ".join(" ".join(read_pdf_pages(tmp_path / "report.pdf")).split())
    for phrase in (
        "p16-positive",
        "cN1 (stated, TNM 9)",
        "(in a trial)",
        "Added to the guideline: R-Vc (ticked by the user: scar)",
    ):
        assert phrase in text
