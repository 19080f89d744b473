"""Constructors for box layouts."""

from PySide6.QtWidgets import (
    QBoxLayout,
    QHBoxLayout,
    QLayout,
    QVBoxLayout,
    QWidget,
)

STRETCH = None
LayoutItem = QWidget | QLayout | None


def create_row(*items: LayoutItem, spacing: int = 6, margin: int = 0) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, spacing, margin)


def create_column(*items: LayoutItem, spacing: int = 6, margin: int = 0) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, spacing, margin)


def wrap_layout(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def _populate_layout[Layout: QBoxLayout](
    layout: Layout, items: tuple[LayoutItem, ...], spacing: int, margin: int
) -> Layout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is STRETCH:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
