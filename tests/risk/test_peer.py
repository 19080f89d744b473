"""Compare with lymph-model on random graphs, parameters and findings."""

import os
from itertools import permutations

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lymphplanner.risk.accuracy import DiagnosticAccuracy
from lymphplanner.risk.likelihood import Likelihood
from lymphplanner.risk.markov_chain import compute_evolution, compute_transition_matrix
from lymphplanner.risk.posterior import Evidence, Posterior, Prior
from lymphplanner.risk.spread import LEVELS, SIDES, Graph, Midline, ModelKind, SpreadModel
from tests.support.lymph_model import build_peer_model, build_peer_table, convert_peer_parameters

if not os.environ.get("CI"):
    pytest.importorskip("lymph", reason="install the `peers` extra")

SEEDS = st.integers(0, 2**32 - 1)


def generate_case(kind, three_states, seed):
    """Return a random model and its peer; Markov graphs may have cycles and backward arcs."""
    rng = np.random.default_rng(seed)
    levels = LEVELS[: rng.integers(2, 4 if three_states else 5)]
    arcs = [arc for arc in permutations(levels, 2) if rng.random() < 0.35]
    if kind is ModelKind.BAYESIAN_NETWORK:
        order = list(rng.permutation(levels))
        arcs = [(a, b) for a, b in arcs if order.index(a) < order.index(b)]
    steps, early = int(rng.integers(2, 12)), rng.uniform(0.1, 0.6)
    model = SpreadModel(kind, Graph(levels, tuple(arcs)), three_states, False, steps, early)
    values = rng.uniform(0.02, 0.7, (len(model.parameter_names), 1))
    scan = DiagnosticAccuracy(*rng.uniform(0.6, 0.99, 2), sees_microscopic=rng.random() < 0.5)
    peer = build_peer_model(model)
    peer.set_params(**convert_peer_parameters(model, values[:, 0]))
    modality_kind = "pathological" if scan.sees_microscopic else "clinical"
    peer.set_modality("scan", spec=scan.specificity, sens=scan.sensitivity, kind=modality_kind)
    calls = rng.choice([0, 1, np.nan], (model.side_count, len(levels), 12))
    weights = np.moveaxis(scan.compute_state_likelihoods(calls, model.state_count), 0, 2)
    return rng, model, values, peer, calls, weights


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "three_states"),
    [
        *((kind, False) for kind in ModelKind),
        (ModelKind.ONE_SIDED, True),
        (ModelKind.EVOLVING_MIDLINE, True),
    ],
)
@settings(max_examples=6, phases=[Phase.generate])
@given(seed=SEEDS)
def test_likelihood_and_risks_match_lymph_model(kind, three_states, seed):
    rng, model, values, peer, calls, weights = generate_case(kind, three_states, seed)
    t_category, midline = rng.integers(0, 5, 12), rng.integers(0, 3, 12)
    mode = {"mode": "BN" if kind is ModelKind.BAYESIAN_NETWORK else "HMM"}
    peer.load_patient_data(build_peer_table(model, calls, t_category, midline))
    actual = Likelihood(model, weights, t_category, midline)(values)[0]
    assert actual == pytest.approx(peer.likelihood(**mode), abs=1e-9)

    diagnosis = {
        side: {"scan": {n: bool(c) for n, c in zip(model.graph.levels, row, strict=True) if c == c}}
        for side, row in zip(SIDES, calls[..., 0], strict=False)
    }
    if model.has_midline:
        mode["midext"] = (False, True, None)[midline[0]]
    joint = peer.posterior_state_dist(
        given_diagnosis=diagnosis if model.side_count == 2 else diagnosis["ipsi"],
        t_stage="late" if t_category[0] > 2 else "early",
        **mode,
    )
    sides = [joint] if model.side_count == 1 else [joint.sum(axis=1), joint.sum(axis=0)]
    prior = Prior.from_components(
        model, [(compute_evolution(model, values), 1.0)], t_category[0], Midline(midline[0])
    )
    risks = Posterior(model, prior, Evidence(weights[..., :1])).compute_level_risks()[..., 0]
    np.testing.assert_allclose(risks, np.array(sides) @ (model.state_table > 0).T, atol=1e-11)


@settings(max_examples=10)
@given(seed=SEEDS, three_states=st.booleans())
def test_transition_matrix_matches_lymph_model(seed, three_states):
    _, model, values, peer, _, _ = generate_case(ModelKind.ONE_SIDED, three_states, seed)
    actual = compute_transition_matrix(model, values)[..., 0]
    np.testing.assert_allclose(actual, peer.transition_matrix(), atol=1e-12)
