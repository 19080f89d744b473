"""The dialog that computes the nodal staging score with bundled or fitted parameters."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QPlainTextEdit, QScrollArea, QTabWidget, QWidget

from lymphplanner.nodes.staging.model import MAX_NODES, THRESHOLD, Method, StagingModel
from lymphplanner.nodes.staging.parameter_sets import (
    NO_HEAD_AND_NECK_SCORE,
    SITES,
    bundled_staging_model,
    load_staging_model,
)
from lymphplanner.progress import Progress
from lymphplanner.reports.staging import StagingFit, fit_table, format_score_lines
from lymphplanner.storage.atomic import validate_empty_directory
from lymphplanner.ui.dialogs.base import Dialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory, choose_files
from lymphplanner.ui.layouts import STRETCH, create_column, create_row, wrap_layout
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import (
    ValueComboBox,
    create_button,
    create_label,
    create_monospace_edit,
    create_spin_box,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLE_FILTER = "Tables (*.csv *.xlsx *.tsv *.txt *.gz);;All files (*)"
_DPI = 84


class StagingDialog(Dialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Nodal staging score", 900, 690)
        self._session = session
        self._plot_runner, self._fit_runner = (
            self.create_job_runner(session.jobs) for _ in range(2)
        )
        self._models = {s.capitalize(): bundled_staging_model(s) for s in SITES}
        self.fit: StagingFit | None = None

        self.site, self.stage = (
            ValueComboBox("Tumour site", self._models),
            ValueComboBox("T category"),
        )
        self.site.setSizeAdjustPolicy(ValueComboBox.SizeAdjustPolicy.AdjustToContents)
        self.stage.setMinimumWidth(110)
        self.examined = create_spin_box(0, 0, MAX_NODES, "")
        self.examined.setKeyboardTracking(True)
        self.threshold = create_spin_box(100 * THRESHOLD, 0.1, 50, "%", 1)
        self.case_values = create_label(kind="muted", wrap=True)
        self._case_stage: str | None = None
        self._read_case_values()
        self.site.value_selected.connect(self._update_stage_options)
        for changed in (
            self.stage.value_selected,
            self.examined.valueChanged,
            self.threshold.valueChanged,
        ):
            changed.connect(self._update_score)
        inputs = create_row(
            *(self.site, self.stage, create_label("Negative nodes examined"), self.examined),
            *(create_label("Threshold"), self.threshold, STRETCH),
            spacing=10,
        )
        self.risk, self.details = create_label(kind="heading"), create_label()
        self.caution, self.about = (
            create_label(kind="warning", wrap=True),
            create_label(kind="small", wrap=True),
        )
        self.plot, self.survival = (QLabel(alignment=Qt.AlignmentFlag.AlignCenter) for _ in "12")
        self.summary = create_monospace_edit()
        self.summary.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        survival = QScrollArea(widgetResizable=True)
        survival.setWidget(self.survival)
        texts = self.case_values, self.risk, self.details, self.caution
        score = create_column(inputs, *texts, self.plot, self.about, STRETCH, margin=8)
        self.tabs = QTabWidget()
        for page, title in (
            (wrap_layout(score), "Score"),
            (self.summary, "Fit"),
            (survival, "Survival"),
        ):
            self.tabs.setTabVisible(self.tabs.addTab(page, title), title == "Score")
        tooltip = "One row a patient: examined, positive, t_stage, and for survival time and event"
        self.open_table = create_button("Fit to a table…", self._choose_table, tooltip=tooltip)
        self.open_fit = create_button("Open a fit…", self._choose_fit)
        self.save_fit = create_button("Save the fit…", self._choose_output)
        self.save_fit.setEnabled(False)
        methods = {"Zero-truncated fit": Method.TRUNCATED, "Published method": Method.PUBLISHED}
        self.method = ValueComboBox("Method", methods)
        self.method.set_value(Method.TRUNCATED)
        fit_buttons = create_row(
            self.method, self.open_table, self.open_fit, self.save_fit, STRETCH
        )
        self.create_layout(self.tabs, fit_buttons, close_text="Close")
        self.buttons["Close"].setDefault(False)  # Enter must not close the dialog.
        self._update_score()

    def _read_case_values(self) -> None:
        """Prefill the T category and the number of examined nodes from the open case."""
        case, parts = self._session.case, []
        if case and (tumour := case.clinical.tumour):
            self._case_stage = f"T{tumour.t_category}"
            self.stage.set_options({self._case_stage: self._case_stage})
            self.stage.set_value(self._case_stage)
            parts.append(f"{tumour.site}, {self._case_stage}")
        if case and (counts := [count for _, count in case.clinical.node_counts]):
            examined_count = sum(count.examined for count in counts)
            positive_count = sum(count.positive for count in counts)
            parts.append(f"{positive_count} of {examined_count} nodes positive")
            if positive_count:
                parts.append("the score is only for node-negative dissections")
            else:
                self.examined.setValue(examined_count)
        self.case_values.setText(f"The open case: {'; '.join(parts)}." if parts else "")

    def _update_stage_options(self) -> None:
        previous_stage = self.stage.value or self._case_stage
        self.stage.set_options({stage.name: stage.name for stage in self.site.value.usable_stages})
        self.stage.set_value(previous_stage)
        self._update_score()

    def _update_score(self) -> None:
        model, threshold, score = self.site.value, self.threshold.value() / 100, None
        lines = ["Choose the site and the T category, and enter the number of nodes.", *[""] * 4]
        if model and self.stage.value and self.examined.value():
            score = model.score(self.stage.value, int(self.examined.value()), threshold)
            lines = format_score_lines(score)
        self.risk.setText(lines[0])
        self.details.setText("\n".join(lines[1:]))
        self.caution.setText(model.caution if model else "")
        self.about.setText(
            f"{model.description} {model.credit}" if model else NO_HEAD_AND_NECK_SCORE
        )
        self.plot.clear()

        def create_figure() -> Figure:
            from lymphplanner.reports.staging_plots import plot_staging_curves

            return plot_staging_curves(model, threshold, score)

        if model:
            self.plot.setMinimumHeight(round(4.2 * _DPI))
            self._plot_runner.submit_job(
                self._create_render_task(create_figure), partial(self._show_plot, self.plot)
            )

    def _create_render_task(
        self, create_figure: Callable[[], Figure]
    ) -> Callable[[Progress], bytes]:
        dpi = _DPI * self.devicePixelRatioF()

        def render_png(_: Progress) -> bytes:
            stream = io.BytesIO()
            create_figure().savefig(stream, format="png", dpi=dpi)
            return stream.getvalue()

        return render_png

    def _show_plot(self, target: QLabel, png: bytes) -> None:
        pixmap = QPixmap()
        pixmap.loadFromData(png)
        pixmap.setDevicePixelRatio(self.devicePixelRatioF())
        target.setPixmap(pixmap)

    def _choose_table(self) -> None:
        def start_fit(paths: list[Path]) -> None:
            threshold = self.threshold.value() / 100
            run_task = partial(fit_table, paths[0], threshold=threshold, method=self.method.value)
            self.call_with_error_handling(
                lambda: self._fit_runner.submit_job(lambda _: run_task(), self._show_fit)
            )

        choose_files(self, "Nodes examined and positive", "staging", _TABLE_FILTER, start_fit)

    def _show_fit(self, fit: StagingFit) -> None:
        def create_figure() -> Figure:
            from lymphplanner.reports.staging_plots import plot_survival

            return plot_survival(fit.survival)

        self.fit = fit
        self.summary.setPlainText(fit.as_text())
        self.tabs.setTabVisible(1, True)
        self.tabs.setTabVisible(2, bool(fit.survival))
        self.tabs.setCurrentIndex(1)
        self.save_fit.setEnabled(True)
        for other in fit.fits.values():
            if isinstance(other, StagingModel) and other is not fit.model:
                self._add_model(other)
        self._add_model(fit.model)
        if fit.survival:
            self._fit_runner.submit_job(
                self._create_render_task(create_figure), partial(self._show_plot, self.survival)
            )

    def _add_model(self, model: StagingModel) -> None:
        self._models[f"Own: {model.name[:40]}"] = model
        self.site.set_options(self._models)
        self.site.set_value(model)
        self._update_stage_options()

    def _choose_fit(self) -> None:
        def load_fit(directory: Path) -> None:
            self.call_with_error_handling(lambda: self._add_model(load_staging_model(directory)))

        choose_directory(self, "A folder with a saved fit", "staging", load_fit)

    def _choose_output(self) -> None:
        def save_fit(directory: Path) -> None:
            fit, session = self.fit, self._session
            assert fit is not None
            validate_empty_directory(directory)
            saved = f"The fit is saved in {directory}."
            session.jobs.start_job(
                "Saving the fit",
                lambda _: fit.write(directory),
                lambda _: session.show_message(saved),
                writes_files=True,
            )

        choose_directory(
            self,
            "An empty folder",
            "staging",
            lambda f: self.call_with_error_handling(lambda: save_fit(f)),
        )
