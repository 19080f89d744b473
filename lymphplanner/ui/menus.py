"""The File, Edit, View, Risk and Help menus, and the enabled state of their actions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMainWindow, QMenu

from lymphplanner.ui.controllers.edit_settings import SettingsController
from lymphplanner.ui.controllers.export_case import ExportController
from lymphplanner.ui.controllers.open_case import OpenController
from lymphplanner.ui.controllers.receive_dicom import ReceiveController
from lymphplanner.ui.controllers.replan_case import ReplanController
from lymphplanner.ui.controllers.save_case import SaveController
from lymphplanner.ui.dialogs import cohorts
from lymphplanner.ui.dialogs.audit import AuditDialog
from lymphplanner.ui.dialogs.tutorial import TutorialDialog
from lymphplanner.ui.edit_toolbar import EditToolBar
from lymphplanner.ui.panels.risk import RiskPanel
from lymphplanner.ui.recent_menu import RecentMenu
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.viewer import Viewer
from lymphplanner.ui.viewer.window_level import CT_WINDOWS
from lymphplanner.ui.widgets import create_action, escape_mnemonics

_ALWAYS, _WITH_CASE = False, True


@dataclass(frozen=True)
class Controllers:
    """The objects that implement the menu commands."""

    opening: OpenController
    saving: SaveController
    exporting: ExportController
    receiving: ReceiveController
    settings: SettingsController


class Menus:
    """Fills the menu bar of `window`. `actions` maps each command's text to its action."""

    def __init__(
        self,
        window: QMainWindow,
        session: Session,
        controllers: Controllers,
        edit_toolbar: EditToolBar,
        viewer: Viewer,
        risk_step: RiskPanel,
    ) -> None:
        self._window, self._session, self._controllers = window, session, controllers
        self.actions: dict[str, QAction] = {}
        self._case_actions: list[QAction] = []
        self._create_file_menu()
        self._create_edit_menus(edit_toolbar)
        self._create_view_menu(viewer)
        self._create_risk_menu(risk_step)
        self.help = menu = window.menuBar().addMenu("&Help")
        self._add_action(menu, _ALWAYS, "Tutorial", lambda: TutorialDialog(window).show(), "F1")
        self._add_action(
            menu, _ALWAYS, "About LymphPlanner and its models", controllers.settings.show_about
        )
        session.changed.connect(self._update_actions)
        self._update_actions()

    def _add_action(
        self,
        menu: QMenu,
        needs_case: bool,
        text: str,
        callback: Callable[[], Any],
        *keys: str,
        icon_name: str = "",
    ) -> QAction:
        self.actions[text] = result = create_action(
            self._window, text, callback, *keys, icon_name=icon_name
        )
        menu.addAction(result)
        if needs_case:
            self._case_actions.append(result)
        return result

    def _create_file_menu(self) -> None:
        window, controllers = self._window, self._controllers
        opening = controllers.opening
        menu = window.menuBar().addMenu("&File")
        add_action = partial(self._add_action, menu)
        add_action(
            _ALWAYS, "Open a CT folder…", opening.choose_ct_directory, "Ctrl+O", icon_name="open"
        ).setIconText("Open")
        add_action(_ALWAYS, "Open a case or a zip…", opening.choose_file, "Ctrl+Shift+O")
        self.recent = RecentMenu(window, opening.open_path)
        menu.addMenu(self.recent)
        add_action(_ALWAYS, "Open the demo patient", opening.open_demo)
        add_action(_ALWAYS, "Inbox…", controllers.receiving.show_inbox)
        add_action(_WITH_CASE, "Import a structure set…", opening.choose_structures)
        replanning = ReplanController(window, self._session, opening)
        add_action(_WITH_CASE, "Replan on a new CT…", replanning.choose_ct_directory)
        menu.addSeparator()
        add_action(_WITH_CASE, "Save", controllers.saving.save_case, "Ctrl+S", icon_name="save")
        add_action(_WITH_CASE, "Save as…", controllers.saving.save_case_as, "Ctrl+Shift+S")
        add_action(_WITH_CASE, "Export…", controllers.exporting.open_export_dialog, "Ctrl+E")
        add_action(_WITH_CASE, "Save the report…", controllers.exporting.save_report)
        menu.addSeparator()
        add_action(_ALWAYS, "Site settings…", controllers.settings.edit_settings)
        add_action(_ALWAYS, "Level network…", controllers.settings.choose_segmentation_model)
        add_action(_ALWAYS, "DICOM network…", controllers.receiving.open_network_settings)
        menu.addSeparator()
        close = partial(controllers.saving.confirm_close, lambda: self._session.set_case(None))
        add_action(_WITH_CASE, "Close the patient", close, "Ctrl+W")
        add_action(_ALWAYS, "Quit", window.close, "Ctrl+Q")

    def _create_edit_menus(self, edit_toolbar: EditToolBar) -> None:
        window, run_command = self._window, self._session.run_command
        menu = window.menuBar().addMenu("&Edit")
        add_action = partial(self._add_action, menu, _WITH_CASE)
        add_action(
            "Undo", lambda: run_command(lambda case: case.undo()), "Ctrl+Z", icon_name="undo"
        ).setIconText("Undo")
        add_action(
            "Redo",
            lambda: run_command(lambda case: case.redo()),
            "Ctrl+Y",
            "Ctrl+Shift+Z",
            icon_name="redo",
        ).setIconText("Redo")
        menu.addSeparator()
        menu.addActions(list(edit_toolbar.tools.values()))
        menu.addSeparator()
        add_action("Draw the levels again", self._controllers.opening.start_segmentation)
        add_action("Audit trail…", lambda: AuditDialog(self._session, window).open())
        window.menuBar().addMenu(edit_toolbar.menu)

    def _create_view_menu(self, viewer: Viewer) -> None:
        menu = self._window.menuBar().addMenu("&View")
        add_action = partial(self._add_action, menu, _WITH_CASE)
        add_action("Fit the neck", viewer.zoom_to_fit, "F")
        add_action("Fit the whole scan", lambda: viewer.zoom_to_fit(whole=True), "Shift+F")
        add_action("Zoom in", lambda: viewer.axial.zoom_by(1), "Ctrl++", "Ctrl+=")
        add_action("Zoom out", lambda: viewer.axial.zoom_by(-1), "Ctrl+-")
        outlines = add_action("Show the outlines", lambda: None, "H")
        outlines.setCheckable(True)
        outlines.setChecked(True)
        outlines.toggled.connect(viewer.show_outlines)
        self._session.opened.connect(partial(outlines.setChecked, True))
        menu.addSeparator()
        for number, (name, window_level) in enumerate(CT_WINDOWS.items(), start=1):
            add_action(
                f"{name} window", partial(viewer.state.set_window_level, window_level), str(number)
            )

    def _create_risk_menu(self, risk_step: RiskPanel) -> None:
        window, settings = self._window, self._controllers.settings
        menu = window.menuBar().addMenu("&Risk")
        add_action = partial(self._add_action, menu)
        add_action(_WITH_CASE, "Thresholds…", risk_step.thresholds.click)
        add_action(_WITH_CASE, "Calibration…", risk_step.calibration.click)
        menu.addSeparator()
        add_action(_WITH_CASE, "Use the bundled model", partial(settings.use_risk_model, None))
        add_action(
            _WITH_CASE,
            "Use it with the literature's accuracy",
            partial(settings.use_risk_model, None, True),
        )
        add_action(_WITH_CASE, "Use a fitted model…", settings.choose_risk_model)
        menu.addSeparator()
        for text, task in (
            ("Fit to your patients…", cohorts.FIT),
            ("Validate on your patients…", cohorts.VALIDATE),
        ):
            add_action(_ALWAYS, text, partial(settings.open_cohort_dialog, task))

    def _update_actions(self) -> None:
        case = self._session.case
        for case_action in self._case_actions:
            case_action.setEnabled(case is not None)
        self.actions["Save the report…"].setEnabled(bool(case and case.suggestion))
        for verb, undo_label in (
            ("Undo", case and case.store.undo_stack.undo_label),
            ("Redo", case and case.store.undo_stack.redo_label),
        ):
            self.actions[verb].setEnabled(bool(undo_label))
            self.actions[verb].setText(
                escape_mnemonics(f"{verb}: {undo_label}") if undo_label else verb
            )
        self._window.setWindowModified(bool(case and case.is_modified))
