"""Step 3: the occult risk per level, or a prompt for the missing input."""

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.planning.formatting import format_model_inputs
from lymphplanner.risk.assessment import Assessment
from lymphplanner.ui.dialogs.risk_plots import CalibrationDialog
from lymphplanner.ui.dialogs.thresholds import ThresholdDialog
from lymphplanner.ui.formatting import get_assessment
from lymphplanner.ui.panels.risk_bars import RiskBars, is_unvalidated
from lymphplanner.ui.panels.step_panel import StepPanel
from lymphplanner.ui.panels.tumour import TumourPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_button, create_label, set_text_or_hide


class RiskPanel(StepPanel):
    def __init__(self, session: Session, tumour: TumourPanel) -> None:
        super().__init__(session)
        self._tumour = tumour
        self.bars = RiskBars()
        self.basis = create_label(kind="small", wrap=True)
        self.prompt = create_label(kind="muted", wrap=True)
        self.thresholds = create_button(
            "Thresholds…", lambda: ThresholdDialog(session, self).open(), "link"
        )
        self.calibration = create_button("Calibration…", self._show_calibration, "link")
        header_widgets = [self.thresholds, self.calibration]
        self.create_layout("3  Occult risk", [*header_widgets], self.prompt, self.bars, self.basis)

    def update_controls(self) -> None:
        if (case := self.session.case) is None:
            return
        assessment, tumour, prompt = get_assessment(case), case.clinical.tumour, ""
        if tumour is None:
            prompt = f"Step 1 still needs: {', '.join(self._tumour.missing_fields)}."
        elif case.clinical.findings is None:
            prompt = "Click the positive levels on the diagram, or “None positive”."
        elif assessment is None:
            prompt = f"There is no risk model for {tumour.site}."
        set_text_or_hide(self.prompt, prompt)
        set_text_or_hide(self.basis, _format_model_basis(assessment) if assessment else "")
        self.bars.show_risks(assessment, case.policy.thresholds.level)

    def _show_calibration(self) -> None:
        model = self.session.open_case.policy.risk_model
        CalibrationDialog(self, model.name, model.description, model.calibration).open()


def _format_model_basis(assessment: Assessment) -> str:
    uncovered = {level.name: None for level in PREDICTED_LEVELS if assessment.level(level) is None}
    has_unvalidated_level = any(
        is_unvalidated(assessment, level) for level in assessment.selectable_levels
    )
    return (
        f"From {assessment.patients:,} patients of this subsite."
        f"{' *Unvalidated.' * has_unvalidated_level}"
        f" No model for {', '.join(uncovered)}."
        f" {format_model_inputs(assessment)}"
    )
