"""The DVH plot, with a table of dose statistics whose check boxes choose the curves."""

from itertools import cycle
from typing import TYPE_CHECKING

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from lymphplanner.ui import theme
from lymphplanner.ui.layouts import create_column
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import create_colour_icon

if TYPE_CHECKING:
    from lymphplanner.dose.dvh import Dvh
    from lymphplanner.planning.review.result import Review

_CURVE_COLOURS = (
    "#ff7468", "#5aa9f0", "#f0b84a", "#63cf9a", "#e090d0", "#60e0e8",
    "#c8e060", "#b09cff", "#ffffff", "#d0a070",
)  # fmt: skip
_BINS_PER_POINT = 10


class DvhView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot = pg.PlotWidget(background=theme.BASE, enableMenu=False)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.plot.showGrid(True, True, 0.2)
        self.plot.setLabels(bottom="Dose (Gy)", left="Volume (%)")
        self.plot.setYRange(0, 100)
        self.plot.setMinimumHeight(130)
        self.table = create_table(["Gy", "D95", "Mean", "Max"])
        self._rows: list[tuple[QTreeWidgetItem, Dvh, QColor]] = []
        column = create_column(self.plot, self.table, spacing=2)
        column.setStretch(0, 3)
        column.setStretch(1, 2)
        self.setLayout(column)
        self.table.itemChanged.connect(self._draw_curves)

    def show_review(self, review: Review | None) -> None:
        """List the DVHs of `review`. A row that was already listed keeps its check state."""
        states = {item.text(0): item.checkState(0) for item, _, _ in self._rows}
        self.table.blockSignals(True)
        self._rows = []
        self.table.clear()
        if review and review.dose:
            self._add_rows(review, states)
        self.table.blockSignals(False)
        self._draw_curves()

    def _add_rows(self, review: Review, states: dict[str, Qt.CheckState]) -> None:
        from lymphplanner.planning.review.summary import format_dose_cells, list_key_dvh_names

        dvhs, key_names = review.all_dvhs, list_key_dvh_names(review)
        colours = cycle(map(QColor, _CURVE_COLOURS))
        for name in dict.fromkeys((*key_names, *dvhs)):
            if dvh := dvhs[name]:
                item, colour = add_row(self.table, [name, *format_dose_cells(dvh)]), next(colours)
                default = Qt.CheckState.Checked if name in key_names else Qt.CheckState.Unchecked
                item.setCheckState(0, states.get(name, default))
                item.setIcon(0, create_colour_icon(colour))
                self._rows.append((item, dvh, colour))

    def _draw_curves(self) -> None:
        self.plot.clear()
        for item, dvh, colour in self._rows:
            if item.checkState(0) is Qt.CheckState.Checked:
                doses_gy, fractions = (values[::_BINS_PER_POINT] for values in dvh.cumulative_curve)
                self.plot.plot(doses_gy, 100 * fractions, pen=colour, antialias=True)
