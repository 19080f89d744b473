"""Matplotlib figures of the nodal staging score, rendered without a display."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lymphplanner.nodes.staging.model import Curve, Score, StagingModel
from lymphplanner.nodes.staging.survival import SurvivalComparison

_SHOWN_NODES = 60


def plot_staging_curves(
    model: StagingModel, threshold: float, score: Score | None = None
) -> Figure:
    """Plot the miss probability and occult risk of `model` against the examined node count.

    `threshold` (0-1) is shown as a horizontal line, and `score`, if given, as a marker.
    """
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    missed, occult = figure.subplots(1, 2)
    max_node_count = max(_SHOWN_NODES, score.examined if score else 0)
    _draw_curve(missed, model.compute_miss_curve(), max_node_count, "", band=True)
    for stage in model.usable_stages:
        band = score is None or score.stage == stage.name
        _draw_curve(
            occult, model.compute_occult_curve(stage.name), max_node_count, stage.name, band
        )
    for axes in (missed, occult):
        axes.axhline(100 * threshold, color="0.5", linestyle=":", linewidth=1)
        axes.set(xlim=(0, max_node_count), ylim=(0, None), xlabel="Nodes examined")
    if score:
        for axes, value in ((missed, score.missed_given_disease), (occult, score.occult_risk)):
            axes.plot(score.examined, 100 * value, "ko", clip_on=False)
    missed.set(title="Missed, given disease", ylabel="All nodes negative despite disease (%)")
    occult.set(title="Occult risk (1 - score)", ylabel="Disease despite negative nodes (%)")
    occult.legend(loc="upper right")
    return figure


def plot_survival(comparisons: Sequence[SurvivalComparison]) -> Figure:
    """Plot the Kaplan-Meier curves of `comparisons`, one panel per T category."""
    figure = Figure(figsize=(4.4 * len(comparisons), 4.2), layout="constrained")
    panels = figure.subplots(1, len(comparisons), squeeze=False)[0]
    for axes, comparison in zip(panels, comparisons, strict=True):
        for quartile in comparison.quartiles:
            low, high = quartile.examined
            label = f"{quartile.name}: {low}-{high} nodes, {quartile.patients:,} patients"
            surviving = 100 * np.concatenate([[1], quartile.surviving])
            axes.step(np.concatenate([[0], quartile.times]), surviving, where="post", label=label)
        axes.set(xlim=(0, None), ylim=(0, 101), xlabel="Time, as in the table", ylabel="Alive (%)")
        axes.set_title(f"{comparison.stage}, pN0: log-rank p = {comparison.p_value:.2g}")
        axes.legend(loc="lower left", frameon=False, fontsize=8)
    return figure


def _draw_curve(axes: Axes, curve: Curve, max_node_count: int, label: str, band: bool) -> None:
    nodes = np.arange(max_node_count + 1)
    [line] = axes.plot(nodes, 100 * curve.values[nodes], label=label)
    if band and curve.band:
        low, high = (100 * end[nodes] for end in curve.band)
        axes.fill_between(nodes, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
