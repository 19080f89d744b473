"""The base of the dialogs that stay open beside the slice views."""

from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QWidget

from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.session import Session


class ImageDialog(CaseDialog):
    """A non-modal dialog about the image `name`. It closes when that image leaves the case."""

    def __init__(
        self, session: Session, parent: QWidget, title: str, name: str, height: int = 0
    ) -> None:
        super().__init__(session, parent, f"{title}: {name}", 410, height)
        self.name = name
        self.runner = self.create_job_runner(session.jobs)
        session.subscribe_to_changes(self, Change.IMAGES | Change.CONTOURS, self._handle_change)

    def show_beside_views(self) -> None:
        """Show the dialog over the right edge of the main window."""
        self.update_contents()
        if window := self.parentWidget():
            self.move(window.mapToGlobal(QPoint(window.width() - self.width() - 4, 60)))
        self.show()

    def update_contents(self) -> None:
        """Read the case again."""

    def _handle_change(self) -> None:
        if self.is_closed:
            return
        if self.name in self.case.images.names:
            self.update_contents()
        else:
            self.reject()
