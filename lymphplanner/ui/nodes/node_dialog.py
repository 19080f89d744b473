"""The embedded dialog with one node's level, size and criteria, updated after each edit."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.criteria import VISUAL_CRITERIA, Verdict
from lymphplanner.nodes.outlining import LOOSENESS_RANGE, outline_node
from lymphplanner.planning import node_commands
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.structures.nodes import NodeDescription
from lymphplanner.planning.structures.structure import Structure
from lymphplanner.planning.undo.changes import Change
from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.base import CaseDialog
from lymphplanner.ui.dialogs.file_dialogs import choose_output_file
from lymphplanner.ui.layouts import STRETCH, create_column, create_row
from lymphplanner.ui.nodes.classifier_panel import ClassifierPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.geometry import VoxelIndex
from lymphplanner.ui.widgets import ValueComboBox, create_button, create_label, set_text_or_hide


class NodeDialog(CaseDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(session, parent, "Node")
        self.setWindowFlags(Qt.WindowType.Widget)
        self.facts: NodeDescription | None = None
        self._name: str | None = None
        self._measured_structures: Mapping[str, Structure] | None = None
        self._drafts: dict[str, tuple[VoxelIndex, int, Mask]] = {}
        """By node name: the seed voxel, the looseness and the resulting mask."""
        self._outline_runner, self._measurement_runner = (
            self.create_job_runner(session.jobs) for _ in range(2)
        )

        self.roi, self.component = ValueComboBox("Pick an ROI"), ValueComboBox("Node")
        self.roi.value_selected.connect(lambda name: session.activate_structure(name, reveal=True))
        self.component.value_selected.connect(self._select_component)
        self.tighter = create_button(
            "Tighter", partial(self._adjust_outline, -1), "choice", tooltip="Outline it again"
        )
        self.looser = create_button(
            "Looser", partial(self._adjust_outline, +1), "choice", tooltip="Outline it again"
        )
        self.size_text = create_label(wrap=True)
        self.met, self.not_met = (
            create_label(kind="warning", wrap=True),
            create_label(kind="muted", wrap=True),
        )
        self.mark = create_button(
            "Mark positive",
            partial(self.call_with_error_handling, self._mark_levels_positive),
            "primary",
        )
        self.save = create_button(
            "Features…", self._export_features, "choice", tooltip="Save its 1,409 features as CSV"
        )
        self.scoring = ClassifierPanel(self)
        self.buttons["Close"] = create_button("Close", self.reject, "link")
        self.roi.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        heading = create_row(
            create_label("Node", "heading"), self.roi, self.component, self.buttons["Close"]
        )
        heading.setStretch(1, 1)
        self.setLayout(
            create_column(
                *(heading, self.error_label, self.size_text, self.mark),
                create_row(self.tighter, self.looser, STRETCH, self.save, spacing=2),
                *(self.met, self.not_met, self.scoring, STRETCH),
                margin=6,
            )
        )
        session.subscribe_to_changes(self, Change.STRUCTURES | Change.CLINICAL, self._update_node)
        session.active_changed.connect(self._update_node)
        self._show_measurements(None)
        self._update_node()

    def outline_node_at(self, index_zyx: VoxelIndex) -> None:
        """Activate the node that contains `index_zyx`, or segment a new one from that seed
        voxel.
        """
        set_text_or_hide(self.error_label, "")
        if name := node_commands.find_node_at(self.case.snapshot(), index_zyx):
            self.session.activate_structure(name)
            return

        def on_success(mask: Mask) -> None:
            name = node_commands.add_node(self.case, mask)
            self._drafts[name] = index_zyx, 0, mask
            self.session.activate_structure(name)

        volume = self.case.volume
        self._outline_runner.submit_job(lambda _: outline_node(volume, index_zyx), on_success)

    def _adjust_outline(self, step: int) -> None:
        name, volume = self._name or "", self.case.volume
        index, looseness, previous_mask = self._drafts[name]

        def on_success(mask: Mask) -> None:
            if name in self.case.structures and self.case.structures[name].mask.has_same_voxels(
                previous_mask
            ):
                self._drafts[name] = index, looseness + step, mask
                self.case.replace_masks({name: mask}, "Outline a node")

        set_text_or_hide(self.error_label, "")
        self._outline_runner.submit_job(
            lambda _: outline_node(volume, index, looseness + step), on_success
        )

    def _update_node(self) -> None:
        if self.session.case is not self.case:
            return
        structures = self.case.structures
        names = [name for name, item in structures.items() if node_commands.is_node_candidate(item)]
        name = next(
            (item for item in (self.session.active_name, self._name) if item in names), None
        )
        self.roi.set_options({item: item for item in names})
        self.roi.set_value(name)
        if name != self._name or structures is not self._measured_structures:
            previous_name = self.facts.node.name if self.facts else ""
            if name != self._name:
                set_text_or_hide(self.error_label, "")
                self._show_measurements(None)
            self._name, self._measured_structures = name, structures
            self._measurement_runner.cancel_request()
            if name is not None:
                snapshot = self.case.snapshot()
                run_task = partial(node_commands.describe_structure, snapshot, name)
                self._measurement_runner.submit_job(
                    lambda _: run_task(), partial(self._show_components, previous_name)
                )
        self._update_buttons()

    def _show_components(self, previous_name: str, components: list[NodeDescription]) -> None:
        self.component.set_options(
            {f"#{number}": facts for number, facts in enumerate(components, 1)}
        )
        facts = next(
            (facts for facts in components if facts.node.name == previous_name), components[0]
        )
        self.component.set_value(facts)
        self._show_measurements(facts)

    def _select_component(self, facts: NodeDescription) -> None:
        self._show_measurements(facts)
        self.session.reveal_requested.emit(facts.node.mask)

    def _show_measurements(self, facts: NodeDescription | None) -> None:
        self.facts = facts
        self.component.setVisible(facts is not None and self.component.count() > 1)
        prompt = "Click a node with the node tool (N), or pick an ROI."
        self.size_text.setText("\n".join(facts.format_lines()) if facts else prompt)
        criteria = facts.criteria if facts else ()
        met = [str(item) for item in criteria if item.verdict is not Verdict.NOT_MET]
        not_met = [str(item) for item in criteria if item.verdict is Verdict.NOT_MET]
        set_text_or_hide(self.met, "\n".join(met))
        set_text_or_hide(
            self.not_met,
            "\n".join([*not_met, f"Judge by eye: {VISUAL_CRITERIA}."]) if facts else "",
        )
        self._update_buttons()

    def _update_buttons(self) -> None:
        facts, structure = self.facts, self.case.structures.get(self._name or "")
        is_current = facts is not None and self._measurement_runner.is_idle
        draft = self._drafts.get(self._name or "")
        # Segmenting again would discard manual edits.
        is_unedited = (
            draft is not None and structure is not None and structure.mask.has_same_voxels(draft[2])
        )
        for item, step in ((self.tighter, -1), (self.looser, +1)):
            item.setVisible(is_unedited)
            item.setEnabled(draft is not None and draft[1] + step in LOOSENESS_RANGE)
        levels = facts.levels if facts else frozenset()
        to_gtv = bool(
            is_current and facts and node_commands.is_gtv_candidate(self.case, facts.node)
        )
        self.mark.setText(f"Mark {format_levels(levels)} positive" if levels else "Mark positive")
        self.mark.setToolTip("The outline also becomes a nodal GTV." if to_gtv else "")
        marked = levels <= self.case.clinical.positive_levels
        self.mark.setEnabled(is_current and bool(levels) and (to_gtv or not marked))
        self.save.setEnabled(is_current)
        self.scoring.show_node(facts, is_current)

    def _mark_levels_positive(self) -> None:
        if facts := self.facts:
            to_gtv = node_commands.is_gtv_candidate(self.case, facts.node)
            node_commands.mark_positive(self.case, facts)
            gtv_note = (
                f", and {facts.node.name} is a nodal GTV: review its outline" if to_gtv else ""
            )
            self.session.show_message(
                f"{format_levels(facts.levels)} is marked positive{gtv_note}."
            )

    def _export_features(self) -> None:
        facts, session, volume = self.facts, self.session, self.case.volume
        assert facts is not None

        def write_features(path: Path, _: Progress) -> None:
            from lymphplanner.nodes.feature_table import SINGLE, FeatureTable, NodeMetadata
            from lymphplanner.nodes.radiomics.extraction import extract_features
            from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS

            features = {SINGLE: extract_features(volume, facts.node.mask)}
            details = NodeMetadata(facts.node.name, region=" ".join(map(str, sorted(facts.levels))))
            FeatureTable.from_rows([(details, features)], DEFAULT_SETTINGS).write_csv(path)

        def start_export(path: Path) -> None:
            saved = f"The features are in {path}."
            run_task = partial(write_features, path)
            session.jobs.start_job(
                "Features", run_task, lambda _: session.show_message(saved), writes_files=True
            )

        choose_output_file(self, "Save the features", "nodes", "features.csv", start_export)
