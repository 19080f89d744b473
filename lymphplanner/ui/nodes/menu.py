"""The Nodes menu and the node segmentation tool. The dialogs are imported lazily."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu, QScrollArea, QWidget

from lymphplanner.ui.edit_toolbar import EditToolBar
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.geometry import PointLps, find_nearest_voxel
from lymphplanner.ui.viewer.mouse_tools import CaseTool
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.viewer.tool import SliceViewport
from lymphplanner.ui.widgets import create_action

if TYPE_CHECKING:
    from lymphplanner.ui.nodes.node_dialog import NodeDialog


class NodeTool(CaseTool):
    hint = "Click the middle of a node to outline it. The brush and the eraser then correct it."

    def __init__(self, menu: NodesMenu, session: Session, state: ViewState) -> None:
        super().__init__(session, state)
        self._menu = menu

    def handle_release(self, view: SliceViewport, point: PointLps, *, clicked: bool) -> None:
        if clicked:
            self._menu.show_node_dialog().outline_node_at(
                find_nearest_voxel(self.session.open_case.grid, point)
            )


class NodesMenu(QMenu):
    """Adds the node tool to `edit_toolbar`. The node dialog is embedded in `node_area`."""

    def __init__(
        self,
        window: QWidget,
        session: Session,
        state: ViewState,
        edit_toolbar: EditToolBar,
        node_area: QScrollArea,
    ) -> None:
        super().__init__("&Nodes", window)
        self._window, self._session, self._node_area = window, session, node_area
        self.dialog: NodeDialog | None = None
        tool = edit_toolbar.add_tool("Outline a node", NodeTool(self, session, state), "N", "node")
        edit_toolbar.insertAction(edit_toolbar.tools["Ruler"], tool)
        self.commands = {
            text: create_action(self, text, callback)
            for text, callback in (
                ("Measure and score a node…", self.show_node_dialog),
                ("Node counts of a dissection…", self._open_counts_dialog),
                ("Nodal staging score…", self._open_staging_dialog),
            )
        }
        measure, counts, staging = self.commands.values()
        self.addActions([tool, measure, self.addSeparator(), counts, staging])
        self._case_actions = measure, counts
        self._session.opened.connect(self._update_actions)
        self._update_actions()

    def show_node_dialog(self) -> NodeDialog:
        from lymphplanner.ui.nodes.node_dialog import NodeDialog

        if self.dialog is None:
            self.dialog = dialog = NodeDialog(self._session, self._window)
            dialog.finished.connect(lambda: setattr(self, "dialog", None))
            dialog.finished.connect(self._node_area.hide)
            self._node_area.setWidget(dialog)
        self._node_area.show()
        self.dialog.show()
        return self.dialog

    def _update_actions(self) -> None:
        for case_action in self._case_actions:
            case_action.setEnabled(self._session.case is not None)

    def _open_counts_dialog(self) -> None:
        from lymphplanner.ui.nodes.counts_dialog import CountsDialog

        CountsDialog(self._session, self._window).open()

    def _open_staging_dialog(self) -> None:
        from lymphplanner.ui.nodes.staging_dialog import StagingDialog

        StagingDialog(self._session, self._window).open()
