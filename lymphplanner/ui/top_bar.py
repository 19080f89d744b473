"""The top tool bar: common commands, patient identification and display options."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QToolBar

from lymphplanner.ui.formatting import format_date, format_patient
from lymphplanner.ui.layouts import create_row, wrap_layout
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.viewer.window_level import CT_WINDOWS
from lymphplanner.ui.widgets import ElidedLabel, SegmentedControl, ValueComboBox, create_button


class TopBar(QToolBar):
    def __init__(self, session: Session, state: ViewState, actions: Mapping[str, QAction]) -> None:
        super().__init__(movable=False, iconSize=QSize(18, 18))
        self._session = session
        self.patient = ElidedLabel("heading")
        self.patient.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.patient.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.window_presets = ValueComboBox("Custom", CT_WINDOWS)
        self.window_presets.setAccessibleName("CT window")
        self.window_presets.setToolTip("The CT window. Right-drag on the image to set your own.")
        self.colours = SegmentedControl("Colour the levels by", {"Risk": True, "Level": False})
        self.colours.setToolTip("Colour the levels by their risk, or each in its own colour")
        self.colours.set_value(True)
        self.export = create_button("Export…", actions["Export…"].trigger, "primary")
        case_controls = wrap_layout(
            create_row(self.window_presets, self.colours, self.export, spacing=12)
        )
        self.setObjectName("top")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.addActions([actions[name] for name in ("Open a CT folder…", "Save", "Undo", "Redo")])
        self.addWidget(self.patient)
        self._case_controls = self.addWidget(case_controls)
        self.window_presets.value_selected.connect(state.set_window_level)
        state.changed.connect(lambda: self.window_presets.set_value(state.window_level))
        self.window_presets.set_value(state.window_level)
        session.opened.connect(self._update_patient)
        self._update_patient()

    def _update_patient(self) -> None:
        case = self._session.case
        self._case_controls.setVisible(case is not None)
        self.patient.setText(
            f"{format_patient(case.ct.patient)}  ·  CT of {format_date(case.ct.study_date)}"
            if case
            else ""
        )
