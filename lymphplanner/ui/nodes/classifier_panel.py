"""The panel of the node dialog that applies a trained classifier."""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from lymphplanner.dicom.ct import find_candidate_series, read_series
from lymphplanner.dicom.discovery import SeriesEntry, find_series
from lymphplanner.errors import InputError
from lymphplanner.nodes.classifier import TRAINING_ADVICE, Classifier, NodeScore, load_classifier
from lymphplanner.nodes.feature_table import ARTERIAL, VENOUS
from lymphplanner.planning import classifier_findings
from lymphplanner.planning.structures.nodes import NodeDescription
from lymphplanner.progress import Progress
from lymphplanner.ui import preferences
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_directory
from lymphplanner.ui.layouts import STRETCH, create_column, create_row, wrap_layout
from lymphplanner.ui.widgets import (
    SegmentedControl,
    ValueComboBox,
    create_button,
    create_label,
    set_text_or_hide,
)

if TYPE_CHECKING:
    from lymphplanner.imaging.mask import Mask

_CLASSIFIER_PREFERENCE_KEY = "node_classifier"


class ClassifierPanel(QWidget):
    def __init__(self, dialog: CaseDialog) -> None:
        super().__init__()
        self._dialog, self._case = dialog, dialog.case
        self._score_runner, self._search_runner = (
            dialog.create_job_runner(dialog.session.jobs) for _ in range(2)
        )
        self._read_series = lru_cache(1)(read_series)
        self.classifier: Classifier | None = None
        self.score: NodeScore | None = None
        self._facts: NodeDescription | None = None
        self._mask: Mask | None = None
        self._is_current = False
        self._warnings: Sequence[str] = ()

        self.about, self.result = (
            create_label(kind="small", wrap=True),
            create_label(kind="strong", wrap=True),
        )
        self.caveat = create_label(kind="small", wrap=True)
        self.choose = create_button(
            "Choose…", self._choose_classifier, "link", "A folder from `nodes train`"
        )
        self.phase = SegmentedControl("This CT is", {"Arterial": ARTERIAL, "Venous": VENOUS})
        self.other = ValueComboBox("Other phase: none")
        self.other.setMinimumContentsLength(12)
        self.other.setSizeAdjustPolicy(
            ValueComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.browse = create_button(
            "Folder…", self._choose_other_phase, tooltip="The other phase's DICOM folder"
        )
        self.run = create_button(
            "Score", partial(dialog.call_with_error_handling, self._start_scoring)
        )
        self.use = create_button(
            "Use in the risk", partial(dialog.call_with_error_handling, self._add_finding)
        )
        self.withdraw = create_button(
            "Withdraw", partial(classifier_findings.withdraw_findings, self._case)
        )
        self.withdraw.setToolTip("Take all of the classifier's findings out of the risk")
        phases = create_column(
            create_row(create_label("This CT is"), self.phase, STRETCH),
            create_row(self.other, self.browse),
        )
        self._phases = wrap_layout(phases)
        for item in (self.phase, self.other):
            item.value_selected.connect(lambda _: self._show_score(None))
        self.setLayout(
            create_column(
                create_row(create_label("Classifier", "strong"), STRETCH, self.choose),
                *(self.about, self._phases),
                create_row(self.run, self.use, STRETCH),
                self.withdraw,
                *(self.result, self.caveat),
            )
        )
        if directory := preferences.read_preference(_CLASSIFIER_PREFERENCE_KEY, ""):
            dialog.call_with_error_handling(partial(self.load_classifier, Path(directory)))

    def load_classifier(self, directory: Path) -> None:
        classifier = load_classifier(directory)
        _ = classifier.feature_settings  # Raises if the classifier has no extraction settings.
        self.classifier = classifier
        preferences.write_preference(_CLASSIFIER_PREFERENCE_KEY, str(directory))
        self._show_score(None)

    def show_node(self, facts: NodeDescription | None, is_current: bool) -> None:
        """Display the node of `facts`. The score is cleared if the node's mask has changed."""
        self._facts, self._is_current = facts, is_current
        mask = facts.node.mask if facts else None
        if mask is None or self._mask is None or not mask.has_same_voxels(self._mask):
            self._mask = mask
            self._show_score(None)
        self._update_controls()

    def _choose_classifier(self) -> None:
        def load_directory(directory: Path) -> None:
            self._dialog.call_with_error_handling(partial(self.load_classifier, directory))

        choose_directory(self, "A folder that `nodes train` wrote", "nodes", load_directory)

    def _choose_other_phase(self) -> None:
        case_series_uid = self._case.ct.series_uid

        def find_other_series(directory: Path, _: Progress) -> list[SeriesEntry]:
            series = find_candidate_series(find_series(directory))
            others = [entry for entry in series if entry.is_usable and entry.uid != case_series_uid]
            if not others:
                raise InputError("There is no other usable CT series here.", path=directory)
            return others

        def show_series(series: list[SeriesEntry]) -> None:
            named = {
                f"{n}. {s.description} ({s.slice_count} slices)": s for n, s in enumerate(series, 1)
            }
            self.other.set_options({"Other phase: none": None, **named})
            self.other.set_value(series[0] if len(series) == 1 else None)
            self._show_score(None)

        def start_search(directory: Path) -> None:
            self._search_runner.submit_job(partial(find_other_series, directory), show_series)

        choose_directory(self, "The other phase", "nodes", start_search)

    def _start_scoring(self) -> None:
        classifier, mask, ct, read = self.classifier, self._mask, self._case.ct, self._read_series
        assert classifier is not None and mask is not None
        is_dual_phase = len(classifier.networks) > 1
        phase = self.phase.value if is_dual_phase else next(iter(classifier.networks))
        other = self.other.value if is_dual_phase else None
        if phase is None:
            raise InputError("Say which phase this CT is.")

        def run_task(_: Progress) -> tuple[NodeScore, list[str]]:
            from lymphplanner.dicom.loaded_ct import LoadedCt
            from lymphplanner.planning.node_files import extract_node_features

            scans = {phase: LoadedCt.from_series(ct)}
            if other is not None:
                scans[VENOUS if phase == ARTERIAL else ARTERIAL] = LoadedCt.from_series(read(other))
            features = extract_node_features(mask, scans, classifier.feature_settings)
            warnings = read(other).warnings if other else ()
            return classifier.score(features), [f"Other phase: {warning}" for warning in warnings]

        self._show_score(None)
        self._score_runner.submit_job(run_task, lambda result: self._show_score(*result))

    def _add_finding(self) -> None:
        assert self.classifier and self.score and self._facts
        classifier_findings.add_finding(self._case, self.classifier, self.score, self._facts)
        self._dialog.session.show_message(
            f"The score of {self._facts.node.name} now counts in the risks."
        )

    def _show_score(self, score: NodeScore | None, warnings: Sequence[str] = ()) -> None:
        self._score_runner.cancel_request()
        self.score, self._warnings = score, warnings
        self._update_controls()

    def _update_controls(self) -> None:
        classifier, score, facts = self.classifier, self.score, self._facts
        description = TRAINING_ADVICE
        if classifier:
            phases = [p for p in classifier.networks if p in (ARTERIAL, VENOUS)]
            of_phase = f" ({', '.join(phases)})" if phases else ""
            description = f"{classifier.manifest.name}{of_phase}. {classifier.manifest.description}"
        self.about.setText(description)
        self._phases.setVisible(classifier is not None and len(classifier.networks) > 1)
        self.run.setVisible(classifier is not None)
        self.run.setEnabled(self._is_current)
        self.withdraw.setVisible(classifier_findings.has_findings(self._case))
        self.use.setVisible(score is not None)
        set_text_or_hide(self.result, f"Chance of metastasis {score}" if score else "")
        caveat = ""
        if classifier and score and facts:
            problem = classifier_findings.explain_ineligibility(classifier, score, facts)
            caveat = f"{score.combination.held_out or ''} {problem or ''}".strip()
            self.use.setEnabled(self._is_current and problem is None)
        set_text_or_hide(self.caveat, " ".join([caveat, *self._warnings]).strip())
