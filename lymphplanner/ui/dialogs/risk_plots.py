"""Plots of the risk model's calibration, and of residual risk against treated volume."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning.formatting import format_level_pairs
from lymphplanner.risk.assessment import Estimate
from lymphplanner.risk.calibration import Calibration
from lymphplanner.ui import theme
from lymphplanner.ui.dialogs.base import CaseDialog, Dialog
from lymphplanner.ui.layouts import create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.tables import create_table
from lymphplanner.ui.widgets import create_label


class CalibrationDialog(Dialog):
    def __init__(
        self, parent: QWidget, name: str, description: str, calibration: Calibration | None
    ) -> None:
        super().__init__(parent, "Calibration", 900, 560 if calibration else 0)
        header_labels = create_label(name, "heading"), create_label(description, "muted", wrap=True)
        if calibration is None:
            self.summary = create_label(
                "This model has not been compared with pathology.", "warning"
            )
            self.create_layout(*header_labels, self.summary, close_text="Close")
            return
        self.summary = create_label(calibration.summary, wrap=True)
        bins = calibration.bins
        predicted = [100 * item.expected / item.levels for item in bins]
        observed = [Estimate(b.observed / b.levels, b.observed_low, b.observed_high) for b in bins]
        self.plot = _create_plot("Predicted risk (%)", "Found at pathology (%), with 95 % interval")
        axis_maximum = 1.05 * max(*predicted, *(100 * item.high for item in observed))
        self.plot.plot([0, axis_maximum], [0, axis_maximum], pen=_create_dashed_pen(theme.MUTED))
        _add_estimates(self.plot, predicted, observed, connected=False)
        calibration_bins = (
            calibration.overall,
            *bins,
            *calibration.by_level,
            *calibration.by_centre,
        )
        rows = [
            (t.label, f"{t.levels:,}", f"{t.observed}", f"{t.expected:.1f}", f"{t.ratio:.2f}")
            for t in calibration_bins
        ]
        results_table = create_table(["", "Levels", "Involved", "Expected", "Ratio"], rows)
        results_table.setFixedWidth(420)
        self.create_layout(
            *header_labels,
            create_row(self.plot, results_table, spacing=10),
            self.summary,
            close_text="Close",
        )


class TradeOffDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Risk left against treated volume", 780, 540)
        case, suggestion = self.case, self.case.suggestion
        assert suggestion is not None and suggestion.adapted is not None
        steps = suggestion.adapted.steps
        self.plot = _create_plot(
            "Volume of the treated levels (cc)", "Risk in the untreated neck (%)"
        )
        volumes_cc = [case.snapshot().compute_volume_cc(step.treated) for step in steps]
        self.curve = _add_estimates(
            self.plot, volumes_cc, [s.residual for s in steps], connected=True
        )
        labelled = frozenset[Level]()
        for step, volume_cc, next_cc in zip(
            steps, volumes_cc, [*volumes_cc[1:], np.inf], strict=True
        ):
            if next_cc - volume_cc < 0.025 * np.ptp(volumes_cc):
                continue  # The label would overlap the next one.
            added, labelled = step.treated - labelled, step.treated
            text = pg.TextItem(f"+ {format_level_pairs(added)}" if added else "none", theme.MUTED)
            text.setAnchor((0, 0.5))
            text.setAngle(90)
            text.setPos(volume_cc, 100 * step.residual.high)
            self.plot.addItem(text)
        limit = 100 * case.policy.thresholds.residual
        self.plot.addItem(pg.InfiniteLine(limit, angle=0, pen=_create_dashed_pen(theme.WARNING)))
        self.plot.addLegend(offset=(-10, 10), labelTextColor=theme.TEXT)
        markers = [(o.title, o.levels, o.residual) for o in suggestion.combinations.values()][1:]
        markers.append(("Ticked now", case.selected, case.residual))
        for (title, levels, residual), symbol in zip(markers[::-1], "osdt", strict=False):
            if residual is not None:
                coordinates = [case.snapshot().compute_volume_cc(levels)], [100 * residual.risk]
                pen = pg.mkPen(theme.GOOD if symbol == "o" else theme.TEXT, width=1.5)
                style = {"symbol": symbol, "symbolSize": 20 if symbol == "o" else 13}
                self.plot.plot(
                    *coordinates, name=title, pen=None, symbolPen=pen, symbolBrush=None, **style
                )
        axis_maximum = max(limit, 100 * steps[0].residual.high)
        self.plot.setRange(yRange=(0, 1.3 * axis_maximum), padding=0.05)
        self.plot.setXRange(
            volumes_cc[0],
            1.08 * max(volumes_cc[-1], case.snapshot().compute_volume_cc(case.selected)),
        )
        description = (
            "Levels are added in falling order of risk. Bars are 95 % intervals; the risk rule adds"
            f" levels until the top of the bar is below the line at {limit:g} %."
        )
        self.create_layout(
            self.plot, create_label(description, "muted", wrap=True), close_text="Close"
        )


def _create_plot(x_label: str, y_label: str) -> pg.PlotWidget:
    plot = pg.PlotWidget(background=theme.BASE, enableMenu=False)
    plot.setAntialiasing(True)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.getPlotItem().setContentsMargins(4, 12, 14, 4)
    for edge, text in (("bottom", x_label), ("left", y_label)):
        plot.getAxis(edge).setPen(theme.LINE)
        plot.getAxis(edge).setTextPen(theme.MUTED)
        plot.getAxis(edge).enableAutoSIPrefix(False)
        plot.setLabel(edge, text)
    return plot


def _create_dashed_pen(colour: str) -> object:
    return pg.mkPen(colour, style=Qt.PenStyle.DashLine)


def _add_estimates(
    plot: pg.PlotWidget,
    x_values: Sequence[float],
    estimates: Sequence[Estimate],
    *,
    connected: bool,
) -> pg.PlotDataItem:
    x = np.array(x_values)
    y, low, high = 100 * np.array([(e.risk, e.low, e.high) for e in estimates]).T
    plot.addItem(pg.ErrorBarItem(x=x, y=y, top=high - y, bottom=y - low, pen=theme.ACCENT))
    style = {"symbol": "o", "symbolSize": 7, "symbolBrush": theme.ACCENT, "symbolPen": None}
    return plot.plot(x, y, pen=theme.ACCENT if connected else None, antialias=True, **style)
