"""Sublevel risks: their fit, their use of findings, and models that have none."""

import csv
import itertools
from dataclasses import replace
from math import prod

import numpy as np
import pytest

from lymphplanner.anatomy.levels import ALL_LEVELS, Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.risk.adaptive import risk_adapted
from lymphplanner.risk.bundle import RiskModel, load_risk_model
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.crossing import estimate_crossing
from lymphplanner.risk.findings import Findings, Modality, Status
from lymphplanner.risk.level_mapping import ModelLevel
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import Graph, ModelKind, SpreadModel
from lymphplanner.risk.sublevel_fit import fit_sublevels, predict_sublevel_risks
from lymphplanner.risk.sublevels import FEATURES, SublevelModel

MODEL = load_risk_model()
IA, LEFT_IB, LEFT_II = map(Level.parse, ("Ia", "L-Ib", "L-II"))
POSITIVE_II = Findings.of([LEFT_II])


def assess_site(site, findings=POSITIVE_II, model=MODEL):
    return model.assess(Tumour(Site.parse(site), 2, Laterality.LEFT, False), findings)


def read_rows(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return read_cohorts([path])


def test_sublevel_risks_match_enumeration():
    """Enumerate the sublevels of bilateral level I, after one time step and a negative FNA."""
    rates, shares, time_p = (0.5, 0.2), (0.2, 0.7, 0.1), 0.3
    patterns = [(0, 0), (1, 0), (0, 1), (1, 1)]
    weights = {}
    for ipsi, contra in itertools.product(range(4), repeat=2):
        after_step = prod(
            rate * shares[state - 1] if state else 1 - rate
            for rate, state in zip(rates, (ipsi, contra), strict=True)
        )
        prior = time_p * after_step + (1 - time_p) * (ipsi == contra == 0)
        (ipsi_a, left_ib), (contra_a, right_ib) = patterns[ipsi], patterns[contra]
        key = (max(ipsi_a, contra_a), left_ib, right_ib)
        weights[key] = weights.get(key, 0) + prior * (0.2 if left_ib else 0.98)

    def compute_expected(*indices):
        involved = sum(w for key, w in weights.items() if any(key[i] for i in indices))
        return pytest.approx(involved / sum(weights.values()), abs=1e-9)

    coefficients = np.zeros((len(FEATURES), 3, 1))
    coefficients[0, :, 0] = np.log(shares)
    fitted = PosteriorSamples(
        SpreadModel(ModelKind.TWO_SIDED, Graph.parse("I"), max_time=1),
        ("A",),
        np.array([[*rates, 0.5]])[..., None],
        {"C09": np.ones((1, 1))},
        sublevels=SublevelModel({"I": coefficients}),
    )
    findings = Findings().with_status(LEFT_IB, Status.NEGATIVE, Modality.FNA)
    assessment = assess_site("tonsil", findings, RiskModel("", "", fitted, {"C09": 1}))
    for index, level in enumerate((IA, LEFT_IB, LEFT_IB.mirrored_level)):
        assert assessment.level(level).risk == compute_expected(index)
    assert assessment.residual([LEFT_IB]).risk == compute_expected(0, 2)
    assert assessment.residual([IA]).risk == compute_expected(1, 2)


@pytest.mark.parametrize("site", ["tonsil", "supraglottis", "piriform sinus"])
def test_level_ia_is_spared_outside_the_oral_cavity(site):
    assessment = assess_site(site)
    assert assessment.level(IA).risk < 0.02
    assert assessment.level(IA).risk < assessment.level(LEFT_IB).risk / 2
    assert IA not in risk_adapted(assessment).levels


def test_sublevels_of_ii_bound_the_whole_level():
    assessment = assess_site("tonsil", Findings.of())
    part_a, part_b = (assessment.sublevels[ModelLevel(n, Side.LEFT)] for n in ("IIa", "IIb"))
    assert part_b.risk < part_a.risk < assessment.level(LEFT_II).risk <= part_a.risk + part_b.risk
    assert part_b.low < part_b.risk < part_b.high


def test_pathology_determines_one_sublevel():
    findings = Findings.of([IA], Modality.PATHOLOGY)
    assessment = assess_site(
        "gum", findings.with_status(LEFT_IB, Status.NEGATIVE, Modality.PATHOLOGY)
    )
    assert assessment.level(IA).risk == pytest.approx(1)
    assert assessment.level(LEFT_IB).risk == pytest.approx(0, abs=1e-12)
    cleared = assess_site("gum", Findings.of().with_status(IA, Status.NEGATIVE, Modality.PATHOLOGY))
    assert cleared.level(IA).risk == pytest.approx(0, abs=1e-12)
    assert cleared.level(LEFT_IB).risk > 0.02


def test_positive_vc_does_not_contradict_negative_va_and_vb():
    findings = Findings.of([Level.parse("L-Vc")], Modality.PATHOLOGY)
    negative = map(Level.parse, ("L-Va", "L-Vb"))
    assessment = assess_site(
        "C12", findings.with_status(negative, Status.NEGATIVE, Modality.PATHOLOGY)
    )
    assert assessment.model_levels[ModelLevel("V", Side.LEFT)].risk == pytest.approx(1)


def test_model_without_sublevels_gives_level_i_to_ib_outside_the_oral_cavity():
    model = replace(MODEL, fitted=replace(MODEL.fitted, sublevels=SublevelModel({})))
    level_i, all_but_ia = ModelLevel("I", Side.LEFT), set(ALL_LEVELS) - {IA}
    tonsil, tongue = assess_site("tonsil", model=model), assess_site("tongue", model=model)
    assert not tonsil.sublevels
    assert tonsil.level(IA) is None
    assert tonsil.level(LEFT_IB) == tonsil.model_levels[level_i]
    assert tonsil.residual(all_but_ia).risk == pytest.approx(0, abs=1e-12)
    assert tonsil.find_unmodelled_levels(all_but_ia) == (IA,)
    assert tongue.level(IA) == tongue.level(LEFT_IB) == tongue.model_levels[level_i]
    assert tongue.residual(all_but_ia).risk >= tongue.level(IA).risk


def test_fit_recovers_pattern_frequencies_by_site_group(tmp_path):
    counts = {"tongue": (120, 240, 40), "tonsil": (20, 360, 20)}
    rows = [
        [site, 2, 0, 0, *pattern]
        for site, site_counts in counts.items()
        for pattern, count in zip(((1, 0), (0, 1), (1, 1)), site_counts, strict=True)
        for _ in range(count)
    ]
    # Levels with an undissected Ia carry no information about the pattern.
    rows += [["tongue", 2, 0, 0, "", 1]] * 300 + [["tonsil", 2, 0, 0, 0, 0]]
    header = ["site", "T", "CT Ia", "CT Ib", "pathology Ia", "pathology Ib"]
    cohort = read_rows(tmp_path / "cohort.csv", header, rows)
    sublevels, _ = fit_sublevels(cohort, SpreadModel())
    assert set(sublevels.coefficients) == {"I"}
    shares = predict_sublevel_risks(sublevels, cohort, np.ones(cohort.imaging_calls.shape))[0, 0]
    np.testing.assert_allclose(shares[:, [0, -1]].T, [[0.4, 0.7], [0.1, 0.95]], atol=0.015)


def test_crossing_frequency_is_counted_per_t_category_without_central_tumours(tmp_path):
    counts = {(1, "left", 1): 10, (1, "left", 0): 90, (4, "left", 1): 70, (4, "left", 0): 30}
    counts |= {(1, "central", 1): 50, (4, "left", ""): 50}
    rows = [["tonsil", *key, 0] for key, count in counts.items() for _ in range(count)]
    cohort = read_rows(tmp_path / "c.csv", ["site", "T", "side", "crosses_midline", "II"], rows)
    frequencies = estimate_crossing(cohort, ["C09"])["C09"][:, 0]
    np.testing.assert_allclose(frequencies[[0, 1, 4]], [0.1, 0.1, 0.7], atol=0.01)


def test_only_clinical_n3_in_positive_neck_is_a_covariate(tmp_path):
    cells = [("3", 1), ("cN3b", 1), ("N3", 0), ("pN3b", 1), ("N2c", 1), ("NX", 1), ("", 1)]
    rows = [["tonsil", 2, *pair] for pair in cells]
    cohort = read_rows(tmp_path / "cohort.csv", ["site", "T", "N category", "II"], rows)
    assert cohort.evaluate_covariates([Covariate.N3]).tolist() == [[1, 1, 0, 0, 0, 0, 0]]
