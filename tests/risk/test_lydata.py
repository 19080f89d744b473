"""Parse the lyDATA cohorts, and reproduce the results published on them."""

import numpy as np
import pytest

from lymphplanner.risk.bundle import load_risk_model
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.fitting import evaluate_model
from tests.support.published_models import (
    PUBLISHED_MEANS,
    PUBLISHED_RISKS,
    PUBLISHED_SDS,
    compute_risk_percent,
    fit_tonsil_component_weights,
    refit_published_model,
    select_oral_and_oropharyngeal,
)


@pytest.fixture(scope="module")
def lydata_cohort(shared_data):
    return read_cohorts([shared_data / "lydata"])


def test_patient_and_level_counts_match_expected(lydata_cohort):
    assert len(lydata_cohort) == 2888
    assert len(set(lydata_cohort.centre)) == 7
    assert lydata_cohort.evaluable_mask.sum() == 2831
    assert lydata_cohort.pathology_calls[lydata_cohort.evaluable_mask].sum() == 243
    assert lydata_cohort.evaluable_mask.any(axis=(0, 1)).sum() == 683


def test_sublevel_counts_match_expected(lydata_cohort):
    level_ia = lydata_cohort.get_sublevel_calls("pathology")[0, 0, 0]
    for group, expected_count in (("oropharynx", 1), ("oral cavity", 6), ("larynx", 0)):
        assert np.nansum(level_ia[lydata_cohort.site_group == group]) == expected_count


def test_bern_has_no_p16_positive_patient(lydata_cohort):
    p16 = lydata_cohort.covariate_inputs[Covariate.P16][lydata_cohort.centre == "Inselspital Bern"]
    assert ((p16 == 1).sum(), (p16 == 0).sum()) == (0, 104)


def test_bundled_model_records_training_file_hashes(lydata_cohort):
    model = load_risk_model()
    assert {file["sha256"] for file in model.record["cohorts"]} == {
        f.sha256 for f in lydata_cohort.files
    }
    assert model.patients["C09"] == 452
    calibration = evaluate_model(model, lydata_cohort)
    assert "not a held-out" in calibration.method
    assert 0.85 < calibration.overall.ratio < 1.15
    assert evaluate_model(model.with_literature_accuracy(), lydata_cohort).overall.ratio > 1.5


def test_refit_matches_published_parameters(lydata_cohort):
    patients, samples = refit_published_model(lydata_cohort)
    assert patients == 833
    assert np.abs((samples.mean(axis=1) - PUBLISHED_MEANS) / PUBLISHED_SDS).max() < 1


@pytest.mark.parametrize("case", PUBLISHED_RISKS)
def test_risks_match_published_values(case):
    assert compute_risk_percent(*case[:-1]) == pytest.approx(case[-1], abs=0.1)


def test_mixture_separates_oropharynx_from_oral_cavity(lydata_cohort):
    samples = fit_tonsil_component_weights(select_oral_and_oropharyngeal(lydata_cohort))
    mean_weights = {code: values.mean() for code, values in samples.items()}
    assert min(mean_weights["C09"], mean_weights["C01"]) > 0.8
    assert max(mean_weights["C03"], mean_weights["C04"]) < 0.25
    assert 0.3 < mean_weights["C05"] < 0.75
