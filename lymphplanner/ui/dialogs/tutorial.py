"""The dialog that displays the bundled tutorial."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor, QTextDocument
from PySide6.QtWidgets import QTextBrowser, QWidget

from lymphplanner.locations import get_resource_path
from lymphplanner.ui.dialogs.base import Dialog

_DOCS_DIRECTORY = get_resource_path("resources").parent / "docs"
_PAGE_WIDTH_PX = 820


class TutorialDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Tutorial", _PAGE_WIDTH_PX + 90, 680)
        self.browser = QTextBrowser(openLinks=False)
        self.browser.setMarkdown((_DOCS_DIRECTORY / "tutorial.md").read_text(encoding="utf-8"))
        self.browser.document().setDocumentMargin(16)
        _format_document(self.browser.document(), self.devicePixelRatioF())
        self.create_layout(self.browser, close_text="Close")


def _format_document(document: QTextDocument, scale: float) -> None:
    """Set the paragraph margins of `document`, and resample its images for the pixel ratio
    `scale`.
    """
    block = document.begin()
    while block.isValid():
        cursor = QTextCursor(block)
        if cursor.currentTable() is None:
            spacing = block.blockFormat()
            spacing.setTopMargin(22 if spacing.headingLevel() > 1 else 8)
            cursor.setBlockFormat(spacing)
        cursor.movePosition(QTextCursor.MoveOperation.Right, QTextCursor.MoveMode.KeepAnchor)
        if cursor.charFormat().isImageFormat():
            name = cursor.charFormat().toImageFormat().name()
            image = QImage(str(_DOCS_DIRECTORY / name))
            width_px = round(min(image.width(), _PAGE_WIDTH_PX) * scale)
            image = image.scaledToWidth(width_px, Qt.TransformationMode.SmoothTransformation)
            image.setDevicePixelRatio(scale)
            document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        block = block.next()
    document.markContentsDirty(0, document.characterCount())
