"""The sublevels, covariates and unused inputs in the output of `lymphplanner risk`."""

import json

import pytest

from lymphplanner.cli.main import main

TONSIL = "risk --site tonsil --t-stage 3 --side left --positive L-II"


@pytest.fixture
def run_risk(capsys):
    def run_command(options):
        with pytest.raises(SystemExit) as exit_info:
            main(f"{TONSIL} {options}".split())
        assert exit_info.value.code == 0
        return capsys.readouterr().out

    return run_command


def test_json_lists_sublevels_and_unused_inputs(run_risk):
    summary = json.loads(run_risk("--json"))
    assert set(summary["sublevels"]) == {"Ia", "L-Ib", "R-Ib", "L-IIa", "L-IIb", "R-IIa", "R-IIb"}
    assert summary["sublevels"]["Ia"]["risk"] == summary["levels"]["Ia"]["risk"]
    assert "p16 status" in summary["risk_model"]["unused_inputs"]


def test_unstated_crossing_lies_between_both_answers(run_risk):
    lateral, unstated, crossing = (
        json.loads(run_risk(f"--json {option}"))
        for option in ("--no-crosses-midline", "", "--crosses-midline")
    )
    risks = [summary["levels"]["R-II"]["risk"] for summary in (lateral, unstated, crossing)]
    assert risks[0] < risks[1] < risks[2]
    assert 0 < unstated["risk_model"]["crossing_probability"] < 1
    assert lateral["risk_model"]["crossing_probability"] is None


def test_70_mm_node_raises_contralateral_risk(run_risk):
    small, large = (
        json.loads(run_risk(f"--json --left-nodes one,{size}"))["levels"]["R-II"]["risk"]
        for size in ("20mm", "70mm")
    )
    assert large > 1.3 * small
    text = run_risk("--left-nodes one,70mm")
    assert "N3 is included." in text
    assert "R-IIb" in text
