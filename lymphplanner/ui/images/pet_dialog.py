"""The dialog that proposes findings and draft GTVs from a PET, for the user to confirm."""

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QListWidget, QTreeWidget, QTreeWidgetItem, QWidget

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.image import Image
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.images import uptake
from lymphplanner.planning.images.uptake import HotSpot, PetAnalysis, RegisteredPet
from lymphplanner.risk.findings import Findings, Modality, Status
from lymphplanner.ui.images.image_dialog import ImageDialog
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.image_layers import ImageLayer
from lymphplanner.ui.viewer.state import ViewState
from lymphplanner.ui.viewer.window_level import WindowLevel
from lymphplanner.ui.widgets import create_button, create_label, create_spin_box, set_text_or_hide

_PREVIEW_LOOKUP_TABLE = np.array([(0, 0, 0, 0)] * 128 + [(40, 230, 255, 130)] * 128, np.uint8)
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked
_ADVICE = (
    "A primary tumour, a salivary gland, muscle and brown fat take up FDG too: look at each hot "
    "spot. Ticked levels become positive on PET, and the others negative."
)


class PetDialog(ImageDialog):
    def __init__(self, session: Session, parent: QWidget, name: str, view_state: ViewState) -> None:
        super().__init__(session, parent, "PET findings", name, 620)
        self._view_state = view_state
        self._hot_spots: list[HotSpot] = []
        self._user_choices: dict[Level, bool] = {}
        self.rows: dict[Level, QTreeWidgetItem] = {}
        self.min_suv = create_spin_box(uptake.DEFAULT_MIN_SUV, 0.5, 50, "", 1)
        self.min_suv.setSingleStep(0.5)
        self.threshold = create_spin_box(100 * uptake.DEFAULT_THRESHOLD_FRACTION, 10, 90, "%")
        self.spots = QListWidget()
        self.spots.setAccessibleName("Hot spots")
        self.spots.setMaximumHeight(120)
        self.levels = QTreeWidget()
        self.levels.setAccessibleName("Levels")
        self.levels.setRootIsDecorated(False)
        self.levels.setHeaderLabels(["Positive", "SUVmax", "Note"])
        self.add_gtv = create_button("Add as a draft GTV", self._add_draft_gtv)
        self.outline = create_button("Outline at the crosshair", self._outline_at_crosshair)
        self.create_layout(
            create_row(
                create_label("Hot spots from SUV"),
                self.min_suv,
                create_label("outlined at"),
                self.threshold,
                STRETCH,
            ),
            self.spots,
            create_row(self.add_gtv, self.outline),
            self.levels,
            create_label(_ADVICE, "muted", wrap=True),
            buttons={"Confirm the levels": self._confirm_levels},
            close_text="Close",
        )
        self.buttons["Confirm the levels"].setDefault(False)
        self.min_suv.valueChanged.connect(lambda: self.update_contents())
        self.threshold.valueChanged.connect(lambda: self.update_contents())
        self.spots.currentRowChanged.connect(self._show_hot_spot)
        self.levels.itemChanged.connect(self._record_choice)
        self.finished.connect(lambda: view_state.set_overlay_layers("hot spot", []))

    def update_contents(self) -> None:
        state, parameters = self.case.state, (self.min_suv.value(), self.threshold.value() / 100)
        set_text_or_hide(self.error_label, "")
        self.buttons["Confirm the levels"].setEnabled(False)
        self._show_hot_spots([])
        self.runner.submit_job(
            lambda _: RegisteredPet.from_state(state, self.name).analyse_uptake(*parameters),
            self._show_analysis,
        )

    def _show_analysis(self, analysis: PetAnalysis) -> None:
        self._show_hot_spots(list(analysis.hot_spots))
        findings = self.case.clinical.findings or Findings()
        by_uptake = sorted(analysis.levels.items(), key=lambda item: -(item[1].suv_max or 0))
        with QSignalBlocker(self.levels):
            self.levels.clear()
            self.rows = {}
            for level, measured in by_uptake:
                is_proposed = level in analysis.proposed_levels
                stated = findings.get_status(level, Modality.PET)
                notes = (
                    "hot spot" * is_proposed,
                    "spill-over?"
                    * (not is_proposed and (measured.suv_max or 0) >= analysis.min_suv),
                    f"stated {stated.value}" * (stated is not Status.NOT_ASSESSED),
                    f"{measured.coverage:.0%} in the PET"
                    * (measured.coverage < uptake.MIN_COVERAGE),
                )
                suv_text = "" if measured.suv_max is None else f"{measured.suv_max:.1f}"
                texts = [str(level), suv_text, ", ".join(filter(None, notes))]
                self.rows[level] = row = QTreeWidgetItem(self.levels, texts)
                is_default = (
                    is_proposed if stated is Status.NOT_ASSESSED else stated is Status.POSITIVE
                )
                is_checked = self._user_choices.get(level, is_default)
                row.setCheckState(0, _CHECKED if is_checked else _UNCHECKED)
        self.buttons["Confirm the levels"].setEnabled(True)

    def _show_hot_spots(self, hot_spots: list[HotSpot]) -> None:
        self.spots.clear()
        self._hot_spots = hot_spots
        self.spots.addItems(
            [
                f"SUVmax {spot.suv_max:.1f}, {spot.mask.volume_cc:.1f} cc, "
                + (format_levels(spot.levels) if spot.levels else "in no level")
                + f": {spot.doubt}" * bool(spot.doubt)
                for spot in hot_spots
            ]
        )
        self._show_hot_spot(-1)

    def _show_hot_spot(self, row: int) -> None:
        self.add_gtv.setEnabled(row >= 0)
        layers = []
        if row >= 0:
            mask = self._hot_spots[row].mask
            image = Image(mask.grid.crop_to_box(mask.box), mask.voxels)
            layers = [ImageLayer(image, WindowLevel(1, 0.5), _PREVIEW_LOOKUP_TABLE)]
            self._view_state.set_crosshair(self._hot_spots[row].peak_lps)
        self._view_state.set_overlay_layers("hot spot", layers)

    def _record_choice(self, item: QTreeWidgetItem) -> None:
        self._user_choices[Level.parse(item.text(0))] = item.checkState(0) is _CHECKED

    def _outline_at_crosshair(self) -> None:
        def append_hot_spot() -> None:
            point, fraction = self._view_state.crosshair_lps, self.threshold.value() / 100
            spot = self.case.images.get_pet(self.name).outline_hot_spot(point, fraction)
            self._show_hot_spots([*self._hot_spots, spot])
            self.spots.setCurrentRow(len(self._hot_spots) - 1)

        self.call_with_error_handling(append_hot_spot)

    def _add_draft_gtv(self) -> None:
        def add_structure() -> None:
            name = self.case.images.add_draft_gtv(self._hot_spots[self.spots.currentRow()])
            self.session.activate_structure(name)
            self.session.show_message(f"{name} is a draft: correct it, then mark it reviewed.")

        self.call_with_error_handling(add_structure)

    def _confirm_levels(self) -> None:
        levels = [level for level, row in self.rows.items() if row.checkState(0) is _CHECKED]
        self.case.images.confirm_pet_findings(self.name, levels)
        self.accept()
