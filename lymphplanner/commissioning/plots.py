"""The plots of an evaluation, as SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lymphplanner.commissioning.evaluation import CaseResult
from lymphplanner.commissioning.scores import BORDERS, TOLERANCE_MM, Score

_BLUE, _RED = "#0072b2", "#b3261e"
_STYLE: Any = {"font.size": 7, "text.parse_math": False, "svg.fonttype": "none"}
_METRICS: dict[str, Callable[[Score], float]] = {
    "Dice": attrgetter("dice"),
    f"Surface Dice at {TOLERANCE_MM:g} mm": attrgetter("surface_dice"),
    "HD95 (mm)": attrgetter("hd95_mm"),
    "Volume difference (%)": attrgetter("volume_difference_percent"),
}
Panels = Mapping[str, Sequence[Sequence[float]]]


def plot_metrics(structures: Mapping[str, Sequence[Score]]) -> str:
    panels = {
        title: [list(map(metric, scores)) for scores in structures.values()]
        for title, metric in _METRICS.items()
    }
    return _render_svg(list(structures), panels)


def plot_border_offsets(structures: Mapping[str, Sequence[Score]]) -> str:
    panels = {
        f"{border.capitalize()} (mm)": [
            [score.offsets_mm[border] for score in scores if border in score.offsets_mm]
            for scores in structures.values()
        ]
        for border in BORDERS
    }
    return _render_svg(list(structures), panels)


def plot_cohorts(cohorts: Mapping[str, Sequence[CaseResult]]) -> str:
    """Plot each metric by cohort, with one point per scan: the mean over its levels."""
    panels = {
        title: [
            [float(np.mean(list(map(metric, c.finest_scores)))) for c in cases]
            for cases in cohorts.values()
        ]
        for title, metric in _METRICS.items()
    }
    return _render_svg(list(cohorts), panels)


def _render_svg(names: Sequence[str], panels: Panels) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(7.1, 0.55 + min(0.17 * len(names), 8.4)), layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True)
        for axes, (title, groups) in zip(row, panels.items(), strict=True):
            _draw_strip_plot(axes, title, groups)
        row[0].set_yticks(range(len(names)), [shorten(n, 45, placeholder="...") for n in names])
        row[0].set_ylim(len(names) - 0.5, -0.5)
        text = io.StringIO()
        figure.savefig(text, format="svg")
    return text.getvalue().replace("'DejaVu Sans'", "'Noto Sans'")


def _draw_strip_plot(axes: Axes, title: str, groups: Sequence[Sequence[float]]) -> None:
    """Draw a strip plot of `groups` on `axes`, with one point per scan and a marker at the
    median.
    """
    values = np.concatenate([np.asarray(group, float) for group in groups])
    rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows))
    axes.plot(values, rows + jitter, "o", color=_BLUE, markersize=2.6, mew=0, alpha=0.6)
    medians = [np.median(group) if group else np.nan for group in groups]
    axes.plot(medians, range(len(groups)), "|", color=_RED, markersize=8, mew=1.2)
    axes.set_title(title, fontsize=7.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(color="0.92", linewidth=0.5)
    axes.spines[["top", "right", "left"]].set_visible(False)
    if "Dice" in title:
        axes.set_xlim(-0.04, 1.04)
    else:
        axes.axvline(0, color="0.5", linewidth=0.6, zorder=1.8)
