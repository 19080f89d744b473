"""The left panel: target preset, structure list and the segmentation model's provenance."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QSplitter, QWidget

from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.dialogs.targets import TargetsDialog
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.panels.structure_list import StructureList
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import ValueComboBox, create_button, create_label, set_text_or_hide


class StructurePanel(QWidget):
    def __init__(
        self,
        session: Session,
        create_structure: Callable[[], None],
        segment_levels: Callable[[], None],
    ) -> None:
        super().__init__()
        self._session = session
        self.structures = StructureList(session)
        self.preset = ValueComboBox("Target preset")
        self.preset.setSizeAdjustPolicy(
            ValueComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.edit_preset = create_button(
            "Edit…", lambda: TargetsDialog(session, self).open(), "link"
        )
        self.new = create_button(
            "New…", create_structure, "link", "Start a structure to draw, such as a nodal GTV"
        )
        self.segment_button = create_button("Draw the levels", segment_levels)
        self.provenance = create_label(kind="small", wrap=True)
        presets = create_row(create_label("Doses", "muted"), self.preset, self.edit_preset)
        presets.setStretch(1, 1)
        top = create_column(
            create_row(create_label("Structures", "heading"), STRETCH, self.new), presets, margin=6
        )
        bottom = create_column(self.provenance, self.segment_button, margin=6)
        self.node_area = QScrollArea(widgetResizable=True)
        self.node_area.setFrameShape(QFrame.Shape.NoFrame)
        self.node_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.node_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=3)
        splitter.addWidget(self.structures)
        splitter.addWidget(self.node_area)
        splitter.setSizes([1000, 3000])
        self.node_area.hide()
        layout = create_column(top, splitter, bottom, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.preset.value_selected.connect(
            lambda preset: session.run_command(lambda case: case.set_preset(preset))
        )
        session.subscribe_to_changes(self, Change.PRESET | Change.POLICY, self._update_presets)
        session.changed.connect(self._update_provenance)
        session.jobs.changed.connect(self._update_provenance)

    def _update_presets(self) -> None:
        if (case := self._session.case) is not None:
            self.preset.set_options(
                {option.name: option for option in (*case.policy.presets, case.state.preset)}
            )
            self.preset.set_value(case.state.preset)

    def _update_provenance(self) -> None:
        case, is_segmenting = (
            self._session.case,
            self._session.segmentation_job in self._session.jobs.visible_jobs,
        )
        if case is None:
            return
        if is_segmenting:
            text = "Drawing the levels. You can fill in the tumour meanwhile."
        else:
            text = (
                f"The network was trained on {case.state.segmentation_model.trained_on}"
                if case.state.segmentation_model
                else ""
            )
        set_text_or_hide(self.provenance, text)
        self.segment_button.setVisible(case.state.segmentation_model is None and not is_segmenting)
