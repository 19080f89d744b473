"""Matplotlib figures of a risk model and its validation, rendered without a display."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lymphplanner.anatomy.tumour import Site
from lymphplanner.risk.bundle import RiskModel
from lymphplanner.risk.calibration import LOW_RISK, Calibration, CalibrationBin
from lymphplanner.risk.markov_chain import compute_evolution, compute_transition_matrix
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.prediction import Prevalence, predict_ipsilateral_risks
from lymphplanner.risk.spread import SIDES, Floats, SpreadModel

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_SHOWN_LEVELS = 4


def plot_calibration(calibration: Calibration) -> Figure:
    """Plot the observed against the predicted rates of `calibration` by bin, level and centre."""
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    curve, levels, centres = figure.subplots(1, 3, width_ratios=(1.7, 1, 1))
    bins = calibration.bins
    expected = [100 * calibration_bin.expected / calibration_bin.levels for calibration_bin in bins]
    observed, errors = _compute_error_bars(bins)
    top = 1.15 * max(*expected, *(observed + errors[1]))
    curve.plot([0, top], [0, top], color="0.6", linewidth=1)
    curve.axvspan(0, 100 * LOW_RISK, color="0.92", label="rated under 5 %")
    curve.errorbar(expected, observed, errors, fmt="o", color=_COLOURS[0], label="95 % interval")
    for x, y, calibration_bin in zip(expected, observed, bins, strict=True):
        curve.annotate(
            f"  {calibration_bin.observed}/{calibration_bin.levels}",
            (x, y),
            fontsize=8,
            va="center",
        )
    curve.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted (%)", ylabel="Found at pathology (%)")
    curve.legend(loc="lower right", frameon=False)
    _draw_bin_comparison(
        levels, sorted(calibration.by_level, key=lambda t: t.label.startswith("contra"))
    )
    _draw_bin_comparison(centres, calibration.by_centre[:15])
    levels.legend(loc="lower right", frameon=False)
    title = (
        f"Occult disease in {calibration.overall.levels:,} dissected levels. {calibration.method}"
    )
    figure.suptitle(title, parse_math=False)
    return figure


def plot_prevalence(model: SpreadModel, folds: Sequence[Prevalence]) -> Figure:
    """Plot predicted and observed prevalence per level of `model` for each of the test `folds`."""
    figure = Figure(figsize=(5.5 * model.side_count, 4.2), layout="constrained")
    positions = np.arange(len(model.graph.levels))
    for side, axes in enumerate(figure.subplots(1, model.side_count, squeeze=False)[0]):
        for index, fold in enumerate(folds):
            x, colour = positions + 0.22 * (index - 1), _COLOURS[index]
            label = f"third {index + 1}: observed, 95 %"
            axes.vlines(x, 100 * fold.low[side], 100 * fold.high[side], colour, label=label)
            axes.plot(x, 100 * fold.observed[side], "_", color=colour, markersize=9)
            label = "predicted from the other two" if index == len(folds) - 1 else ""
            axes.plot(x, 100 * fold.predicted[side], "kD", markersize=4, label=label)
        axes.set_xticks(positions, model.graph.levels)
        axes.set(title=f"{SIDES[side].capitalize()}lateral", ylabel="Involved (%)", ylim=(0, None))
    figure.axes[0].legend(frameon=False)
    figure.suptitle("Prevalence under three-fold cross-validation")
    return figure


def plot_posterior_pairs(model: RiskModel, subsite: str) -> Figure:
    """Plot the marginal and pairwise posteriors of `model`'s dominant component for `subsite`."""
    component, title = _find_dominant_component(model, subsite)
    samples, names = model.fitted.parameters[component], model.fitted.model.parameter_names
    count = len(names)
    size = 2.5 + 0.55 * count
    figure = Figure(figsize=(size, size), layout="constrained")
    # One axes holds all the cells, since hundreds of axes would take many seconds to lay out.
    axes = figure.subplots()
    low, span = samples.min(axis=1, keepdims=True), np.ptp(samples, axis=1, keepdims=True)
    scaled = 0.06 + 0.88 * (samples - low) / np.maximum(span, 1e-12)
    rows, columns = np.tril_indices(count, -1)
    x, y = columns[:, None] + scaled[columns], rows[:, None] + 1 - scaled[rows]
    axes.plot(x.ravel(), y.ravel(), ".", color=_COLOURS[0], markersize=1.2, alpha=0.5)
    for index, values in enumerate(samples):
        heights, edges = np.histogram(scaled[index], 14)
        tops = index + 1 - 0.85 * heights / heights.max()
        axes.stairs(tops, index + edges, baseline=index + 1, fill=True, color=_COLOURS[1])
        text = f"{100 * values.mean():.3g} ± {100 * values.std():.2g} %"
        axes.text(index + 1.08, index + 0.5, text, fontsize=8, va="center")
    lines = [((0, i + 1), (i + 1, i + 1)) for i in range(count)]
    lines += [((i + 1, i), (i + 1, count)) for i in range(count)]
    axes.add_collection(LineCollection(lines, colors="0.8", linewidths=0.5))
    axes.set_xticks(np.arange(count) + 0.5, names, rotation=90)
    axes.set_yticks(np.arange(count) + 0.5, names)
    axes.set(xlim=(0, count + 1.8), ylim=(count, 0), title=f"Posterior, {title}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def plot_transition_matrix(model: RiskModel, subsite: str) -> Figure:
    """Plot the mean transition matrix of the first four ipsilateral levels for `subsite`."""
    component, title = _find_dominant_component(model, subsite)
    spread = model.fitted.model
    labels = _make_state_labels(spread)
    matrix = compute_transition_matrix(
        spread, model.fitted.to_point_estimate().parameters[component]
    )[..., 0]
    others = len(matrix) // len(labels)
    marginal = matrix[::others].reshape(len(labels), len(labels), others).sum(axis=2)
    figure = Figure(figsize=(9, 8), layout="constrained")
    axes = figure.subplots()
    _draw_heatmap(axes, marginal, labels, labels)
    axes.set(xlabel="To", ylabel="From", title=f"Transition matrix (%), {title}")
    return figure


def plot_state_evolution(model: RiskModel, subsite: str) -> Figure:
    """Plot the state probabilities per time step of `model` for `subsite`, with the time priors."""
    component, title = _find_dominant_component(model, subsite)
    spread = model.fitted.model
    labels = _make_state_labels(spread)
    evolution = compute_evolution(spread, model.fitted.to_point_estimate().parameters[component])
    steps = np.arange(len(evolution.ipsi))
    figure = Figure(figsize=(11, 6), layout="constrained")
    states, prior = figure.subplots(1, 2, width_ratios=(4, 1), sharey=True)
    marginal = evolution.ipsi.reshape(len(steps), len(labels), -1).sum(axis=2)
    for name, probabilities, colour in zip(
        spread.time_groups, evolution.time, _COLOURS, strict=False
    ):
        prior.plot(100 * probabilities[:, 0], steps, "o-", color=colour, label=name, markersize=3)
    _draw_heatmap(states, marginal, [str(step) for step in steps], labels)
    states.set(xlabel="Involved levels", ylabel="Time step", title=f"States (%), {title}")
    prior.set(xlabel="Diagnosed then (%)", title="Time prior")
    prior.legend(frameon=False)
    return figure


def plot_risk_histograms(
    model: RiskModel, subsite: str, network: PosteriorSamples | None
) -> Figure:
    """Plot posterior histograms of each level's risk for `subsite` under four imaging patterns.

    `network` is an optional Bayesian network to compare with `model`.
    """
    levels = model.fitted.model.graph.levels[:5]
    scans = [s for s in ((), ("II",), ("III",), ("II", "III")) if set(s) <= set(levels)]
    figure = Figure(figsize=(3 * max(len(scans), 3), 1.7 * len(levels) + 1), layout="constrained")
    grid = figure.subplots(len(levels), len(scans), squeeze=False)
    for column, scan in enumerate(scans):
        sets = {f"T{t}": predict_ipsilateral_risks(model.fitted, subsite, t, scan) for t in (2, 4)}
        if network is not None:
            sets["Bayesian network"] = predict_ipsilateral_risks(network, subsite, 2, scan)
        for row, axes in enumerate(grid[:, column]):
            edges = np.histogram_bin_edges([100 * risks[row] for risks in sets.values()], 30)
            for (label, risks), colour in zip(sets.items(), _COLOURS, strict=False):
                heights, filled = np.histogram(100 * risks[row], edges)[0], label.startswith("T")
                axes.stairs(
                    heights, edges, fill=filled, color=colour, alpha=0.65, lw=1.5, label=label
                )
            axes.set(yticks=[], ylabel="" if column else f"Level {levels[row]}")
        grid[0, column].set_title(f"Positive: {', '.join(scan) or 'none'}")
        grid[-1, column].set_xlabel("Risk (%)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(f"Ipsilateral risks, {Site.parse(subsite)}")
    return figure


def plot_mixture_weights(model: RiskModel) -> Figure:
    """Plot the mean mixture weights of `model` per subsite as stacked bars."""
    fitted = model.fitted
    weights = {code: 100 * fitted.weights[code].mean(axis=1) for code in model.patients}
    codes = sorted(weights, key=lambda code: (weights[code].argmax(), -weights[code].max()))
    labels = [f"{Site.parse(code)}, n = {model.patients[code]}" for code in codes]
    table = np.array([weights[code] for code in codes])
    figure = Figure(figsize=(9, 1.5 + 0.35 * len(codes)), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(fitted.components):
        left, colour = table[:, :index].sum(axis=1), _COLOURS[index % len(_COLOURS)]
        axes.barh(labels, table[:, index], left=left, color=colour, label=name)
    axes.invert_yaxis()
    axes.set(xlim=(0, 100), xlabel="Share (%)", title="Mixture weights by subsite")
    figure.legend(loc="outside right center", title="Component", frameon=False)
    return figure


def _find_dominant_component(model: RiskModel, subsite: str) -> tuple[int, str]:
    """Return the index and title of the component with the largest weight for `subsite`."""
    weights = model.fitted.weights[subsite].mean(axis=1)
    component, site = int(weights.argmax()), Site.parse(subsite)
    name = model.fitted.components[component]
    return component, str(site) if name == subsite else f"component {name}, which leads in {site}"


def _make_state_labels(model: SpreadModel) -> list[str]:
    """Return a label per neck state of `model`, with microscopic involvement in lower case."""
    levels = model.graph.levels[:_SHOWN_LEVELS]
    return [
        "+".join(
            name if state == model.state_count - 1 else name.lower()
            for name, state in zip(levels, states, strict=True)
            if state
        )
        or "none"
        for states in np.ndindex((model.state_count,) * len(levels))
    ]


def _draw_heatmap(
    axes: Axes, probabilities: Floats, rows: Sequence[str], columns: Sequence[str]
) -> None:
    axes.set_facecolor("0.9")
    axes.imshow(np.ma.masked_equal(probabilities, 0), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = 9 if len(columns) <= 16 else 5
    axes.set_xticks(range(len(columns)), columns, rotation=90, fontsize=size)
    axes.set_yticks(range(len(rows)), rows, fontsize=size)
    for row, column in np.argwhere((probabilities >= 0.01) & (len(columns) <= 16)).tolist():
        probability = probabilities[row, column]
        colour = "white" if probability > 0.55 else "black"
        axes.text(column, row, f"{100 * probability:.0f}", ha="center", va="center", color=colour)


def _compute_error_bars(calibration_bins: Sequence[CalibrationBin]) -> tuple[Floats, Floats]:
    """Return the observed rates in percent, and the lower and upper error bar lengths."""
    observed = np.array(
        [calibration_bin.observed / calibration_bin.levels for calibration_bin in calibration_bins]
    )
    bounds = np.array(
        [
            (calibration_bin.observed_low, calibration_bin.observed_high)
            for calibration_bin in calibration_bins
        ]
    ).T
    return 100 * observed, 100 * np.abs(bounds - observed)


def _draw_bin_comparison(axes: Axes, calibration_bins: Sequence[CalibrationBin]) -> None:
    positions = np.arange(len(calibration_bins))
    observed, errors = _compute_error_bars(calibration_bins)
    expected = [
        100 * calibration_bin.expected / calibration_bin.levels
        for calibration_bin in calibration_bins
    ]
    axes.errorbar(observed, positions, xerr=errors, fmt="o", color=_COLOURS[0], label="found")
    axes.plot(expected, positions, "D", color=_COLOURS[1], label="predicted", zorder=3)
    labels = [
        fill(f"{calibration_bin.label[:40]} ({calibration_bin.levels})", 20)
        for calibration_bin in calibration_bins
    ]
    axes.set_yticks(positions, labels, parse_math=False, fontsize=9)
    axes.set(xlabel="Involved (%)", xlim=(0, None), ylim=(len(calibration_bins) - 0.5, -0.5))
