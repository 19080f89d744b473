"""The report of a node classifier's held-out evaluation, as text, JSON, CSV and plots."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lymphplanner.nodes.evaluation import Performance
from lymphplanner.nodes.feature_table import SINGLE
from lymphplanner.nodes.training_result import CROSS_VALIDATED, EXTERNAL, TrainingResult
from lymphplanner.reports.node_plots import plot_classifier_curves, plot_region_curves
from lymphplanner.storage.tables import write_csv

REPORT_FILE_NAMES = ("report.txt", "report.json", "predictions.csv", "curves.png", "regions.png")


def write_training_report(directory: Path, result: TrainingResult) -> None:
    """Write the report files of `result` into the existing `directory`.

    No file contains a patient identifier: predictions are keyed by the input table's row number.
    """
    (directory / "report.txt").write_text(f"{format_training_report(result)}\n", encoding="utf-8")
    (directory / "report.json").write_text(json.dumps(build_training_json(result), indent=1) + "\n")
    write_csv(directory / "predictions.csv", _iterate_prediction_rows(result))
    plot_classifier_curves(result).savefig(directory / "curves.png", dpi=110)
    if regions := plot_region_curves(result):
        regions.savefig(directory / "regions.png", dpi=110)


def build_training_json(result: TrainingResult) -> dict[str, Any]:
    """Return the content of `report.json` for `result`."""
    gain = result.compute_auc_gain_over_size()
    return {
        "format": 1,
        "description": result.classifier.manifest.description,
        "features": {phase: asdict(counts) for phase, counts in result.counts.items()},
        "held_out": {
            name: {
                str(m): asdict(m.predictions.select_nodes(node_mask).compute_performance())
                for m in result.models
            }
            for name, node_mask in result.test_sets.items()
        },
        "regions": {
            name: asdict(predictions.compute_performance())
            for name, predictions in result.group_by_region()
        },
        "auc_gain_over_size": gain and asdict(gain),
        "notes": result.notes,
    }


def format_training_report(result: TrainingResult) -> str:
    """Return the feature counts and held-out performance of `result` as plain text."""
    lines = [result.classifier.manifest.description]
    for phase, counts in result.counts.items():
        stable = f"pass the ICC filter ({counts.read_twice} nodes)" if counts.read_twice else "vary"
        lines.append(
            f"{'Features' if phase == SINGLE else f'{phase.capitalize()} features'}: "
            f"{counts.total}, of which {counts.stable} {stable} and {counts.selected} are selected."
        )
    for name, node_mask in result.test_sets.items():
        rows = {
            str(model): model.predictions.select_nodes(node_mask).compute_performance()
            for model in result.models
        }
        lines += _format_table(name.capitalize(), rows)
    if regions := {
        name: predictions.compute_performance() for name, predictions in result.group_by_region()
    }:
        lines += _format_table("Network by region", regions)
    lines += ["", "Every figure is from held-out patients, with its 95 % interval."]
    if gain := result.compute_auc_gain_over_size():
        verdict = "beats" if gain.low > 0 else "is not shown to beat"
        lines.append(f"The network {verdict} size alone: the AUCs differ by {gain}.")
    else:
        lines.append("No feature is a volume or an axis length, so there is no size baseline.")
    return "\n".join([*lines, *result.notes])


def _format_table(title: str, rows: dict[str, Performance]) -> list[str]:
    cells = [(title, "metastatic", "AUC", "sensitivity", "specificity")]
    for name, row in rows.items():
        metrics = (str(metric or "-") for metric in (row.auc, row.sensitivity, row.specificity))
        auc, sensitivity, specificity = metrics
        count = f"{row.metastatic}/{row.metastatic + row.benign}"
        cells.append((f"  {name[:22]}", count, auc, sensitivity, specificity))
    return ["", *("{:<25}{:<12}{:<21}{:<21}{}".format(*row) for row in cells)]


def _iterate_prediction_rows(result: TrainingResult) -> Iterator[list[object]]:
    yield ["row", "set", "region", "label", *map(str, result.models)]
    for index, node in enumerate(result.nodes):
        test_set = EXTERNAL if result.external[index] else CROSS_VALIDATED
        probabilities = (round(float(m.predictions.probability[index]), 6) for m in result.models)
        yield [node.row, test_set, result.region[index], int(bool(node.label)), *probabilities]
