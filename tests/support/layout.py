"""Detection of clipped text and of controls that need scrolling."""

from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtWidgets import QLabel, QPushButton

from lymphplanner.ui.panels.structure_list import VOLUME_COLUMN
from lymphplanner.ui.widgets import ElidedLabel

_MAX_LAYOUT_DEPTH = 20


def find_clipped_widgets(user):
    """Return a description of each part of the steps and the volume column that is cut off."""
    window, problems = user.window, []
    user.wait_until(lambda: window.combinations.parotid_estimates.is_idle)
    user.wait_until_idle()
    for _ in range(_MAX_LAYOUT_DEPTH):  # Each pass lays out one more level of parent widgets.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
    for name, area in (("steps", window.steps), ("footer", window.footer)):
        overflow = area.widget().size() - area.viewport().size()
        if area.isVisible() and max(overflow.toTuple()) > 0:
            problems.append(f"{name} overflow by {overflow.toTuple()}")
        widgets = (*area.findChildren(QLabel), *area.findChildren(QPushButton))
        problems += [each.text() for each in widgets if each.isVisible() and _is_clipped(each)]
    tree = window.structure_panel.structures
    if tree.sizeHintForColumn(VOLUME_COLUMN) > tree.columnWidth(VOLUME_COLUMN):
        problems.append("volume column")
    return problems


def _is_clipped(widget):
    text, measure_width = widget.text(), widget.fontMetrics().horizontalAdvance
    if not text or (isinstance(widget, ElidedLabel) and widget.property("kind") == "small"):
        return False  # A level's reason is elided by design, and its tooltip has all of it.
    if isinstance(widget, QLabel) and widget.wordWrap():
        longest_px = max(map(measure_width, text.replace("\n", " ").split(" ")))
        return (
            longest_px > widget.width() or widget.heightForWidth(widget.width()) > widget.height()
        )
    return measure_width(text) > widget.width()
