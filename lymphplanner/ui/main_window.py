"""The main window, which constructs and connects the panels, controllers and menus."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import (
    QMainWindow,
    QSizePolicy,
    QSplitter,
    QStackedWidget,
)

from lymphplanner.ui import preferences, theme
from lymphplanner.ui.commissioning.menu import CommissioningMenu
from lymphplanner.ui.controllers.edit_settings import SettingsController
from lymphplanner.ui.controllers.export_case import ExportController
from lymphplanner.ui.controllers.open_case import OpenController
from lymphplanner.ui.controllers.receive_dicom import ReceiveController
from lymphplanner.ui.controllers.save_case import SaveController
from lymphplanner.ui.dialogs.base import show_error
from lymphplanner.ui.edit_toolbar import EditToolBar
from lymphplanner.ui.formatting import DISCLAIMER
from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.images.menu import ImagesMenu
from lymphplanner.ui.layouts import create_column, wrap_layout
from lymphplanner.ui.menus import Controllers, Menus
from lymphplanner.ui.nodes.menu import NodesMenu
from lymphplanner.ui.notifications import NotificationArea
from lymphplanner.ui.panels.combinations import CombinationsPanel
from lymphplanner.ui.panels.findings import FindingsPanel
from lymphplanner.ui.panels.risk import RiskPanel
from lymphplanner.ui.panels.step_layout import StepArea, StepFooter
from lymphplanner.ui.panels.structure_panel import StructurePanel
from lymphplanner.ui.panels.tumour import TumourPanel
from lymphplanner.ui.review.controller import ReviewController
from lymphplanner.ui.session import Session
from lymphplanner.ui.status_bar import StatusBar
from lymphplanner.ui.top_bar import TopBar
from lymphplanner.ui.viewer.viewer import Viewer
from lymphplanner.ui.welcome_page import WelcomePage

_LEFT_PANEL_PX, _RIGHT_PANEL_PX = 246, 420
_RESERVED_HEIGHT_PX = 600


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("LymphPlanner[*]")
        self.setWindowIcon(load_icon("logo", theme.ACCENT))
        self.setAcceptDrops(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # A click commits a spin box's text.
        self.resize(1366, 768)
        self._may_close = False

        self.session = session = Session(self)
        self.notices = NotificationArea()
        session.opened.connect(self.notices.remove_case_notifications)
        self.saving = SaveController(self, session, self.notices)
        self.opening = OpenController(self, session, self.notices, self.saving)
        self.exporting = ExportController(self, session, self.notices)
        self.receiving = ReceiveController(self, session.jobs, self.notices, self.opening)

        self.viewer = Viewer(session)
        self.edit_toolbar = EditToolBar(session, self.viewer.state)
        self.structure_panel = StructurePanel(
            session, self.edit_toolbar.new.trigger, self.opening.start_segmentation
        )
        self.tumour = TumourPanel(session)
        self.findings = FindingsPanel(session, self.tumour)
        self.risk = RiskPanel(session, self.tumour)
        self.combinations = CombinationsPanel(session)
        self.status = StatusBar(session.jobs)
        self.steps = StepArea([self.tumour, self.findings, self.risk])
        self.footer = StepFooter(self.combinations, self.steps)
        self.review = ReviewController(self, session, self.viewer, self.opening.choose_structures)
        self._create_menus()
        self.top_bar = TopBar(session, self.viewer.state, self.menus.actions)
        self._create_layout()

        self.top_bar.colours.value_selected.connect(self.viewer.set_colour_by_risk)
        self.top_bar.colours.value_selected.connect(
            self.structure_panel.structures.set_colour_by_risk
        )
        session.jobs.failed.connect(partial(show_error, self))
        session.opened.connect(self._update_current_page)
        session.opened.connect(self.footer.reset_height)
        self.review.action.toggled.connect(self._update_current_page)
        self.structure_panel.structures.context_menu_requested.connect(self.edit_toolbar.show_menu)
        self.viewer.readout.connect(self.status.readout.setText)
        self.viewer.state.changed.connect(self._show_hint)
        self._update_current_page()
        session.notify_change()
        if not preferences.read_preference("disclaimer_read", False):
            notice = self.notices.show_notification("disclaimer", DISCLAIMER, persistent=True)
            notice.dismiss.clicked.connect(
                lambda: preferences.write_preference("disclaimer_read", True)
            )

    def start_background_tasks(self, path: Path | None) -> None:
        """Open `path` if given, search for autosaves and start the DICOM receiver if it is
        configured.
        """
        if path is not None:
            self.opening.open_path(path)
        self.opening.offer_recovery()
        self.receiving.start_receiver()

    def _create_menus(self) -> None:
        session = self.session
        settings = SettingsController(self, session, self.opening.start_segmentation)
        controllers = Controllers(
            self.opening, self.saving, self.exporting, self.receiving, settings
        )
        self.menus = Menus(self, session, controllers, self.edit_toolbar, self.viewer, self.risk)
        self.nodes = NodesMenu(
            self, session, self.viewer.state, self.edit_toolbar, self.structure_panel.node_area
        )
        self.images = ImagesMenu(self, session, self.viewer, self.notices)
        self.commissioning = CommissioningMenu(self, session, self.menus)
        for menu in (self.images, self.review.menu, self.nodes, self.commissioning):
            self.menuBar().insertMenu(self.menus.help.menuAction(), menu)
        settings.settings_saved.connect(self.receiving.start_receiver)
        settings.settings_saved.connect(self.commissioning.update_status)

    def _create_layout(self) -> None:
        actions = self.menus.actions
        self.welcome = WelcomePage(
            {
                "Open a CT folder…": actions["Open a CT folder…"],
                "Open a case or a zip…": actions["Open a case or a zip…"],
                "Try the demo patient": actions["Open the demo patient"],
            },
            self.opening.open_path,
        )
        self.steps.setMinimumWidth(max(_RIGHT_PANEL_PX, self.tumour.minimumSizeHint().width() + 10))
        self.welcome.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        case_page = create_column(
            self.edit_toolbar, self.images.bar, self.viewer, self.footer, spacing=0
        )
        case_page.setStretch(2, 1)
        self._pages.addWidget(wrap_layout(case_page))
        centre = create_column(self.notices, self._pages, spacing=0)
        centre.setStretch(1, 1)
        self._right_column = QStackedWidget()
        self._right_column.addWidget(self.steps)
        self._right_column.addWidget(self.review.panel)
        splitter = QSplitter(childrenCollapsible=False, handleWidth=3)
        for widget in (self.structure_panel, wrap_layout(centre), self._right_column):
            splitter.addWidget(widget)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes(
            [_LEFT_PANEL_PX, self.width() - _LEFT_PANEL_PX - _RIGHT_PANEL_PX, _RIGHT_PANEL_PX]
        )
        self.setCentralWidget(splitter)
        self.addToolBar(self.top_bar)
        self.status.addPermanentWidget(self.commissioning.status_button)
        self.setStatusBar(self.status)

    def _update_current_page(self) -> None:
        is_open = self.session.case is not None
        self._pages.setCurrentIndex(is_open)
        self.structure_panel.setVisible(is_open)
        self._right_column.setVisible(is_open)
        self._right_column.setCurrentIndex(self.review.is_active)
        self._update_footer()
        self.viewer.axial.setFocus()

    def _update_footer(self) -> None:
        self.footer.set_window_height(self.height(), is_hidden=self.review.is_active)

    def _show_hint(self) -> None:
        self.status.hint.setText(self.viewer.state.tool.hint if self.session.case else "")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        self.viewer.axial.keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.findings.diagram.set_available_height(self.height() - _RESERVED_HEIGHT_PX)
        self._update_footer()
        super().resizeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _get_dropped_path(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        if path := _get_dropped_path(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()
            self.opening.open_path(path)

    def closeEvent(self, event: QCloseEvent) -> None:
        def confirm_close() -> None:
            self._may_close = True
            self.session.jobs.post_callback(self.close)

        if not self._may_close:
            self.saving.confirm_close(confirm_close)
        if not self._may_close:
            event.ignore()
            return
        self.hide()
        self.session.set_case(None)
        self.session.jobs.shut_down()
        self.receiving.stop_receiver()


def _get_dropped_path(data: QMimeData) -> Path | None:
    """Return the single local path in `data`, or the common parent of several, or None."""
    paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
    if len(paths) == 1:
        return paths[0]
    return paths[0].parent if len({path.parent for path in paths}) == 1 else None
