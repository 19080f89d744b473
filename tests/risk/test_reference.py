"""Compare with every case in risk/reference.json."""

import json

import numpy as np
import pytest

from lymphplanner.risk.accuracy import DiagnosticAccuracy
from lymphplanner.risk.likelihood import Likelihood
from lymphplanner.risk.markov_chain import compute_evolution
from lymphplanner.risk.posterior import Evidence, Posterior, Prior
from lymphplanner.risk.spread import SIDES, Graph, Midline, ModelKind, SpreadModel

KINDS = {
    "unilateral_bn": ModelKind.BAYESIAN_NETWORK,
    "unilateral_hmm": ModelKind.ONE_SIDED,
    "unilateral_trinary": ModelKind.ONE_SIDED,
    "bilateral_hmm": ModelKind.TWO_SIDED,
    "midline_fixed": ModelKind.FIXED_MIDLINE,
    "midline_evolving": ModelKind.EVOLVING_MIDLINE,
}
T_CATEGORY = {None: 2, "early": 2, "late": 3}
MIDLINE = {False: Midline.LATERAL, True: Midline.CROSSING, None: Midline.UNKNOWN}


def build_model(stored):
    given = stored["parameters"]
    times = given.get("time_binomial_p", {})
    model = SpreadModel(
        KINDS[stored["type"]],
        Graph(tuple(stored["levels"]), tuple(map(tuple, stored["arcs"]))),
        three_states=stored["type"] == "unilateral_trinary",
        max_time=stored.get("max_time", 10),
        early_p=times.get("early", 0.3),
    )
    values = {
        **{f"b {s} {k}": v for s in SIDES for k, v in given.get(f"tumour_to_{s}", {}).items()},
        **{f"t {arc}": value for arc, value in given["level_to_level"].items()},
        "p late": times.get("late"),
        "micro": given.get("micro_factor"),
        "growth": given.get("growth"),
        "mixing": given.get("mixing"),
        "crossing": given.get("midline_probability"),
    }
    return model, np.array([[values[name]] for name in model.parameter_names], dtype=float)


def compute_weights(model, modalities, findings):
    """Convert `findings[side][modality][level]` to likelihoods `[side, level, state]`."""
    weights = np.ones((2, len(model.graph.levels), model.state_count))
    for side, name in enumerate(SIDES):
        for modality, level_findings in findings.get(name, {}).items():
            stored = modalities[modality]
            test = DiagnosticAccuracy(
                stored["sensitivity"], stored["specificity"], stored["kind"] == "pathological"
            )
            calls = np.array(
                [level_findings.get(level) for level in model.graph.levels], dtype=float
            )
            weights[side] *= test.compute_state_likelihoods(calls, model.state_count).T
    return weights


def compute_risk_errors(reference, case):
    stored = reference["models"][case["model"]]
    model, parameters = build_model(stored)
    midline = MIDLINE[case.get("midline_extension")]
    if stored.get("central_model") and case.get("central"):
        midline = Midline.CENTRAL
    prior = Prior.from_components(
        model, [(compute_evolution(model, parameters), 1.0)], T_CATEGORY[case["t_group"]], midline
    )
    weights = compute_weights(model, reference["modalities"], case["findings"])
    posterior = Posterior(model, prior, Evidence(weights[..., None]))
    risks, levels = posterior.compute_level_risks(), model.graph.levels
    for side, expected in case["expected"]["risk"].items():
        for level, value in expected.items():
            yield risks[SIDES.index(side), levels.index(level), 0] - value
    if "risk_any_in_level_set" in case["expected"]:
        level_mask = np.array([np.isin(levels, case["level_set"].get(side, [])) for side in SIDES])
        yield (
            posterior.compute_joint_risk(level_mask)[0] - case["expected"]["risk_any_in_level_set"]
        )


def compute_likelihood_errors(reference, case):
    model, parameters = build_model(reference["models"][case["model"]])
    cohort = reference["cohorts"][case["cohort"]]
    rows = [dict(zip(cohort["columns"], row, strict=True)) for row in cohort["rows"]]

    def parse_findings(row, side):
        return {
            modality: {
                level: {"1": True, "0": False, "?": None}[mark]
                for level, mark in zip(cohort["pattern_levels"], row[column], strict=True)
            }
            for modality in cohort["modalities"]
            if (column := f"{modality}/{side}") in row
        }

    weights = [
        compute_weights(
            model, reference["modalities"], {side: parse_findings(row, side) for side in SIDES}
        )
        for row in rows
    ]
    likelihood = Likelihood(
        model,
        np.stack(weights, axis=-1),
        np.array([T_CATEGORY[row["t_group"]] for row in rows]),
        np.array([MIDLINE[row.get("midline_extension")] for row in rows]),
        np.array([row["count"] for row in rows], dtype=float),
    )
    yield likelihood(parameters)[0] - case["expected"]["log_likelihood"]


@pytest.mark.reference
def test_all_reference_cases_match(shared_data):
    reference = json.loads((shared_data / "risk" / "reference.json").read_text(encoding="utf-8"))
    checks = {"risk": compute_risk_errors, "log_likelihood": compute_likelihood_errors}
    errors = {
        case["id"]: np.abs(list(checks[case["kind"]](reference, case))).max()
        for case in reference["cases"]
    }
    print(f"{len(errors)} cases, largest difference {max(errors.values()):.1e}")
    assert {name: error for name, error in errors.items() if not error <= 1e-9} == {}
