"""The tool bar above the slice views, and the Structure menu."""

from functools import partial

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar

from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.controllers.edit_structure import EditController
from lymphplanner.ui.dialogs.structures import ROLES, NewStructureDialog
from lymphplanner.ui.dose_menu import DoseMenu
from lymphplanner.ui.formatting import format_structure_title
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer import mouse_tools
from lymphplanner.ui.viewer.mouse_tools import BrushOptions
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.viewer.tool import Tool
from lymphplanner.ui.widgets import ElidedLabel, create_action, create_check_box, create_spin_box

_BRUSH_RANGE_MM = 1, 60


class EditToolBar(QToolBar):
    def __init__(self, session: Session, state: ViewState) -> None:
        super().__init__()
        self._session, self._state = session, state
        self._controller = controller = EditController(self, session, state)
        self.options = BrushOptions()
        self.setIconSize(QSize(18, 18))
        self.tools: dict[str, QAction] = {}
        self._group = QActionGroup(self)
        painting_arguments = session, state, self.options
        for text, key, icon_name, tool in (
            ("Crosshair", "C", "crosshair", mouse_tools.CrosshairTool(session, state)),
            ("Mark positive", "M", "mark", mouse_tools.MarkingTool(session, state)),
            ("Brush", "B", "brush", mouse_tools.BrushTool(*painting_arguments)),
            ("Eraser", "E", "eraser", mouse_tools.EraserTool(*painting_arguments)),
            ("Lasso", "L", "lasso", mouse_tools.LassoTool(*painting_arguments)),
            ("Move a border", "D", "border", mouse_tools.BorderTool(session, state)),
            ("Ruler", "U", "ruler", mouse_tools.RulerTool(session, state)),
        ):
            self.addAction(self.add_tool(text, tool, key, icon_name))
        self.addSeparator()
        self.commands = {
            text: create_action(self, text, callback, *keys, icon_name=icon_name)
            for text, callback, keys, icon_name in (
                (
                    "Copy to the slice above",
                    partial(controller.copy_slice, 1),
                    ["Ctrl+Up"],
                    "copy up",
                ),
                (
                    "Copy to the slice below",
                    partial(controller.copy_slice, -1),
                    ["Ctrl+Down"],
                    "copy down",
                ),
                ("Interpolate", controller.interpolate_slices, ["I"], "interpolate"),
                ("Smooth", controller.smooth_structure, ["S"], "smooth"),
                ("Margin…", controller.apply_margin, [], "margin"),
                ("Combine…", controller.combine_structures, [], ""),
                ("Copy…", controller.copy_structure, [], ""),
                ("Clear this slice", controller.clear_slice, ["Del"], ""),
                ("Reset the contour", controller.reset_structure, [], ""),
                ("Split into its pieces", controller.split_structure, [], ""),
                ("Reviewed", controller.toggle_reviewed, ["R"], ""),
                ("Include in the export", controller.toggle_exported, [], ""),
                ("Keep the CTVs out of it", controller.toggle_avoided, [], ""),
                ("Rename…", controller.rename_structure, ["F2"], ""),
                ("Colour…", controller.choose_colour, [], ""),
                ("Remove", controller.remove_structure, [], ""),
            )
        }
        self.addActions(
            [
                command_action
                for command_action in self.commands.values()
                if not command_action.icon().isNull()
            ]
        )
        self.new = create_action(self, "New structure…", self._create_structure, "Ctrl+N")
        self.menu = QMenu("&Structure", self)
        self.menu.addAction(self.new)
        self.menu.addSeparator()
        self.menu.addActions(list(self.commands.values()))
        self.menu.insertSeparator(self.commands["Reviewed"])
        self._roles = QMenu("Use as", self.menu)
        self.doses = DoseMenu(session, self.menu)
        for submenu in (self.doses, self._roles):
            self.menu.insertMenu(self.commands["Rename…"], submenu)
        for text, role in ROLES.items():
            self._roles.addAction(create_action(self, text, partial(controller.set_role, role)))
        for command_action in (
            self.commands["Reviewed"],
            self.commands["Include in the export"],
            self.commands["Keep the CTVs out of it"],
            *self._roles.actions(),
        ):
            command_action.setCheckable(True)
            # Qt toggles the check mark even if the command changes nothing.
            command_action.triggered.connect(lambda: self._update_actions())

        self.size_box = create_spin_box(self.options.diameter_mm, *_BRUSH_RANGE_MM, "mm")
        self.size_box.setToolTip("The brush's diameter (Shift+wheel)")
        self.soft_tissue_box = create_check_box("Soft tissue")
        self.soft_tissue_box.setToolTip("Paint neither bone nor air")
        self.addSeparator()
        self._brush_controls = self.addWidget(self.size_box), self.addWidget(self.soft_tissue_box)
        self.active_label = ElidedLabel("strong")
        self.active_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.active_label.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.active_label.setToolTip("The structure that the tools work on")
        self.addWidget(self.active_label)
        self.size_box.valueChanged.connect(partial(setattr, self.options, "diameter_mm"))
        self.soft_tissue_box.toggled.connect(partial(setattr, self.options, "soft_tissue_only"))
        state.brush_resized.connect(self.size_box.stepBy)
        session.subscribe_to_changes(self, Change.STRUCTURES, self._update_actions)
        session.derived_changed.connect(self._update_actions)
        session.active_changed.connect(self._update_actions)
        session.opened.connect(self._select_default_tool)

    def add_tool(self, text: str, tool: Tool, key: str = "", icon_name: str = "") -> QAction:
        """Return a checkable action that selects `tool`, with the keyboard shortcut `key`."""
        keys = [key] if key else []
        self.tools[text] = create_action(
            self, text, partial(self._select_tool, tool), *keys, icon_name=icon_name
        )
        self.tools[text].setCheckable(True)
        return self._group.addAction(self.tools[text])

    def show_menu(self, position: QPoint) -> None:
        self.menu.popup(position)

    def _select_default_tool(self) -> None:
        self._group.setEnabled(True)
        self.tools["Crosshair"].trigger()

    def _select_tool(self, tool: Tool) -> None:
        self._state.set_tool(tool)
        self._brush_controls[0].setVisible(isinstance(tool, mouse_tools.BrushTool))
        self._brush_controls[1].setVisible(
            isinstance(tool, mouse_tools.BrushTool | mouse_tools.LassoTool)
        )

    def _update_actions(self) -> None:
        structure, is_open = self._session.active_structure, self._session.case is not None
        self._group.setEnabled(is_open)
        self.new.setEnabled(is_open)
        target, role = self._session.active_target, structure and structure.role
        title = format_structure_title(structure) if structure else target.name if target else ""
        self.active_label.setText(title)
        is_manual = structure is not None and structure.predicted_mask is None
        has_free_role = is_manual and role is not Role.LEVEL
        is_editable = bool(target or (structure and not structure.read_only))
        enabled_states = {
            **dict.fromkeys(("Copy…", "Margin…", "Combine…"), bool(structure or target)),
            **dict.fromkeys(("Include in the export", "Colour…"), structure is not None),
            **dict.fromkeys(("Split into its pieces", "Rename…"), has_free_role),
            "Reset the contour": target.is_edited if target else bool(structure and not is_manual),
            "Reviewed": is_editable and target is None,
            "Keep the CTVs out of it": role in (Role.ORGAN, Role.OTHER),
            "Remove": is_manual,
        }
        for text, command_action in self.commands.items():
            command_action.setEnabled(enabled_states.get(text, is_editable))
        self.commands["Reviewed"].setChecked(bool(structure and structure.reviewed))
        self.commands["Include in the export"].setChecked(bool(structure and structure.exported))
        self.commands["Keep the CTVs out of it"].setChecked(
            bool(structure and structure.name in self._session.open_case.state.adjustments.avoided)
        )
        self.doses.subject = (structure.level or structure.name) if structure else ""
        self.doses.setEnabled(role in (Role.LEVEL, Role.OTHER))
        self._roles.setEnabled(has_free_role)
        for command_action in self._roles.actions():
            command_action.setChecked(
                structure is not None and structure.role is ROLES[command_action.text()]
            )

    def _create_structure(self) -> None:
        dialog = NewStructureDialog(self._session, self)
        dialog.created.connect(self.tools["Brush"].trigger)
        dialog.open()
