"""Fit and validate risk models on simulated cohorts with known parameters."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.cli.main import main
from lymphplanner.errors import CancelledError
from lymphplanner.risk.bundle import load_risk_model
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.findings import Findings
from lymphplanner.risk.spread import Graph, ModelKind, SpreadModel
from lymphplanner.risk.validation import CrossValidator
from lymphplanner.risk.variants import AccuracyMethod, Pooling, SpreadConfiguration, Variant
from lymphplanner.workflows.risk_fitting import fit_cohorts, validate_cohorts
from tests.support.synthetic_cohort import (
    ARC_PROBABILITY,
    LATE_P,
    SEEDING_RATES,
    SENSITIVITY,
    SPECIFICITY,
    write_simulated_cohort,
)

SPREAD = SpreadConfiguration(
    SpreadModel(ModelKind.ONE_SIDED, Graph.parse("II>III>IV")), Pooling.SITE
)


def run_command(*arguments):
    """Run the command line with `arguments`, and return its exit status."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture(scope="module")
def cohort_table(tmp_path_factory):
    return write_simulated_cohort(tmp_path_factory.mktemp("cohort") / "cohort.csv", 900)


def test_fit_recovers_simulated_nasopharynx_parameters(cohort_table, tmp_path, capsys):
    assert run_command("fit", cohort_table, "-o", tmp_path / "own") == 0
    output = capsys.readouterr()
    assert "one-sided" in output.out
    assert "no sublevel risks" in output.out and "both sublevels dissected: II." in output.out
    assert "Sampling" in output.err
    plots = {path.stem for path in (tmp_path / "own").glob("*.png")}
    assert plots == {"corner", "transitions", "states", "risks", "prevalence", "calibration"}

    model = load_risk_model(tmp_path / "own")
    samples = model.fitted.parameters[model.fitted.components.index("C11")]
    error = (
        samples.mean(axis=1) - [*SEEDING_RATES, ARC_PROBABILITY, ARC_PROBABILITY, LATE_P]
    ) / samples.std(axis=1)
    assert np.abs(error).max() < 3
    assert model.calibration.overall.ratio == pytest.approx(1, abs=0.1)
    assert model.licence == ""
    tumour = Tumour(Site.parse("nasopharynx"), 2, Laterality.RIGHT)
    assessment = model.assess(tumour, Findings.of())
    assert assessment.patients == 900
    assert 0.2 < assessment.level(Level.parse("R-II")).risk < 0.45
    assert assessment.level(Level.parse("L-II")) is None
    assert assessment.level(Level.parse("R-Va")) is None
    assert model.assess(replace(tumour, site=Site.parse("tonsil")), Findings.of()) is None


def test_counted_accuracy_recovers_simulated_values(cohort_table):
    accuracy = (
        CrossValidator.from_cohort(read_cohorts([cohort_table]))
        .fit_variant(Variant(SPREAD, AccuracyMethod.COUNTED), ())
        .accuracy
    )
    np.testing.assert_allclose(accuracy.sensitivity, SENSITIVITY, atol=0.08)
    np.testing.assert_allclose(accuracy.specificity, SPECIFICITY, atol=0.04)


def test_validation_detects_misspecified_accuracy(cohort_table, capsys):
    assert run_command("validate", cohort_table, "--accuracy", "literature", "--json") == 0
    overall = json.loads(capsys.readouterr().out)["calibration"]["overall"]
    assert overall["observed"] > 1.2 * overall["expected"]


def test_nested_validation_does_not_leak_test_labels(cohort_table):
    cohort = read_cohorts([cohort_table])
    centre_mask = cohort.centre == "A"
    flipped = np.where(centre_mask, 1 - cohort.pathology_calls, cohort.pathology_calls)
    changed = replace(cohort, calls={**cohort.calls, "pathology": flipped})
    candidates = [
        Variant(SPREAD, AccuracyMethod.LITERATURE),
        Variant(SPREAD, AccuracyMethod.COUNTED),
        Variant(SPREAD, AccuracyMethod.PROPORTIONAL, cross_fitted=True),
    ]
    before, after = (
        CrossValidator.from_cohort(patients).select_variant(candidates)
        for patients in (cohort, changed)
    )
    assert before.best.fits_accuracy
    np.testing.assert_array_equal(
        before.nested.risks[..., centre_mask], after.nested.risks[..., centre_mask]
    )
    assert np.nanmax(np.abs(before.nested.risks - after.nested.risks)[..., ~centre_mask]) > 0.01


def test_fit_without_pathology_uses_bundled_accuracy_deterministically(tmp_path):
    cohort_table = write_simulated_cohort(tmp_path / "scans.csv", 60, pathology=False)
    one, two = (
        fit_cohorts([cohort_table], tmp_path / n, name="x", plots=False).model for n in "ab"
    )
    assert one.calibration is None
    assert one.licence == "CC BY-SA 4.0"
    expected_sensitivity = load_risk_model().fitted.accuracy.sensitivity[:1, 1:4]
    np.testing.assert_array_equal(one.fitted.accuracy.sensitivity, expected_sensitivity)
    assert one.sha256 == two.sha256


@pytest.mark.parametrize(
    "options", [["--three-states"], ["--kind", "bayesian-network"], ["--noisy"]]
)
def test_cli_fits_alternative_model_kinds(cohort_table, tmp_path, options):
    assert (
        run_command(
            "fit", cohort_table, "-o", tmp_path, "--no-plots", "--accuracy", "counted", *options
        )
        == 0
    )
    tumour = Tumour(Site.parse("C11"), 3, Laterality.LEFT)
    assessment = load_risk_model(tmp_path).assess(tumour, Findings.of())
    risks = [assessment.level(Level.parse(name)).risk for name in ("L-II", "L-III", "L-IVa")]
    assert 0.7 > risks[0] > risks[1] > risks[2] > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-steps", "20"], "not converged"),
        (["--pooling", "mixture"], "needs as many subsites"),
        (["--graph", "II>IX"], "Unknown level 'IX'"),
        (["--choose"], "both sides"),
    ],
)
def test_failed_fit_writes_no_files(cohort_table, tmp_path, capsys, options, message):
    assert run_command("fit", cohort_table, "-o", tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_progress_is_monotonic_and_cancellable(cohort_table, tmp_path):
    fractions = []

    def record_progress(fraction, step):
        fractions.append(fraction)
        if step == "Drawing the plots":
            raise CancelledError

    with pytest.raises(CancelledError):
        validate_cohorts([cohort_table], tmp_path / "out", progress=record_progress)
    assert fractions == sorted(fractions)
    assert list(tmp_path.iterdir()) == []


def test_validate_rejects_cohort_of_unmodelled_site(cohort_table, capsys):
    assert run_command("validate", cohort_table, "--risk-model", "bundled") == 1
    assert "nothing to check" in capsys.readouterr().err
