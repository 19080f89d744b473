import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from openpyxl import Workbook
from scipy import stats
from scipy.optimize import minimize

from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.nodes.staging.cohort import Dissections, read_dissections
from lymphplanner.nodes.staging.fitting import fit_beta_binomial, fit_staging_model
from lymphplanner.nodes.staging.model import BetaBinomial, Method
from lymphplanner.nodes.staging.parameter_sets import (
    bundled_staging_model,
    load_neck_level_parameters,
)
from lymphplanner.nodes.staging.survival import (
    compare_quartiles,
    estimate_kaplan_meier,
    run_log_rank_test,
)
from lymphplanner.nodes.staging.yield_check import check_yield
from lymphplanner.training.nodes.staging_sets import (
    read_cohort_counts,
    read_level_counts,
    refit_staging_models,
)
from tests.support.synthetic_nodes import PREVALENCE, simulate_dissections


def test_miss_probabilities_match_published_values():
    curve = bundled_staging_model("corpus").compute_miss_curve()
    assert 100 * curve.values[[1, 11]] == pytest.approx([78.24, 20.36], abs=0.01)
    assert [curve.find_required_count(limit) for limit in (0.2, 0.1, 0.05)] == [12, 22, 39]


@pytest.mark.parametrize(
    ("stage", "median", "percent", "needed"),
    [(1, 10, 1.24, 1), (2, 11, 4.23, 10), (3, 10, 10.81, 23), (4, 8, 20.84, 37)],
)
def test_occult_risks_match_published_values(run_cli, stage, median, percent, needed):
    actual = json.loads(
        run_cli(f"nss --site corpus --t-stage {stage} --examined {median} --json")[1]
    )
    assert 100 * actual["occult_risk"] == pytest.approx(percent, abs=0.005)
    assert actual["nodes_needed"] == needed
    assert actual["missed_given_disease"] == pytest.approx(
        stats.betabinom.pmf(0, median, 1.4131, 5.0827)
    )


@pytest.mark.parametrize("method", Method)
def test_fit_matches_scipy_maximum_likelihood(method):
    truncated = method is Method.TRUNCATED
    cohort, _ = simulate_dissections(3000)
    n, k = cohort.examined[cohort.positive > 0], cohort.positive[cohort.positive > 0]

    def compute_objective(logs):
        model = stats.betabinom(n, *np.exp(logs))
        return -(model.logpmf(k) - truncated * np.log1p(-model.pmf(0))).sum()

    expected = np.exp(minimize(compute_objective, [0.5, 1.5], method="Nelder-Mead").x)
    spread, _ = fit_beta_binomial(cohort.examined, cohort.positive, method=method)
    assert (spread.alpha, spread.beta) == pytest.approx(expected, rel=1e-3)


def test_fit_recovers_simulated_parameters():
    cohort, _ = simulate_dissections(220_000)
    model = fit_staging_model(cohort)
    assert (model.spread.alpha, model.spread.beta) == pytest.approx((1.41, 5.08), rel=0.05)
    assert {t: model.get_stage(t).prevalence for t in PREVALENCE} == pytest.approx(
        PREVALENCE, abs=0.01
    )
    # The published method underestimates the miss probability unless node yields are high.
    published = fit_staging_model(cohort, method=Method.PUBLISHED)
    assert published.spread.compute_miss_probability(11) < 0.12
    thorough = fit_staging_model(
        simulate_dissections(50_000, 3, 4, min_examined=40)[0], method=Method.PUBLISHED
    ).spread
    assert (thorough.alpha, thorough.beta) == pytest.approx((3, 4), rel=0.05)


@pytest.mark.parametrize(("alpha", "beta"), [(0.3, 3), (0.6, 3), (3, 7)])
def test_default_fit_recovers_miss_probability(alpha, beta):
    spread = fit_staging_model(simulate_dissections(60_000, alpha, beta)[0]).spread
    expected = stats.betabinom.pmf(0, 11, alpha, beta)
    assert spread.compute_miss_probability(11) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", ["UCEC", "CESC", "COAD", "BLCA", "BRCA", "HNSC"])
def test_default_fit_is_stable_when_real_cohort_is_resampled(shared_data, name):
    cohort, rng = read_cohort_counts(shared_data, f"TCGA-{name}"), np.random.default_rng(0)
    for rows in rng.integers(len(cohort), size=(20, len(cohort))):
        spread, _ = fit_beta_binomial(cohort.examined[rows], cohort.positive[rows])
        assert 0.1 < spread.compute_miss_probability(12) < 0.6


def test_fit_rejects_rate_that_does_not_rise_with_yield():
    cohort, diseased = simulate_dissections(6000)
    rows = diseased | (cohort.t_category == 4)
    positive = np.maximum(cohort.positive, diseased)
    always_detected = Dissections(cohort.examined[rows], positive[rows], cohort.t_category[rows])
    with pytest.raises(InputError, match="contradict the model"):
        fit_staging_model(always_detected)
    assert fit_staging_model(always_detected, method=Method.PUBLISHED).usable_stages


def test_whole_neck_dissections_contradict_the_model(shared_data):
    names = "2021-clb-oropharynx", "2023-clb-multisite", "2023-isb-multisite", "TCGA-HNSC"
    cohort = read_cohort_counts(shared_data, *names)
    assert len(cohort) == 1372
    with pytest.raises(InputError, match=r"59% \(45%\) at 17"):
        fit_staging_model(cohort)


def test_level_parameters_agree_with_observed_rates(shared_data):
    for name, level in load_neck_level_parameters().levels.items():
        examined, positive = np.array(list(read_level_counts(shared_data, name))).T
        cohort = Dissections(examined, positive, np.zeros_like(examined))
        assert check_yield(level.spread, cohort).p_value > 0.049


def test_intervals_have_nominal_coverage():
    truth = BetaBinomial(3, 7)
    missed = truth.compute_miss_probability(6)
    occult = 0.35 * missed / (0.65 + 0.35 * missed)
    covered = []
    for seed in range(120):
        model = fit_staging_model(simulate_dissections(4000, 3, 7, seed)[0])
        score = model.score(3, 6)
        intervals = (
            model.spread.alpha_interval,
            score.missed_given_disease_interval,
            score.occult_risk_interval,
            model.compute_occult_curve(3).get_interval(0),
        )
        pairs = zip(intervals, (3, missed, occult, 0.35), strict=True)
        covered.append([low < value < high for (low, high), value in pairs])
    assert np.mean(covered, axis=0) == pytest.approx([0.945] * 4, abs=0.05)


def test_survival_statistics_match_scipy():
    rng = np.random.default_rng(0)
    first = np.arange(300) < 120
    time, event = np.ceil(rng.exponential(np.where(first, 20, 30))), rng.random(300) < 0.7
    samples = [stats.CensoredData.right_censored(time[g], ~event[g]) for g in (first, ~first)]
    expected = stats.logrank(*samples)
    assert run_log_rank_test(time, event, [first, ~first]) == pytest.approx(
        (expected.statistic**2, expected.pvalue)
    )
    times, surviving = estimate_kaplan_meier(time[first], event[first])
    assert surviving == pytest.approx(stats.ecdf(samples[0]).sf.evaluate(times))
    groups = [
        [order % 4 == g for g in range(4)] for order in (rng.permutation(300) for _ in range(300))
    ]
    assert (
        stats.kstest([run_log_rank_test(time, event, g)[1] for g in groups], "uniform").pvalue
        > 0.01
    )


def simulate_follow_up(patients):
    cohort, diseased = simulate_dissections(patients)
    survival_time = np.random.default_rng(1).exponential(np.where(diseased, 15, 150))
    return replace(
        cohort, time=np.minimum(survival_time, 60).round(1), event=1.0 * (survival_time < 60)
    )


def test_lowest_score_quartile_has_lower_survival():
    cohort = simulate_follow_up(8000)
    *_, t4 = actual = compare_quartiles(fit_staging_model(cohort), cohort)
    assert [one.stage for one in actual] == ["T1", "T2", "T3", "T4"] and t4.p_value < 0.001
    assert t4.quartiles[0].surviving[-1] < t4.quartiles[-1].surviving[-1] - 0.1
    negative = (cohort.t_category == 4) & (cohort.positive == 0)
    assert sum(quartile.patients for quartile in t4.quartiles) == negative.sum()


def test_cli_fits_xlsx_and_reloads_parameters(run_cli, tmp_path):
    cohort, workbook = simulate_follow_up(1500), Workbook()
    workbook.active.append(["Dissections 2010-2020"])
    workbook.active.append(["pT", "Nodes examined", "Positive nodes", "Survival months", "Status"])
    columns = cohort.t_category, cohort.examined, cohort.positive, cohort.time, cohort.event
    for t, n, k, time, event in zip(*columns, strict=True):
        workbook.active.append([f"pT{t}a", n, k, time, "Dead" if event else "alive"])
    workbook.active.append(["TX", 0, None, 3, "alive"])
    workbook.save(tmp_path / "own.xlsx")
    status, out, _ = run_cli("nss fit", tmp_path / "own.xlsx", "-o", tmp_path / "fit")
    assert status == 0 and "1 of 1,501 rows" in out and "zero-truncated" in out
    assert {"curves.png", "survival.png"} <= {path.name for path in (tmp_path / "fit").iterdir()}
    actual = json.loads(
        run_cli("nss --t-stage T2 --examined 7 --json --model", tmp_path / "fit")[1]
    )
    assert actual["occult_risk"] == pytest.approx(fit_staging_model(cohort).score(2, 7).occult_risk)
    with (tmp_path / "fit" / "curves.csv").open() as stream:
        row = list(csv.DictReader(stream))[7]
    assert float(row["occult_risk_T2"]) == pytest.approx(actual["occult_risk"], abs=1e-6)
    assert "exists" in run_cli("nss fit", tmp_path / "own.xlsx", "-o", tmp_path / "fit")[2]


def test_registry_missing_value_codes_are_skipped(tmp_path):
    header = "Regional nodes examined (1988+);Regional nodes positive (1988+)"
    (tmp_path / "seer.csv").write_text(f"{header}\n12;01\n00;98\n99;99\n20;97\n07;00\n")
    cohort = read_dissections(tmp_path / "seer.csv")
    assert (cohort.examined.tolist(), cohort.positive.tolist()) == ([12, 7], [1, 0])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["5,1,2", "3,4,2"], "Row 3: More nodes are positive (4) than were examined (3)"),
        (["5,-1,2"], "negative"),
        (["5.5,1,2"], "whole number"),
        (["5,1,T7"], "T category"),
        (["9,0,2"] * 50, "has none"),
        (["9,1,2", "12,8,2"] * 25, "Every patient is node-positive"),
        (["10,2,2", "10,0,2"] * 25, "varies too little"),
    ],
)
def test_fit_rejects_invalid_table(run_cli, tmp_path, rows, cause):
    (tmp_path / "t.csv").write_text("\n".join(["examined,positive,t_stage", *rows]))
    status, out, error = run_cli("nss fit", tmp_path / "t.csv", "-o", tmp_path / "fit")
    assert (status, out) == (1, "") and cause in error and "t.csv" in error
    assert not (tmp_path / "fit").exists()


def test_stage_with_prevalence_above_one_raises_input_error():
    cohort, _ = simulate_dissections(2000)
    late = np.where((cohort.positive > 0) & (cohort.t_category == 4), 4, 1)
    model = fit_staging_model(Dissections(cohort.examined, cohort.positive, late))
    with pytest.raises(InputError, match=r"prevalence would be 1\d\d%"):
        model.score(4, 10)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--site lung --t-stage 2 --examined 5", "no staging parameters"),
        ("--site head-and-neck --t-stage 2 --examined 24", "observed data contradict"),
        ("--site cervix --t-stage 4 --examined 5", "There are 2 patients"),
        ("--site corpus --t-stage 2 --examined -1", "must be 0 to"),
        ("--site corpus --examined 5", "--t-stage"),
        ("--model nowhere --t-stage 2 --examined 5", "no readable"),
    ],
)
def test_cli_rejects_invalid_options(run_cli, options, cause):
    status, _, error = run_cli(f"nss {options}")
    assert status == 1 and cause in error


def test_bundled_parameters_match_refit(shared_data, tmp_path):
    def parse_with_floats(path):
        numbers = []
        return json.loads(
            path.read_bytes(), parse_float=lambda n: numbers.append(float(n))
        ), numbers

    refit_staging_models(shared_data, tmp_path)
    bundled_paths = sorted(get_resource_path("resources", "staging").glob("*.json"))
    assert len(bundled_paths) == 3
    for path in bundled_paths:
        (old, old_numbers), (new, new_numbers) = (
            parse_with_floats(path),
            parse_with_floats(tmp_path / path.name),
        )
        assert old == new and old_numbers == pytest.approx(new_numbers, rel=1e-3)
