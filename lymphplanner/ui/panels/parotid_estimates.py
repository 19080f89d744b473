"""The parotid dose estimates of the combination cards, computed in the background."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.latest_job import LatestJobRunner
from lymphplanner.ui.session import Session

if TYPE_CHECKING:
    from lymphplanner.planning.snapshot import CaseSnapshot

_DEBOUNCE_MS = 300
"""Building every combination's targets must not compete with a click or a brush stroke."""


@dataclass(frozen=True)
class EstimateText:
    label: str
    tooltip: str


class ParotidEstimates(QObject):
    """Holds a text per combination's levels, and emits `changed` when the texts are replaced."""

    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.texts: dict[frozenset[Level], EstimateText] = {}
        self._runner = LatestJobRunner(session.jobs, session.jobs.failed.emit)
        self._timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._timer.timeout.connect(self._submit_job)
        session.opened.connect(self._clear_texts)
        session.subscribe_to_changes(self, Change.TARGETS, self._schedule_update)

    @property
    def is_idle(self) -> bool:
        """Whether no update is scheduled or running."""
        return self._runner.is_idle and not self._timer.isActive()

    def _clear_texts(self) -> None:
        self.texts = {}

    def _schedule_update(self) -> None:
        self._runner.cancel_request()
        self._timer.start()

    def _submit_job(self) -> None:
        if (case := self._session.case) and case.suggestion:
            snapshot = case.snapshot()
            self._runner.submit_job(lambda _: _compute_texts(snapshot), self._set_texts)

    def _set_texts(self, texts: dict[frozenset[Level], EstimateText]) -> None:
        if texts != self.texts:
            self.texts = texts
            self.changed.emit()


def _compute_texts(snapshot: CaseSnapshot) -> dict[frozenset[Level], EstimateText]:
    from lymphplanner.planning import parotid_doses

    assert snapshot.suggestion is not None
    options = snapshot.suggestion.combinations.values()
    description = parotid_doses.describe_parotid_estimate(snapshot)
    return {
        levels: EstimateText(parotid_doses.format_parotid_doses(estimates), description)
        for levels in {snapshot.selected, *(option.levels for option in options)}
        if (estimates := parotid_doses.estimate_parotid_doses(snapshot, levels))
    }
