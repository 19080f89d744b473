"""Matplotlib figures of a node classifier's held-out evaluation, rendered without a display."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lymphplanner.nodes.evaluation import Predictions
from lymphplanner.nodes.training_result import NETWORK, SIZE_ONLY, TrainingResult

_SHOWN_REGIONS = 8


def plot_classifier_curves(result: TrainingResult) -> Figure:
    """Plot the ROC, calibration and decision curves of `result`, one row per test set."""
    sets = result.test_sets
    figure = Figure(figsize=(14, 4.7 * len(sets)), layout="constrained")
    rows = figure.subplots(len(sets), 3, squeeze=False)
    main = result.models[0]
    shown = [m for m in result.models if m.method == NETWORK or m.phases == main.phases]
    for (roc, calibration, decision), (name, node_mask) in zip(rows, sets.items(), strict=True):
        models = {str(model): model.predictions.select_nodes(node_mask) for model in shown}
        predictions = models[str(main)]
        _draw_roc(
            roc,
            models,
            f"{name.capitalize()}: {predictions.label.sum()} of {node_mask.sum()} metastatic",
        )
        _draw_calibration(calibration, predictions)
        _draw_decision_curve(
            decision, {k: v for k, v in models.items() if k in (str(main), SIZE_ONLY)}
        )
    return figure


def plot_region_curves(result: TrainingResult) -> Figure | None:
    """Plot the curves of `result` for its largest regions; return None if none has both classes."""
    regions = [
        (name, p) for name, p in result.group_by_region() if p.label.any() and not p.label.all()
    ]
    regions = sorted(regions, key=lambda item: -len(item[1].label))[:_SHOWN_REGIONS]
    if not regions:
        return None
    figure = Figure(figsize=(12, 3.8 * len(regions)), layout="constrained")
    rows = figure.subplots(len(regions), 3, squeeze=False)
    for (roc, calibration, decision), (name, predictions) in zip(rows, regions, strict=True):
        _draw_roc(
            roc,
            {NETWORK: predictions},
            f"{name[:30]}: {predictions.label.sum()} of {len(predictions.label)} metastatic",
        )
        _draw_calibration(calibration, predictions)
        _draw_decision_curve(decision, {NETWORK: predictions})
    return figure


def _get_line_style(name: str, is_primary: bool) -> dict[str, object]:
    if name == SIZE_ONLY:
        return {"color": "0.3", "linestyle": "--", "linewidth": 1.4}
    return {"linewidth": 2.4, "zorder": 3} if is_primary else {"linewidth": 1}


def _draw_roc(axes: Axes, models: dict[str, Predictions], title: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    for index, (name, predictions) in enumerate(models.items()):
        if auc := predictions.compute_performance().auc:
            [line] = axes.plot(*predictions.compute_roc_curve(), label=f"{name}: {auc}")
            line.set(**_get_line_style(name, index == 0))
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="1 - specificity", ylabel="Sensitivity")
    axes.set_title(title, parse_math=False)
    if len(axes.lines) > 1:
        axes.legend(loc="lower right", frameon=False, fontsize=8, title="AUC (95 % interval)")


def _draw_calibration(axes: Axes, predictions: Predictions) -> None:
    predicted, observed, low, high = np.array(
        [
            (mean, fraction.value, fraction.low, fraction.high)
            for mean, fraction in predictions.compute_calibration()
        ]
    ).T
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    axes.errorbar(predicted, observed, [observed - low, high - observed], fmt="o-", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted", ylabel="Metastatic (95 % interval)")
    axes.set_title(
        f"Calibration of the network: Brier score {predictions.compute_performance().brier:.3f}"
    )


def _draw_decision_curve(axes: Axes, models: dict[str, Predictions]) -> None:
    thresholds = np.linspace(0.01, 0.9, 90)
    prevalence = float(next(iter(models.values())).label.mean())
    for index, (name, predictions) in enumerate(models.items()):
        if 0 < prevalence < 1:
            [line] = axes.plot(thresholds, predictions.compute_net_benefit(thresholds), label=name)
            line.set(**_get_line_style(name, index == 0))
    treat_all_benefit = prevalence - (1 - prevalence) * thresholds / (1 - thresholds)
    axes.plot(thresholds, treat_all_benefit, color="0.6", linewidth=1, label="treat all")
    axes.axhline(0, color="0.6", linewidth=1, linestyle=":", label="treat none")
    axes.set(xlim=(0, 0.9), ylim=(-0.05, prevalence + 0.05), title="Decision curve")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit")
    axes.legend(loc="upper right", frameon=False, fontsize=8)
