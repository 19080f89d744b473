"""The bar above the slice views that selects a secondary image and sets its display."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QSlider, QWidget

from lymphplanner.imaging.image import Unit
from lymphplanner.ui import theme
from lymphplanner.ui.images.display_settings import COLOUR_MAPS, FusionMode
from lymphplanner.ui.images.fusion import Fusion
from lymphplanner.ui.layouts import create_column, create_row, wrap_layout
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.window_level import WindowLevel
from lymphplanner.ui.widgets import (
    ElidedLabel,
    SegmentedControl,
    ValueComboBox,
    create_button,
    create_label,
    create_spin_box,
    format_tooltip,
)

if TYPE_CHECKING:
    from lymphplanner.planning.state import CaseState

_MAX_VALUE = 1e9


class ImageBar(QWidget):
    """Hidden while the case has no secondary image. Each of `actions` gets a button, by its key."""

    def __init__(self, session: Session, fusion: Fusion, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, self._fusion, self._actions = session, fusion, actions
        self.images = ValueComboBox("Image")
        self.images.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.modes = SegmentedControl("Display", {mode.value: mode for mode in FusionMode})
        self.colour_maps = ValueComboBox("Colour map", {name: name for name in COLOUR_MAPS})
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setMaximum(100)
        self.opacity.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.low, self.high = (create_spin_box(0, -_MAX_VALUE, _MAX_VALUE, "") for _ in range(2))
        for control, name in (
            (self.opacity, "Opacity"),
            (self.low, "Lowest value of the window"),
            (self.high, "Highest value of the window"),
        ):
            control.setFixedWidth(72)
            control.setAccessibleName(name)
            control.setToolTip(name)
        self.unit, self.status = create_label(kind="muted"), ElidedLabel()
        self.buttons = {
            text: create_button(text, action.trigger, "choice") for text, action in actions.items()
        }
        self._window_controls = wrap_layout(
            create_row(self.colour_maps, self.low, self.high, self.unit, spacing=3)
        )
        first_row = create_row(self.images, self.modes, self.opacity, *self.buttons.values())
        second_row = create_row(self._window_controls, self.status)
        first_row.setStretch(0, 1)
        second_row.setStretch(1, 1)
        self.setLayout(create_column(first_row, second_row, spacing=3, margin=4))
        self.images.value_selected.connect(fusion.select_image)
        self.modes.value_selected.connect(lambda mode: fusion.update_settings(mode=mode))
        self.colour_maps.value_selected.connect(
            lambda name: fusion.update_settings(colour_map=name)
        )
        self.opacity.valueChanged.connect(lambda value: fusion.update_settings(opacity=value / 100))
        self.low.valueChanged.connect(self._apply_window)
        self.high.valueChanged.connect(self._apply_window)
        fusion.changed.connect(self._update_controls)
        self.hide()

    def _apply_window(self) -> None:
        low, high = self.low.value(), self.high.value()
        if high > low:
            self._fusion.update_settings(window_level=WindowLevel(high - low, (low + high) / 2))
        else:
            self._update_controls()

    def _update_controls(self) -> None:
        name, image, settings = self._fusion.name, self._fusion.image, self._fusion.settings
        self.setVisible(name is not None)
        if name is None:
            return
        case = self._session.open_case
        self.images.set_options({each: each for each in case.images.names})
        self.images.set_value(name)
        self._update_status(case.state, name)
        for text, action in self._actions.items():
            self.buttons[text].setVisible(action.isEnabled())
        for widget in (self.modes, self._window_controls):
            widget.setVisible(settings is not None)
        self.opacity.setVisible(settings is not None and settings.mode is FusionMode.BLEND)
        if image is None or settings is None:
            return
        self.modes.set_value(settings.mode)
        self.colour_maps.set_value(settings.colour_map)
        self.unit.setText(image.unit)
        with QSignalBlocker(self.opacity):
            self.opacity.setValue(round(100 * settings.opacity))
        window = settings.window_level
        for box, sign in ((self.low, -1), (self.high, 1)):
            with QSignalBlocker(box):
                is_fine = image.unit is Unit.SUV_BODY_WEIGHT or window.width < 50
                box.setDecimals(3 if window.width < 1 else int(is_fine))
                box.setSingleStep(0.5 if is_fine else 10)
                box.setValue(window.level + sign * window.width / 2)

    def _update_status(self, state: CaseState, name: str) -> None:
        from lymphplanner.planning.images.queries import describe_image

        loaded, registration = state.secondary_images[name].loaded, self._fusion.registration
        if loaded is None:
            problem = "This image was not found."
        elif registration is None:
            problem = "Not registered, so not shown."
        elif not registration.is_accepted:
            problem = f"Check the {'poor ' * registration.is_poor}registration, then accept it."
        else:
            problem = loaded.suv_error or "A poor registration was accepted." * registration.is_poor
        method = registration.method.value if registration else ""
        self.status.setText(problem or f"Registration: {method}.")
        self.status.setStyleSheet(f"color: {theme.WARNING if problem else theme.MUTED}")
        self.status.setToolTip(format_tooltip(describe_image(state, name)))
