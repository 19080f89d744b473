"""The dialog that shows the version and the provenance of each model."""

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from lymphplanner import __version__
from lymphplanner.planning.policy import Policy
from lymphplanner.segmentation.result import ModelInfo
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.formatting import DISCLAIMER
from lymphplanner.ui.widgets import create_label


class AboutDialog(Dialog):
    def __init__(self, parent: QWidget, segmentation_model: ModelInfo, policy: Policy) -> None:
        super().__init__(parent, "About LymphPlanner and its models", 700, 600)
        model, protocol = policy.risk_model, policy.protocol
        calibration_summary = (
            model.calibration.summary if model.calibration else "Not compared with pathology."
        )
        paragraphs = (
            f"LEVELS: {segmentation_model.name}",
            f"Trained on: {segmentation_model.trained_on}",
            f"Measured: {segmentation_model.accuracy}",
            f"SHA-256: {segmentation_model.sha256}\n",
            f"RISK: {model.name}",
            model.description,
            f"Measured: {calibration_summary}",
            f"{model.credit} {model.licence}".strip(),
            f"SHA-256: {model.sha256}\n",
            f"SELECTION: {protocol.name}",
            *protocol.sources.values(),
        )
        self.text = QPlainTextEdit("\n".join(filter(None, paragraphs)), readOnly=True)
        self.text.document().setDocumentMargin(10)
        title = create_label(f"LymphPlanner {__version__}", "title")
        self.create_layout(
            title, create_label(DISCLAIMER, wrap=True), self.text, close_text="Close"
        )
