"""The menu that assigns a dose level to a nodal level or another structure."""

from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from lymphplanner.anatomy.levels import Level
from lymphplanner.ui.session import Session


class DoseMenu(QMenu):
    """Lists the preset's doses for `subject`: a level, or the name of a structure."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__("Dose level", parent)
        self._session = session
        self.subject: Level | str = ""
        self.aboutToShow.connect(self._update_actions)

    def _update_actions(self) -> None:
        from lymphplanner.planning.targets.dose_levels import resolve_requested_doses_gy

        subject, state = self.subject, self._session.open_case.state
        name = subject.roi_name if isinstance(subject, Level) else subject
        requested_gy = resolve_requested_doses_gy(state).get(name)
        self.clear()
        default_text = f"{subject}: by rule" if isinstance(subject, Level) else "No dose level"
        for dose_gy in (None, *state.preset.nodal_doses_gy):
            text = default_text if dose_gy is None else f"{dose_gy:g} Gy"
            action = self.addAction(text, partial(self._set_dose, dose_gy))
            action.setCheckable(True)
            action.setChecked(dose_gy == requested_gy)

    def _set_dose(self, dose_gy: float | None) -> None:
        self._session.run_command(lambda case: case.set_dose_level(self.subject, dose_gy))
