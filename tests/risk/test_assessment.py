import itertools
import subprocess
import sys
from dataclasses import replace
from math import comb, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import ALL_LEVELS, PREDICTED_LEVELS, Level
from lymphplanner.anatomy.tumour import SITES, Laterality, Site, SiteGroup, Tumour
from lymphplanner.errors import InputError
from lymphplanner.risk.accuracy import ImagingAccuracy
from lymphplanner.risk.adaptive import SelectionRule, Thresholds, risk_adapted
from lymphplanner.risk.bundle import RiskModel, load_risk_model
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.findings import ExtraFinding, Findings, Modality, Status
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import Graph, ModelKind, SpreadModel

MODEL = load_risk_model()
TONSIL = Tumour(Site.parse("tonsil"), 2, Laterality.LEFT)
TUMOURS = st.builds(
    Tumour,
    st.sampled_from([site for site in SITES if MODEL.covers_site(site)]),
    st.integers(0, 4),
    st.sampled_from(Laterality),
    st.none() | st.booleans(),
)
POSITIVES = st.sets(st.sampled_from(PREDICTED_LEVELS), max_size=4)


def parse_levels(text):
    return {Level.parse(name) for name in text.split()}


def compute_risk(findings, name, tumour=TONSIL, model=MODEL):
    return model.assess(tumour, findings).level(Level.parse(name)).risk


def test_mixture_with_background_rates_matches_enumeration():
    """Enumerate all states of bilateral levels II and III, by the equations in docs/cohorts.md."""
    components = [(0.3, 0.05, 0.02, 0.01, 0.2, 0.5), (0.05, 0.1, 0.04, 0.03, 0.4, 0.6)]
    weights, sens, spec, base, stray, same, adjacent = (0.7, 0.3), 0.7, 0.9, 0.01, 0.03, 0.02, 0.04
    own, odds_ratios = 0.3, (2.0, 1.5)
    scan = (1, 0, 0, 0)

    def enumerate_side_states(b2, b3, t, steps):
        states = {(0, 0): 1.0}
        for _ in range(steps):
            after = dict.fromkeys(itertools.product((0, 1), repeat=2), 0.0)
            for x, y in itertools.product(states, after):
                q = (1 if x[0] else b2, 1 if x[1] else 1 - (1 - b3) * (1 - t) ** x[0])
                after[y] += states[x] * prod(q[v] if y[v] else 1 - q[v] for v in (0, 1))
            states = after
        return states

    prior = dict.fromkeys(itertools.product((0, 1), repeat=4), 0.0)
    for mixture_weight, (b2, b3, c2, c3, t, p) in zip(weights, components, strict=True):
        for step in range(11):
            time = comb(10, step) * p**step * (1 - p) ** (10 - step)
            ipsi, contra = (
                enumerate_side_states(b2, b3, t, step),
                enumerate_side_states(c2, c3, t, step),
            )
            for i, c in itertools.product(ipsi, contra):
                prior[i + c] += mixture_weight * time * ipsi[i] * contra[c]
    reach = [sum(p for x, p in prior.items() if any(x[s : s + 2])) for s in (0, 0, 2, 2)]
    unseeded = [(1 - base) * (1 - stray) ** r for r in reach]
    unseeded[1] *= (1 - same) * (1 - adjacent)
    unseeded[0] *= 1 - own
    truth = dict.fromkeys(prior, 0.0)
    for x, y in itertools.product(prior, prior):
        weight = prior[x] * (0.6 if y[2] else 0.2)  # The classifier's positive call on contra II.
        for v in range(4):
            positive_probability = sens if x[v] else 1 - spec
            weight *= positive_probability if scan[v] else 1 - positive_probability
            weight *= y[v] if x[v] else (1 - unseeded[v] if y[v] else unseeded[v])
            weight *= odds_ratios[v // 2] if y[v] and not scan[v] else 1
        truth[y] += weight

    def compute_joint_probability(*indices):
        return sum(p for y, p in truth.items() if any(y[v] for v in indices)) / sum(truth.values())

    fitted = PosteriorSamples(
        SpreadModel(ModelKind.TWO_SIDED, Graph.parse("II>III")),
        ("A", "B"),
        np.array(components)[..., None],
        {"C09": np.array(weights)[:, None]},
        ImagingAccuracy(
            *(np.full((2, 2, 1), value) for value in (sens, spec, base, stray, same, adjacent, own))
        ),
        {Covariate.N3: np.log(odds_ratios)[:, None]},
    )
    findings = Findings.of(parse_levels("R-II"))
    findings = findings.with_extra(ExtraFinding("classifier", Level.parse("L-II"), True, 0.6, 0.8))
    tumour = Tumour(Site.parse("C09"), 4, Laterality.RIGHT)
    assessment = RiskModel("", "", fitted, {"C09": 1}).assess(tumour, findings, n_category=3)
    for index, name in enumerate(("R-II", "R-III", "L-II", "L-III")):
        assert assessment.level(Level.parse(name)).risk == pytest.approx(
            compute_joint_probability(index), abs=1e-9
        )
    assert assessment.residual(parse_levels("R-II L-II")).risk == pytest.approx(
        compute_joint_probability(1, 3), abs=1e-9
    )


@pytest.mark.parametrize(
    ("side", "ipsilateral", "contralateral"), [("left", "L", "R"), ("right", "R", "L")]
)
def test_ipsilateral_risk_exceeds_contralateral_risk(side, ipsilateral, contralateral):
    tumour = Tumour(TONSIL.site, 2, Laterality(side))
    assert compute_risk(Findings.of(), f"{ipsilateral}-II", tumour) > 5 * compute_risk(
        Findings.of(), f"{contralateral}-II", tumour
    )


@given(TUMOURS, POSITIVES)
def test_mirrored_input_gives_mirrored_risks(tumour, positive):
    side = {"left": "right", "right": "left"}.get(tumour.laterality.value, "central")
    mirror = Tumour(tumour.site, tumour.t_category, Laterality(side), tumour.crosses_midline)
    original = MODEL.assess(tumour, Findings.of(positive))
    mirrored = MODEL.assess(mirror, Findings.of(level.mirrored_level for level in positive))
    for level in PREDICTED_LEVELS:
        if original.level(level) is not None:
            assert original.level(level).risk == pytest.approx(
                mirrored.level(level.mirrored_level).risk
            )
    assert {level.mirrored_level for level in risk_adapted(original).levels} == risk_adapted(
        mirrored
    ).levels


@given(TUMOURS, POSITIVES, st.sampled_from([0.02, 0.05, 0.2]), st.sampled_from([0.03, 0.1, 0.4]))
def test_risk_adapted_selection_satisfies_thresholds(tumour, positive, per_level, joint):
    assessment = MODEL.assess(tumour, Findings.of(positive))
    result = risk_adapted(assessment, Thresholds(per_level, joint))
    spared = [
        assessment.selectable_levels[level].risk
        for level in assessment.find_spared_levels(result.levels)
    ]
    assert positive <= result.levels
    assert max(spared, default=0) < per_level
    assert result.residual == assessment.residual(result.levels)
    assert result.residual.high < joint
    assert max(spared, default=0) - 1e-12 <= result.residual.risk <= sum(spared) + 1e-12
    index = [step.treated for step in result.steps].index(result.levels)
    if any(
        result.rules[level] is SelectionRule.RESIDUAL_RISK for level in result.steps[index].added
    ):
        assert result.steps[index - 1].residual.high >= joint
    assert set(result.reasons) == set(ALL_LEVELS)


def test_selection_includes_given_and_equivocal_levels():
    findings = Findings.of().with_status(Level.parse("R-Vc"), Status.EQUIVOCAL)
    result = risk_adapted(MODEL.assess(TONSIL, findings), given=parse_levels("VIb"))
    assert result.rules[Level.parse("R-Vc")] is SelectionRule.EQUIVOCAL
    assert result.rules[Level.parse("VIb")] is SelectionRule.GIVEN


def test_t1_glottis_selects_no_levels():
    glottis = Tumour(Site.parse("glottis"), 1, Laterality.LEFT)
    assert risk_adapted(MODEL.assess(glottis, Findings.of())).levels == set()


@pytest.mark.parametrize("model", [MODEL, MODEL.with_literature_accuracy()])
def test_three_negative_modalities_equal_most_accurate_one(model):
    scans = (Modality.CT, Modality.MRI, Modality.PET)
    findings = Findings()
    for modality in scans:
        findings = findings.with_status(ALL_LEVELS, Status.NEGATIVE, modality)
    best = min(compute_risk(Findings.of((), modality), "L-II", model=model) for modality in scans)
    assert compute_risk(findings, "L-II", model=model) == pytest.approx(best)


def test_risk_increases_with_merged_imaging_status():
    level = Level.parse("L-III")
    order = (Status.NEGATIVE, Status.EQUIVOCAL, Status.POSITIVE)
    risks = [compute_risk(Findings.of().with_status(level, status), "L-III") for status in order]
    assert risks[0] < risks[1] < risks[2]
    assert compute_risk(Findings.of().with_status(level, Status.NOT_ASSESSED), "L-III") > risks[0]
    on_pet = Findings.of().with_status(level, Status.POSITIVE, Modality.PET)
    assert compute_risk(on_pet, "L-III") == pytest.approx(risks[2])


def test_pathology_determines_only_dissected_levels():
    findings = Findings.of(parse_levels("L-II"), Modality.PATHOLOGY)
    findings = findings.with_status(parse_levels("L-III L-Va"), Status.NEGATIVE, Modality.PATHOLOGY)
    assert compute_risk(findings, "L-II") == pytest.approx(1)
    assert compute_risk(findings, "L-III") == pytest.approx(0, abs=1e-12)
    assert compute_risk(findings, "L-IVa") > 0.01
    assert compute_risk(findings, "L-Va") > 0.01, "Vb was not dissected"


def test_extra_finding_follows_bayes_rule():
    before = compute_risk(Findings.of(), "L-III")
    extra = ExtraFinding("three nodes", Level.parse("L-III"), False, 0.6, 1.0)
    after = compute_risk(Findings.of().with_extra(extra).with_extra(extra), "L-III")
    assert after == pytest.approx(0.4 * before / (0.4 * before + 1 - before), rel=0.02)


def test_contradictory_findings_raise_input_error():
    level = Level.parse("L-II")
    findings = Findings.of([level], Modality.PATHOLOGY)
    with pytest.raises(InputError, match="contradict"):
        MODEL.assess(TONSIL, findings.with_extra(ExtraFinding("perfect", level, False, 1, 1)))


def test_unmodelled_sites_and_levels_return_none():
    for site in SITES:
        expected = site.group not in (SiteGroup.NASOPHARYNX, SiteGroup.OTHER) and site.code != "C00"
        assessment = MODEL.assess(Tumour(site, 2, Laterality.LEFT), Findings.of())
        assert (assessment is not None) == expected, site
    assessment = MODEL.assess(TONSIL, Findings.of())
    assert all(
        assessment.level(level) is None for level in parse_levels("VIa L-IVb L-Vc R-VIIb L-IX")
    )
    assert parse_levels("VIa L-IVb") <= set(assessment.find_unmodelled_levels(parse_levels("VIb")))
    assert not parse_levels("VIb L-II") & set(
        assessment.find_unmodelled_levels(parse_levels("VIb"))
    )
    assert assessment.is_validated(Level.parse("L-II"))
    assert not assessment.is_validated(Level.parse("L-VIIa"))


@given(TUMOURS, POSITIVES)
def test_residual_risk_of_one_spared_level_equals_its_risk(tumour, positive):
    assessment = MODEL.assess(tumour, Findings.of(positive))
    for level in parse_levels("Ia L-Ib R-II L-Va R-Vb"):
        residual = assessment.residual(set(ALL_LEVELS) - {level})
        assert residual.risk == pytest.approx(assessment.level(level).risk, abs=1e-9)
    assert assessment.residual(ALL_LEVELS).high == pytest.approx(0, abs=1e-12)


def test_n3_raises_risks_only_in_node_positive_neck():
    findings, contralateral = Findings.of(parse_levels("L-II")), Level.parse("R-II")
    unknown, n1, n3 = (MODEL.assess(TONSIL, findings, n_category=n) for n in (None, 1, 3))
    assert unknown.model_levels == n1.model_levels
    assert n3.level(contralateral).risk > 1.3 * n1.level(contralateral).risk
    assert (n1.applied_covariates, n3.applied_covariates) == ((), (Covariate.N3,))
    assert MODEL.assess(TONSIL, Findings.of(), n_category=3).applied_covariates == ()
    with pytest.raises(InputError, match="n_category"):
        MODEL.assess(TONSIL, findings, n_category="N3")


def test_unused_inputs_follow_the_model():
    bundled = MODEL.assess(TONSIL, Findings.of()).unused_inputs
    assert {"p16 status", "node size", "extranodal extension"} <= set(bundled)
    assert "N category" not in bundled
    literature = MODEL.with_literature_accuracy().assess(TONSIL, Findings.of())
    assert "N category" in literature.unused_inputs


@pytest.mark.parametrize(("t_category", "lydata_frequency"), [(2, 4 / 158), (4, 18 / 50)])
def test_unstated_crossing_is_averaged_over_its_frequency(t_category, lydata_frequency):
    """Without findings or background rates, the law of total probability is exact."""
    model = MODEL.with_literature_accuracy()
    model = replace(model, fitted=model.fitted.to_point_estimate())
    unstated, lateral, crossing = (
        model.assess(replace(TONSIL, t_category=t_category, crosses_midline=crosses), Findings())
        for crosses in (None, False, True)
    )
    frequency, level = unstated.crossing_probability, Level.parse("R-II")
    assert frequency == pytest.approx(lydata_frequency, abs=0.03)
    assert lateral.crossing_probability is None
    assert unstated.level(level).risk == pytest.approx(
        frequency * crossing.level(level).risk + (1 - frequency) * lateral.level(level).risk
    )


def test_loading_model_imports_no_heavy_libraries():
    code = (
        "import sys, lymphplanner.risk.adaptive, lymphplanner.risk.bundle as b;"
        "b.load_risk_model();"
        "print([m for m in ('scipy', 'pandas', 'emcee', 'matplotlib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
