"""The report of a risk model's fit or validation, as text and as JSON."""

import json
from dataclasses import asdict, dataclass

from matplotlib.figure import Figure

from lymphplanner.risk.bundle import RiskModel
from lymphplanner.risk.calibration import Calibration


@dataclass(frozen=True)
class ValidationReport:
    subject: str
    """The variant or the model that was evaluated."""
    patients: int
    calibration: Calibration | None
    """None if no imaging-negative level was dissected."""
    log_likelihood: float | None
    """The mean held-out log-likelihood per patient; None unless cross-validation computed it."""
    notes: tuple[str, ...]
    figures: dict[str, Figure]
    """Keyed by file stem."""
    model: RiskModel | None = None
    """The saved model after a fit; None after a validation."""

    def format_json(self) -> str:
        stored = {
            "format": "lymphplanner-validation",
            "version": 1,
            "subject": self.subject,
            "patients": self.patients,
            "held_out_log_likelihood_per_patient": self.log_likelihood,
            "calibration": self.calibration and asdict(self.calibration),
            "notes": self.notes,
        }
        return json.dumps(stored, indent=1)

    def format_text(self) -> str:
        lines = [f"{self.subject}: {self.patients:,} patients."]
        if self.log_likelihood is not None:
            lines.append(f"Held-out log-likelihood per patient: {self.log_likelihood:.3f}.")
        if (calibration := self.calibration) is None:
            lines.append("No imaging-negative level was dissected, so calibration is not known.")
        else:
            lines += [calibration.summary, f"Log loss: {calibration.log_loss:.4f}.", ""]
            lines.append(f"{'Predicted':<12}{'Levels':>8}{'Involved':>10}{'Expected':>10}")
            lines += [
                f"{t.label:<12}{t.levels:>8}{t.observed:>10}{t.expected:>10.1f}"
                for t in calibration.bins
            ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])
