"""Switches the window to the review mode, and keeps the review up to date with the case."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QMenu, QWidget

from lymphplanner.dose.interpolation import sample_dose
from lymphplanner.errors import LymphPlannerError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.dialogs.file_dialogs import choose_files, choose_output_file
from lymphplanner.ui.latest_job import LatestJobRunner
from lymphplanner.ui.review.dose_display import DoseDisplay, build_dose_display
from lymphplanner.ui.review.panel import ReviewPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.geometry import PointLps, find_nearest_voxel
from lymphplanner.ui.viewer.outline_layers import build_outline_layers
from lymphplanner.ui.viewer.outlines import OutlineLayer
from lymphplanner.ui.viewer.state import Legend
from lymphplanner.ui.viewer.viewer import Viewer
from lymphplanner.ui.widgets import create_action

if TYPE_CHECKING:
    from lymphplanner.dicom.rtdose import PlanDose
    from lymphplanner.planning.review.result import Review
    from lymphplanner.planning.snapshot import CaseSnapshot

_CTV_COLOUR, _REGION_COLOUR = "#ff3030", "#ffffff"
_REVIEW_CHANGES = Change.STRUCTURES | Change.CLINICAL | Change.SELECTION | Change.TARGETS


class ReviewController(QObject):
    """`action` toggles the mode. The review and its dose are not part of the case."""

    def __init__(
        self,
        window: QWidget,
        session: Session,
        viewer: Viewer,
        choose_structures: Callable[[], Any],
    ) -> None:
        super().__init__(window)
        self._session, self._viewer = session, viewer
        self._runner = LatestJobRunner(session.jobs, self._show_error)
        self.review: Review | None = None
        self._dose: PlanDose | None = None
        self._display: DoseDisplay | None = None
        self._selected_region: Mask | None = None
        self.action = create_action(window, "Peer review", lambda: None, "Ctrl+Shift+R")
        self.action.setCheckable(True)
        self.action.setEnabled(False)
        self.menu = QMenu("Revie&w", window)
        self.menu.addAction(self.action)
        self.panel = panel = ReviewPanel()

        self.action.toggled.connect(self._switch_mode)
        panel.back.clicked.connect(self.action.toggle)
        panel.import_structures.clicked.connect(lambda: choose_structures())
        panel.load_dose.clicked.connect(self._choose_dose)
        panel.save_report.clicked.connect(self._choose_report_path)
        panel.ctvs.choice_changed.connect(self._request_review)
        panel.region_selected.connect(self._reveal_region)
        for check_box in (panel.wash, panel.isodoses):
            check_box.toggled.connect(self._update_viewer)
        viewer.state.hovered.connect(self._show_dose_at)
        session.opened.connect(self._reset_for_case)
        session.subscribe_to_changes(self, _REVIEW_CHANGES, self._request_review)

    @property
    def is_active(self) -> bool:
        return self.action.isChecked()

    def load_dose(self, path: Path) -> None:
        """Read the RTDOSE file or the directory at `path` in the background, and review it."""
        from lymphplanner.dicom.rtdose import read_rtdose

        case = self._session.open_case

        def accept_dose(dose: PlanDose) -> None:
            if self._session.case is case:
                self._dose = dose
                self._request_review()

        self._session.jobs.start_job(
            "Reading the dose", lambda _: read_rtdose(path, case.ct), accept_dose
        )

    def _choose_dose(self) -> None:
        """Several files are the beams of one plan, so their directory is read."""
        choose_files(
            self.panel,
            "Open an RTDOSE, or those of all beams",
            "open",
            "DICOM (*.dcm);;All files (*)",
            lambda paths: self.load_dose(paths[0] if len(paths) == 1 else paths[0].parent),
            multiple=True,
        )

    def _choose_report_path(self) -> None:
        if review := self.review:
            save = partial(self._save_report, review)
            choose_output_file(self.panel, "Save the review", "report", "review.pdf", save)

    def _save_report(self, review: Review, path: Path) -> None:
        from lymphplanner.reports.review_report import write_review_report

        self._session.jobs.start_job(
            "Writing the review",
            lambda _: write_review_report(path, review),
            lambda _: self._session.show_message(f"Saved {path.name}."),
            writes_files=True,
        )

    def _reset_for_case(self) -> None:
        self._dose = None
        self.action.setChecked(False)
        self.action.setEnabled(self._session.case is not None)
        self.panel.ctvs.clear_rows()

    def _switch_mode(self) -> None:
        self._runner.cancel_request()
        self._show_result((None, None), "Reviewing…")
        self._request_review()

    def _request_review(self) -> None:
        if not self.is_active or self._session.case is None:
            return
        snapshot = self._session.open_case.snapshot()
        self.panel.ctvs.show_structures(snapshot)
        if not (ctvs := self.panel.ctvs.chosen_doses_gy):
            self._runner.cancel_request()
            self._show_result((None, None), "Import a structure set, and check its CTVs below.")
            self.panel.tabs.setCurrentWidget(self.panel.ctvs)
            return
        self.panel.save_report.setEnabled(False)
        dose, display = self._dose, self._display
        self._runner.submit_job(
            lambda _: _compute_review(snapshot, ctvs, dose, display), self._show_result
        )

    def _show_result(
        self, result: tuple[Review | None, DoseDisplay | None], message: str = ""
    ) -> None:
        self.review, self._display = result
        self._selected_region = None
        self.panel.show_review(self.review, message)
        self._update_viewer()

    def _show_error(self, error: Exception) -> None:
        self._show_result((None, None), str(error))
        if not isinstance(error, LymphPlannerError):
            self._session.jobs.failed.emit(error)

    def _update_viewer(self) -> None:
        wash = self._display.wash if self._display and self.panel.wash.isChecked() else None
        self._viewer.state.set_overlay_layers("dose", [wash] if wash else [])
        builder = self._build_outline_layers if self.is_active else build_outline_layers
        self._viewer.set_outline_builder(builder)

    def _build_outline_layers(
        self, session: Session, *, by_risk: bool
    ) -> tuple[list[OutlineLayer], Legend | None]:
        """Return the case's layers with the CTVs under review instead of its own targets."""
        case_layers, legend = build_outline_layers(session, by_risk=by_risk)
        ctvs, display = self.review.ctvs if self.review else (), self._display
        replaced_masks = {target.mask for target in session.derived.targets} | {
            c.mask for c in ctvs
        }
        layers = list(display.isodose_layers) if display and self.panel.isodoses.isChecked() else []
        if display and (layers or self.panel.wash.isChecked()):
            legend = display.legend
        layers += [OutlineLayer(ctv.name, ctv.mask, QColor(_CTV_COLOUR), line_px=2) for ctv in ctvs]
        layers += [
            replace(layer, fill_opacity=0)
            for layer in case_layers
            if layer.mask not in replaced_masks
        ]
        if region := self._selected_region:
            layers.append(OutlineLayer("", region, QColor(_REGION_COLOUR), line_px=3))
        return layers, legend

    def _reveal_region(self, mask: Mask) -> None:
        from lymphplanner.planning.review.gaps import find_central_point

        self._selected_region = mask
        self._viewer.state.set_crosshair(find_central_point(mask))
        self._update_viewer()

    def _show_dose_at(self, point_lps: PointLps | None) -> None:
        if self._display is None:
            return
        grid, text = self._session.open_case.grid, ""
        index = find_nearest_voxel(grid, point_lps) if point_lps else (-1, -1, -1)
        if all(0 <= i < size for i, size in zip(index, grid.shape_zyx, strict=True)):
            z, y, x = (slice(i, i + 1) for i in index)
            dose_gy = sample_dose(self._display.dose, grid, (z, y, x)).item()
            text = f"{dose_gy:.1f} Gy" if dose_gy >= 0 else "no dose grid"
        self.panel.dose_readout.setText(text)


def _compute_review(
    snapshot: CaseSnapshot,
    ctvs: dict[str, float | None],
    dose: PlanDose | None,
    display: DoseDisplay | None,
) -> tuple[Review, DoseDisplay | None]:
    """Return the review and its dose display, which is `display` if that still applies."""
    from lymphplanner.planning.review.analysis import review_case

    review = review_case(snapshot, ctvs, dose)
    if dose is None:
        return review, None
    if display is None or (display.dose, display.isodoses_gy) != (dose.image, review.isodoses_gy):
        display = build_dose_display(dose.image, snapshot.grid, review.isodoses_gy)
    return review, display
