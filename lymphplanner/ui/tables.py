"""Flat multi-column tables."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import (
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
)

from lymphplanner.ui.widgets import format_tooltip


def create_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]] = (), stretch_column: int = 0
) -> QTreeWidget:
    """Create a table of `rows` under `headers`. The column with index `stretch_column` expands."""
    result = QTreeWidget()
    result.setHeaderLabels(list(headers))
    result.setRootIsDecorated(False)
    result.setStyleSheet("QTreeView::item { padding: 2px 6px 2px 2px; }")
    result.header().setStretchLastSection(False)
    result.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    result.header().setSectionResizeMode(stretch_column, QHeaderView.ResizeMode.Stretch)
    for cells in rows:
        add_row(result, cells)
    return result


def add_row(table_widget: QTreeWidget, cells: Sequence[str]) -> QTreeWidgetItem:
    item = QTreeWidgetItem(table_widget, list(cells))
    for index, text in enumerate(cells):
        item.setToolTip(index, format_tooltip(text))
    return item
