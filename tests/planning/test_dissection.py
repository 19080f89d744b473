import json

import pytest
from scipy import stats

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.nodes.staging.parameter_sets import load_neck_level_parameters
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.schemas import SUFFIX
from lymphplanner.planning.clinical import Burden, Intent
from lymphplanner.planning.dissection import parse_counts, set_counts

L_III = Level.parse("L-III")
RISK = "risk --site tongue --t-stage 2 --side left --positive L-II --post-operative --json"


@pytest.fixture
def operated_case(tonsil_case):
    tonsil_case.set_intent(Intent.POST_OPERATIVE)
    return tonsil_case


def compute_risk(case, level, counts=None):
    set_counts(case, parse_counts(counts) if counts else {})
    return case.suggestion.assessment.level(Level.parse(level)).risk


def test_risk_decreases_with_negative_node_count(operated_case):
    prior, other_side = compute_risk(operated_case, "L-III"), compute_risk(operated_case, "R-III")
    risks = [compute_risk(operated_case, "L-III", f"L-III=0/{nodes}") for nodes in (0, 2, 8, 30)]
    assert prior == risks[0] > risks[1] > risks[2] > risks[3] > 0
    spread = load_neck_level_parameters().levels["III"].spread
    missed = stats.betabinom.pmf(0, 8, spread.alpha, spread.beta)
    assert risks[2] == pytest.approx(prior * missed / (1 - prior + prior * missed), rel=0.03)
    assert compute_risk(operated_case, "R-III", "L-III=0/30") > 0.5 * other_side


def test_sublevel_counts_are_summed_and_partial_counts_ignored(operated_case):
    assert compute_risk(operated_case, "L-Vb", "L-Va=0/9") == compute_risk(operated_case, "L-Vb")
    assert compute_risk(operated_case, "L-Ib", "Ia=0/4") == compute_risk(operated_case, "L-Ib")
    full_level_risk = compute_risk(operated_case, "L-Vb", "L-Va=0/9 L-Vb=0/0")
    assert (
        compute_risk(operated_case, "L-Vb", "L-Va=0/4 L-Vb=0/5")
        == full_level_risk
        < compute_risk(operated_case, "L-Vb")
    )


def test_positive_count_sets_and_clears_level_status(operated_case):
    operated_case.set_burden(Side.LEFT, Burden(False, 20, False))
    set_counts(operated_case, {L_III: NodeCount(9, 2)})
    assert L_III in operated_case.clinical.positive_levels
    assert operated_case.clinical.burdens[Side.LEFT] == Burden(several=True)
    operated_case.set_positive("none")
    assert operated_case.clinical.positive_levels == {L_III}
    set_counts(operated_case, {L_III: NodeCount(9, 0)})
    assert not operated_case.clinical.positive_levels
    set_counts(operated_case, {})
    assert not operated_case.clinical.operated_levels


def test_counted_levels_are_selected_flagged_and_saved(operated_case, tmp_path):
    level = Level.parse("R-Vc")
    assert level not in operated_case.selected
    set_counts(operated_case, {level: NodeCount(20), L_III: NodeCount(4)})
    assert level in operated_case.selected
    assert any(
        "operated necks" in c.message and "R-Vc" in c.message for c in operated_case.checks()
    )
    operated_case.save(tmp_path / f"case{SUFFIX}")
    reopened = Case.open(tmp_path / f"case{SUFFIX}")
    assert (
        reopened.clinical == operated_case.clinical and reopened.residual == operated_case.residual
    )


def test_definitive_case_ignores_node_counts(operated_case):
    before = compute_risk(operated_case, "L-III")
    compute_risk(operated_case, "L-III", "L-III=0/30")
    operated_case.set_intent(Intent.DEFINITIVE)
    assert operated_case.suggestion.assessment.level(L_III).risk == before
    with pytest.raises(InputError, match="post-operative"):
        set_counts(operated_case, {L_III: NodeCount(3)})


def test_parse_counts_accepts_format_variants():
    expected = {Level.parse("L-II"): NodeCount(12, 1), Level.parse("Ia"): NodeCount(3, 0)}
    for text in ("L-II=1/12,Ia=0/3", " left ii: 1 / 12; ia 0 of 3 ", "l-II 1/12 IA 0/3,"):
        assert parse_counts(text) == expected


def test_cli_node_count_reduces_pathology_sensitivity(run_cli):
    def get_level_iii_risk(options):
        return json.loads(run_cli(f"{RISK} {options}")[1])["levels"]["L-III"]["risk"]

    certain = "--modality pathology --dissected L-II,L-III"
    assert (
        get_level_iii_risk(f"{certain} --nodes L-III=0/3")
        > get_level_iii_risk("--nodes L-III=0/25")
        > 1e-4
    )
    assert get_level_iii_risk(certain) < 1e-4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--nodes L-II=12/1", "L-II: More nodes are positive"),
        ("--nodes L-II=12", "not a node count"),
        ("--nodes L-II=1/12.5", "not a node count"),
        ("--nodes L-II=1/4 --nodes L-II=1/5", "two node counts"),
        ("--nodes L-II=0/4 --modality pathology", "positive on pathology"),
        ("--nodes L-II=3/4 --left-nodes one", "several are counted"),
    ],
)
def test_cli_rejects_invalid_node_counts(run_cli, options, cause):
    status, _, error = run_cli(f"{RISK} {options}")
    assert status == 1 and cause in error
