"""The form for an institution's export name and colour of each level, organ and target."""

from functools import partial
from typing import Any

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog, QFrame, QGridLayout, QLineEdit, QScrollArea

from lymphplanner.errors import InputError
from lymphplanner.planning.policy import list_standard_names
from lymphplanner.planning.presets import load_presets
from lymphplanner.settings import Settings
from lymphplanner.ui.layouts import STRETCH, create_column, wrap_layout
from lymphplanner.ui.widgets import create_button, create_colour_icon, create_label


class NamesForm(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.names: dict[str, QLineEdit] = {}
        self.colours: dict[str, QLineEdit] = {}

    def load_values(self, settings: Settings) -> None:
        """Create one row per standard name and per entry in `settings`, including unknown
        structures.
        """
        try:
            presets = load_presets(settings.presets)
        except InputError:  # Reported on saving; the form must open for the correction.
            presets = ()
        grid = QGridLayout()
        for column_index, text in enumerate(("Standard name", "Name in the export", "Colour")):
            grid.addWidget(create_label(text, "muted"), 0, column_index)
        self.names, self.colours = {}, {}
        structure_names = dict.fromkeys(
            [*list_standard_names(presets), *settings.names, *settings.colours]
        )
        for row_index, name in enumerate(structure_names, start=1):
            self.names[name] = name_field = QLineEdit(
                settings.names.get(name, ""), placeholderText=name
            )
            self.colours[name] = colour = QLineEdit(placeholderText="Standard")
            name_field.setAccessibleName(f"Name of {name}")
            colour.setAccessibleName(f"Colour of {name}")
            preview_action = colour.addAction(
                create_colour_icon(QColor(0, 0, 0, 0)), QLineEdit.ActionPosition.LeadingPosition
            )
            colour.textChanged.connect(
                lambda text, preview_action=preview_action: preview_action.setIcon(
                    create_colour_icon(_parse_colour(text))
                )
            )
            colour.setText(settings.colours.get(name, ""))
            pick_button = create_button("Pick…", partial(self._choose_colour, colour), "link")
            for column_index, widget in enumerate(
                (create_label(name), name_field, colour, pick_button)
            ):
                grid.addWidget(widget, row_index, column_index)
        self.setWidget(wrap_layout(create_column(grid, STRETCH, margin=12)))

    def get_values(self) -> dict[str, Any]:
        return {"names": _collect_entries(self.names), "colours": _collect_entries(self.colours)}

    def _choose_colour(self, field: QLineEdit) -> None:
        dialog = QColorDialog(QColor(field.text() or "white"), self)
        dialog.colorSelected.connect(lambda colour: field.setText(colour.name()))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


def _parse_colour(text: str) -> QColor:
    return QColor(text) if QColor.isValidColorName(text) else QColor(0, 0, 0, 0)


def _collect_entries(fields: dict[str, QLineEdit]) -> dict[str, str]:
    return {name: text for name, field in fields.items() if (text := field.text().strip())}
