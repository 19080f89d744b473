"""The column that replaces the planning steps during a review."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QListWidgetItem, QPushButton, QTabWidget, QTreeWidgetItem, QWidget

from lymphplanner.ui import theme
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.review.ctv_table import CtvTable
from lymphplanner.ui.review.dvh_view import DvhView
from lymphplanner.ui.tables import add_row, create_table
from lymphplanner.ui.widgets import (
    ElidedLabel,
    create_check_box,
    create_label,
    create_wrapping_list,
    set_text_or_hide,
)

if TYPE_CHECKING:
    from lymphplanner.imaging.mask import Mask
    from lymphplanner.planning.review.result import Review

_NEED_COLUMN, _DOSE_COLUMNS = 2, (4, 5)


class ReviewPanel(QWidget):
    region_selected = Signal(object)
    """The mask of the clicked finding or level."""

    def __init__(self) -> None:
        super().__init__()
        self.back = QPushButton("Back to planning")
        self.import_structures = QPushButton("Structure set…")
        self.load_dose = QPushButton("Dose…")
        self.save_report = QPushButton("Save the PDF…")
        self.wash = create_check_box("Colour wash", True)
        self.isodoses = create_check_box("Isodose lines", True)
        self.dose_readout = create_label(kind="muted")
        self.message = create_label(kind="warning", wrap=True)
        self.ctv_names = ElidedLabel()
        self.residual = create_label(kind="strong", wrap=True)
        self.findings = create_wrapping_list(12)
        self.findings.setAccessibleName("Review findings")
        self.levels = create_table(["Level", "Risk %", "", "In CTV %", "D95", "Mean", ""], (), 6)
        self.levels.setColumnHidden(_NEED_COLUMN, True)
        self.dvhs, self.ctvs, self.tabs = DvhView(), CtvTable(), QTabWidget()
        for widget, title in ((self.levels, "Levels"), (self.dvhs, "DVH"), (self.ctvs, "CTVs")):
            self.tabs.addTab(widget, title)
        self._finding_masks: list[Mask | None] = []
        self._level_masks: list[Mask | None] = []
        column = create_column(
            create_row(create_label("Peer review", "heading"), STRETCH, self.back),
            create_row(self.import_structures, self.load_dose, self.save_report),
            create_row(self.wash, self.isodoses, STRETCH, self.dose_readout),
            self.message,
            self.ctv_names,
            self.findings,
            self.residual,
            self.tabs,
            margin=8,
        )
        column.setStretchFactor(self.findings, 1)
        column.setStretchFactor(self.tabs, 2)
        self.setLayout(column)
        for signal in (self.findings.itemClicked, self.findings.itemActivated):
            signal.connect(self._select_finding)
        for signal in (self.levels.itemClicked, self.levels.itemActivated):
            signal.connect(self._select_level)

    def show_review(self, review: Review | None, message: str = "") -> None:
        """Display `review`, or with None the `message` that says why there is none."""
        has_dose = bool(review and review.dose)
        set_text_or_hide(self.message, message)
        self.save_report.setEnabled(review is not None)
        for widget in (self.wash, self.isodoses):
            widget.setEnabled(has_dose)
        self.tabs.setTabEnabled(self.tabs.indexOf(self.dvhs), has_dose)
        for column in _DOSE_COLUMNS:
            self.levels.setColumnHidden(column, not has_dose)
        for view in (self.findings, self.levels, self.residual, self.dose_readout):
            view.clear()
        self.ctv_names.setText("")
        self._finding_masks, self._level_masks = [], []
        self.dvhs.show_review(review)
        if review:
            self._add_findings(review)
            self._add_levels(review)

    def _add_findings(self, review: Review) -> None:
        from lymphplanner.planning.review.summary import format_ctvs, list_residual_lines

        self.ctv_names.setText(f"CTVs: {format_ctvs(review)}")
        self.residual.setText("\n".join(list_residual_lines(review)))
        entries = [
            *[("No missed level or GTV was found.", theme.GOOD, None)] * (not review.alarms),
            *(
                (each.message, theme.DANGER if each.kind.is_alarm else theme.WARNING, each.mask)
                for each in review.findings
            ),
            *((note, theme.MUTED, None) for note in review.notes),
        ]
        for text, colour, mask in entries:
            QListWidgetItem(text, self.findings).setForeground(QColor(colour))
            self._finding_masks.append(mask)

    def _add_levels(self, review: Review) -> None:
        from lymphplanner.planning.review.summary import format_level_cells

        for each in sorted(review.levels.values(), key=lambda each: not each.is_required):
            item = add_row(self.levels, format_level_cells(review, each))
            gaps = (each.gaps or each.dose_gaps) if each.is_required else None
            colour = theme.DANGER if gaps else theme.TEXT if each.is_required else theme.MUTED
            for column in range(item.columnCount()):
                item.setForeground(column, QColor(colour))
            self._level_masks.append(gaps[0].mask if gaps else each.mask)

    def _select_finding(self, item: QListWidgetItem) -> None:
        if mask := self._finding_masks[self.findings.row(item)]:
            self.region_selected.emit(mask)

    def _select_level(self, item: QTreeWidgetItem) -> None:
        if mask := self._level_masks[self.levels.indexOfTopLevelItem(item)]:
            self.region_selected.emit(mask)
