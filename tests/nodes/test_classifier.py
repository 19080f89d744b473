import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.nodes.classifier import load_classifier
from lymphplanner.nodes.evaluation import Predictions
from lymphplanner.nodes.feature_table import ARTERIAL, SINGLE, VENOUS, PhaseColumns
from lymphplanner.planning.node_files import read_node_table
from lymphplanner.reports.node_plots import plot_region_curves
from lymphplanner.training.nodes.cohort import NodeCohort
from lymphplanner.training.nodes.feature_selection import compute_icc, select_mrmr_features
from lymphplanner.training.nodes.methods import fit_models
from lymphplanner.training.nodes.pipeline import train_classifier
from tests.support.synthetic_nodes import (
    make_ellipsoid,
    make_mean_hu_classifier,
    simulate_ct,
    simulate_feature_table,
    write_image,
)


@pytest.fixture(scope="module")
def trained_classifier():
    table = simulate_feature_table(effect=0.9, phases=(ARTERIAL, VENOUS))
    return table, train_classifier(table)


def test_training_detects_signal_and_two_phases_improve_auc(trained_classifier):
    _, result = trained_classifier
    auc = {str(model): model.predictions.compute_auc().value for model in result.models}
    assert auc["network"] > 0.9 > 0.62 > auc["size only"]
    assert auc["network"] > max(auc["network, arterial"], auc["network, venous"])
    assert min(auc["SVM"], auc["forest"]) > 0.85 and auc["tree"] > 0.7
    assert result.compute_auc_gain_over_size().low > 0.2
    assert result.models[0].predictions.select_nodes(result.external).compute_auc().value > 0.85
    assert {node.centre for node in np.array(result.nodes)[result.external]} == {"C"}
    assert len(plot_region_curves(result).axes) == 6


def test_saved_classifier_reproduces_external_predictions(trained_classifier, tmp_path):
    table, result = trained_classifier
    result.classifier.write_bundle(tmp_path)
    classifier = load_classifier(tmp_path)
    assert [len(network.layers) for network in classifier.networks.values()] == [5, 5]
    nodes = np.flatnonzero(result.external)
    actual = [classifier.score(table.get_features(node)).probability for node in nodes]
    assert actual == pytest.approx(result.models[0].predictions.probability[nodes])
    assert (
        classifier.manifest.combinations[0].held_out
        == result.models[0].predictions.compute_performance()
    )


def test_shuffled_labels_give_chance_auc_with_duplicate_nodes():
    """Both nodes of a patient have identical data, so any leakage would inflate the AUC."""
    table, rng = simulate_feature_table(patients=200, features=600), np.random.default_rng(0)
    label = np.repeat(rng.permutation([node.label for node in table.nodes[::2]]), 2)
    nodes = (replace(n, label=bool(x), centre="") for n, x in zip(table.nodes, label, strict=True))
    columns = table.phases[SINGLE]
    duplicated = PhaseColumns(columns.names, np.repeat(columns.values[::2], 2, axis=0))
    result = train_classifier(replace(table, nodes=tuple(nodes), phases={SINGLE: duplicated}))
    for model in result.models:
        assert model.predictions.compute_auc().value == pytest.approx(0.5, abs=0.12), str(model)


def test_fit_is_independent_of_held_out_nodes():
    cohort = NodeCohort.from_table(simulate_feature_table())
    training_mask = ~cohort.select_external_nodes()
    corrupted = np.where(training_mask[:, None], cohort.values[SINGLE], 50.0)
    other = replace(cohort, label=cohort.label == training_mask, values={SINGLE: corrupted})
    first, second = fit_models(cohort, training_mask, 0), fit_models(other, training_mask, 0)
    assert first.combinations == second.combinations
    assert first.networks[SINGLE].features == second.networks[SINGLE].features


def test_icc_filter_removes_unstable_features():
    table = simulate_feature_table()
    columns, rng = table.phases[SINGLE], np.random.default_rng(1)
    second_reading = columns.values[:30] + rng.normal(0, 0.1, (30, 60))
    second_reading[:, 0], second_reading[:, 1] = rng.normal(size=30), second_reading[:, 1] + 3
    nodes = (*table.nodes, *(replace(n, reader="B", label=None) for n in table.nodes[:30]))
    both = PhaseColumns(columns.names, np.vstack([columns.values, second_reading]))
    cohort = NodeCohort.from_table(replace(table, nodes=nodes, phases={SINGLE: both}))
    fit = fit_models(cohort, ~cohort.select_external_nodes(), 0)
    assert len(cohort.label) == 240 and fit.counts[SINGLE].stable == 58
    assert {*columns.names[:5]} & {*fit.networks[SINGLE].features} == {*columns.names[2:5]}


def test_icc_matches_anova_formula():
    ratings = np.array([[9, 2], [6, 1], [8, 4], [7, 1], [10, 5], [6, 2]], float)
    rows = 2 * ((ratings.mean(axis=1) - ratings.mean()) ** 2).sum()
    readers = 6 * ((ratings.mean(axis=0) - ratings.mean()) ** 2).sum()
    error = (((ratings - ratings.mean()) ** 2).sum() - rows - readers) / 5
    expected = (rows / 5 - error) / (rows / 5 + error + 2 * (readers - error) / 6)
    assert compute_icc(ratings[:, :1], ratings[:, 1:]) == pytest.approx([expected])


def test_mrmr_skips_duplicate_feature():
    rng = np.random.default_rng(0)
    label = rng.random(400) < 0.5
    strong, weak = rng.normal(size=(2, 400)) + np.outer([2, 1], label)
    assert select_mrmr_features(np.column_stack([strong, 2 * strong, weak]), label, 2).tolist() == [
        0,
        2,
    ]


def test_mrmr_ranks_signal_above_noise():
    rng = np.random.default_rng(0)
    label = rng.random(150) < 0.35
    values = rng.normal(size=(150, 1409)) + 1.2 * np.outer(label, np.arange(1409) < 5)
    assert set(select_mrmr_features(values, label, 10)) >= set(range(5))


def test_auc_interval_accounts_for_patient_clustering():
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(1 / np.sqrt(2)), []
    patient = np.repeat(np.arange(60), 4)
    for _ in range(300):
        label = (rng.random(60) < 0.4)[patient]
        value = (label + 0.95 * rng.normal(size=60)[patient] + 0.31 * rng.normal(size=240)).round(1)
        estimates = [
            Predictions(label, value, value > 0, p).compute_auc() for p in (patient, np.arange(240))
        ]
        covered.append([estimate.low < truth < estimate.high for estimate in estimates])
    assert estimates[0].value == pytest.approx(roc_auc_score(label, value))
    by_patient, by_node = np.mean(covered, axis=0)
    assert 0.92 < by_patient < 0.99 and by_node < 0.8


def test_metrics_match_published_external_cohort():
    label = np.arange(51) < 5
    positive = np.isin(np.arange(51), [*range(4), *range(5, 17)])
    predictions = Predictions(label, np.where(positive, 0.6, 0.1), positive, np.arange(51))
    actual = predictions.compute_performance()
    assert (actual.sensitivity.value, round(actual.specificity.value, 3)) == (0.8, 0.739)
    wilson = stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert (actual.sensitivity.low, actual.sensitivity.high) == pytest.approx(tuple(wilson))
    assert predictions.compute_net_benefit(np.array([0.2])) == pytest.approx([(4 - 12 / 4) / 51])


def test_cli_trains_from_images_and_scores_without_torch(run_cli, tmp_path):
    grid, rng = Grid.from_centre((0, 0, 0), (1, 1, 2), (20, 20, 10)), np.random.default_rng(0)
    lines = ["Patient ID;Image;Mask;Metastasis;Level"]
    for number in range(32):
        node = make_ellipsoid(grid, (0, 0, 0), rng.uniform(4, 6, 3))
        ct = simulate_ct(grid, [(node, 50 + 50 * (number % 2))], 6 + 12 * (number % 2), seed=number)
        write_image(tmp_path / f"ct{number}.nii", grid, ct.hu)
        write_image(tmp_path / f"m{number}.nii", grid, node.to_array().astype("uint8"))
        lines.append(f"Doe{number};ct{number}.nii;m{number}.nii;{('no', 'yes')[number % 2]};II")
    (tmp_path / "list.csv").write_text("\n".join(lines[:31]))
    model = tmp_path / "model"
    status, out, _ = run_cli("nodes train --neck --json", tmp_path / "list.csv", "-o", model)
    assert status == 0
    assert json.loads(out)["held_out"]["cross-validated"]["network"]["auc"]["value"] > 0.9
    assert not any(b"Doe1" in path.read_bytes() for path in model.iterdir())

    code = "import sys; sys.modules.update(torch=None, sklearn=None)"
    arguments = "nodes", "score", "ct31.nii", "m31.nii", "--model", "model", "--json"
    code += "; from lymphplanner.cli.main import main; main()"
    out = subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=tmp_path)
    assert json.loads(out)["nodes"][0]["positive"] is True
    pair = tmp_path / "ct30.nii", tmp_path / "m30.nii"
    assert "negative" in run_cli("nodes score", *pair, "--model", model)[1]
    run_cli("nodes features --bin-count 8", *pair, "-o", tmp_path / "f.csv")
    assert "not made in the way" in run_cli("nodes score", tmp_path / "f.csv", "--model", model)[2]


def test_feature_table_round_trips_metadata_and_phases(tmp_path):
    table = simulate_feature_table(patients=5, phases=(ARTERIAL, VENOUS))
    table.write_csv(tmp_path / "t.csv")
    reloaded = read_node_table(tmp_path / "t.csv")
    assert reloaded.nodes == table.nodes and reloaded.get_features(3) == table.get_features(3)


def test_public_feature_table_is_parsed(shared_data):
    cohort = NodeCohort.from_table(read_node_table(shared_data / "radiomics" / "Zhang2024B.csv.gz"))
    assert cohort.values[SINGLE].shape == (192, 833) and len(set(cohort.patient)) == 192


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda node: {"label": False}, "one class (benign)"),
        (lambda node: {"label": node.row < 9}, "one class has only 4"),
        (lambda node: {"patient": ""}, "needs a column 'patient'"),
        (lambda node: {"label": None} if node.row == 7 else {}, "Row 7 has no label"),
        (lambda node: {"node": "same"}, "Rows 2 and 3 are the same node"),
    ],
)
def test_train_rejects_invalid_cohort(run_cli, tmp_path, change, cause):
    table = simulate_feature_table(features=6)
    replace(table, nodes=tuple(replace(n, **change(n)) for n in table.nodes)).write_csv(
        tmp_path / "t.csv"
    )
    status, _, error = run_cli("nodes train", tmp_path / "t.csv", "-o", tmp_path / "model")
    assert status == 1 and cause in error and not (tmp_path / "model").exists()


def test_missing_or_corrupt_classifier_raises_input_error(run_cli, tmp_path):
    assert "nodes train" in run_cli("nodes score ct.nii mask.nii")[2]
    make_mean_hu_classifier((ARTERIAL, VENOUS)).write_bundle(tmp_path)
    with pytest.raises(InputError, match="named phases"):
        load_classifier(tmp_path).score({SINGLE: {}})
    with pytest.raises(InputError, match="original_firstorder_Mean"):
        load_classifier(tmp_path).score({VENOUS: {"other": 1}})
    (tmp_path / "weights.npz").write_bytes((tmp_path / "weights.npz").read_bytes()[:-9])
    with pytest.raises(InputError, match="not the file"):
        load_classifier(tmp_path)
    (tmp_path / "manifest.json").write_text(
        '{"format": "lymphplanner-node-classifier", "version": 1}'
    )
    with pytest.raises(InputError, match="damaged"):
        load_classifier(tmp_path)


def test_decimal_commas_are_parsed_only_if_unambiguous(tmp_path):
    path, header = tmp_path / "t.csv", "id;label;original_glcm_A;original_glcm_B\n"
    path.write_text(f"{header}a;1;1,458;0,25\nb;0;-2;3e2")
    assert read_node_table(path).phases[SINGLE].values.tolist() == [[1.458, 0.25], [-2, 300]]
    for other, cause in (("0.25", "ambiguous"), ("7", "ambiguous"), ("2,500", "ambiguous")):
        path.write_text(f"{header}a;1;1,458;{other}")
        with pytest.raises(InputError, match=cause):
            read_node_table(path)
