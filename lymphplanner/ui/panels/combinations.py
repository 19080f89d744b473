"""Step 4: the suggested level combinations and the per-level selection."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QGridLayout, QMenu, QPushButton, QSizePolicy, QWidget

from lymphplanner.anatomy.combinations import COMBINATIONS
from lymphplanner.anatomy.levels import MIDLINE_NAMES, PAIRED_NAMES, PREDICTED_LEVELS, Level
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.formatting import format_estimate, format_percent, format_residual_risk
from lymphplanner.planning.selection.combinations import RISK_ADAPTED, LevelCombination
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.dialogs.levels import LevelsDialog, RiskAdaptedDialog, toggle_level_selection
from lymphplanner.ui.dialogs.risk_plots import TradeOffDialog
from lymphplanner.ui.dose_menu import DoseMenu
from lymphplanner.ui.formatting import (
    SCREEN_SIDES,
    capitalize_first,
    format_level_names,
    get_assessment,
)
from lymphplanner.ui.layouts import create_column, create_row, wrap_layout
from lymphplanner.ui.panels.parotid_estimates import ParotidEstimates
from lymphplanner.ui.panels.step_panel import StepPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import (
    ElidedLabel,
    create_button,
    create_label,
    format_tooltip,
    set_text_or_hide,
)

_MAX_CARD_COUNT = 3


class CombinationsPanel(StepPanel):
    input_changes = Change.CLINICAL | Change.SELECTION | Change.CONTOURS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.parotid_estimates = ParotidEstimates(session, self)
        self.parotid_estimates.changed.connect(self._update_totals)
        self._cards = [
            CombinationCard(session, self.parotid_estimates) for _ in range(_MAX_CARD_COUNT)
        ]
        self.chips = {level: self._create_level_chip(level) for level in PREDICTED_LEVELS}
        self.others = create_button("Start from…", self._show_combination_menu, "link")
        self.why = create_button("Why…", lambda: LevelsDialog(session, self).open(), "link")
        self.plot = create_button("Plot…", lambda: TradeOffDialog(session, self).open(), "link")
        self.total, self.reason = ElidedLabel(), ElidedLabel("small")
        self.notes = create_label(kind="warning", wrap=True)
        grid = QGridLayout()
        grid.setSpacing(2)
        for row_index, side in enumerate(SCREEN_SIDES):
            grid.addWidget(create_label(side.value, "muted"), row_index, 0)
        for column_index, name in enumerate((*PAIRED_NAMES, *MIDLINE_NAMES), start=1):
            grid.setColumnStretch(column_index, 1)
            if name in MIDLINE_NAMES:
                grid.addWidget(self.chips[Level(name)], 0, column_index, 2, 1)
                continue
            for row_index, side in enumerate(SCREEN_SIDES):
                grid.addWidget(self.chips[Level(name, side)], row_index, column_index)
        self.total.installEventFilter(self)
        self.withheld = create_label(kind="warning", wrap=True)
        self.withheld.setSizePolicy(self._cards[0].sizePolicy())
        cards = create_row(*self._cards, self.withheld, spacing=4)
        self._body = wrap_layout(
            create_column(cards, grid, self.total, self.reason, self.notes, spacing=3)
        )
        self._body.hide()
        self._dose_menu = DoseMenu(session, self)
        self.create_layout("4  Levels to treat", [self.others, self.why, self.plot], self._body)
        session.derived_changed.connect(self._update_totals)

    @property
    def cards_by_name(self) -> dict[str, CombinationCard]:
        return {card.option.name: card for card in self._cards if card.option}

    def update_controls(self) -> None:
        if (case := self.session.case) is None:
            return
        suggestion = case.suggestion
        self._body.setVisible(suggestion is not None)
        self.others.setEnabled(suggestion is not None)
        self.why.setEnabled(suggestion is not None)
        self.plot.setEnabled(bool(suggestion and suggestion.adapted and case.level_masks))
        if suggestion is None:
            return
        options = [
            candidate
            for candidate in suggestion.combinations.values()
            if candidate is not suggestion.default
        ]
        for index, card in enumerate(self._cards):
            card.option = options[index] if index < len(options) else None
        set_text_or_hide(self.withheld, "\n".join(suggestion.withheld.values()))
        selected = case.selected
        for level, chip in self.chips.items():
            chip.setChecked(level in selected)
        other_levels = case.selected - {*PREDICTED_LEVELS} - suggestion.default.manual_levels
        notes = [
            *(note for note in suggestion.notes if note not in suggestion.withheld.values()),
            *[f"Also ticked: {format_levels(other_levels)}."] * bool(other_levels),
        ]
        selection = case.snapshot().level_selection
        for title, levels in (
            ("Added to the guideline", selection.added_levels),
            ("Called for, but not treated", selection.omitted_levels),
        ):
            if levels:
                notes.insert(0, f"{title}: {format_levels(levels)}.")
        self.notes.setText(" ".join(notes))
        self._show_reason(next((k for k, chip in self.chips.items() if chip.underMouse()), None))
        self._update_totals()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is self.total:
            if event.type() is QEvent.Type.ToolTip and (case := self.session.case):
                text = format_residual_risk(get_assessment(case), case.selected)
                if estimate := self.parotid_estimates.texts.get(case.selected):
                    text += f" Estimated parotid mean doses in Gy: {estimate.label}."
                self.total.setToolTip(format_tooltip(text))
        elif isinstance(event, QContextMenuEvent):
            self._dose_menu.subject = next(k for k, chip in self.chips.items() if chip is watched)
            self._dose_menu.popup(event.globalPos())
            return True
        elif event.type() in (QEvent.Type.Enter, QEvent.Type.FocusIn):
            self._show_reason(next(level for level, chip in self.chips.items() if chip is watched))
        elif event.type() is QEvent.Type.Leave:
            self._show_reason(None)
        return False

    def _create_level_chip(self, level: Level) -> QPushButton:
        chip = create_button(
            level.name, lambda: toggle_level_selection(self.session, self, level), "chip"
        )
        chip.setCheckable(True)
        chip.setAccessibleName(f"Treat {level}")
        chip.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        chip.installEventFilter(self)
        return chip

    def _show_reason(self, level: Level | None) -> None:
        case = self.session.case
        if case is None or case.suggestion is None:
            return
        if level is not None:
            dose_gy = case.snapshot().level_doses_gy.get(level)
            status = ("in" if level in case.selected else "out") + (
                f", at {dose_gy:g} Gy" if dose_gy else ""
            )
            self.reason.setText(f"{level} is {status}: {case.reason(level)}")
            self.chips[level].setToolTip(format_tooltip(self.reason.text()))
            return
        origin_text = (
            "By hand"
            if case.state.overrides.inclusions
            else capitalize_first(case.snapshot().combination_name)
        )
        self.reason.setText(
            f"{origin_text}. Point at a level for the reason; right-click for its dose."
        )

    def _update_totals(self) -> None:
        case = self.session.open_case
        for card in self._cards:
            card.update_labels()
        parts = [f"Ticked: {_format_volume(self.session, case.selected)}"]
        if residual := case.residual:
            parts.append(
                _format_residual_risk(self.session, case.selected, format_estimate(residual))
            )
        self.total.setText(", ".join(parts))

    def _show_combination_menu(self) -> None:
        case, menu = self.session.open_case, QMenu(self)
        assert case.suggestion is not None
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for option in case.suggestion.combinations.values():
            menu.addAction(
                option.title, partial(select_combination, self.session, self, option.name)
            )
        menu.addAction("Positive levels only", lambda: case.choose(()))
        volumes = menu.addMenu("Nasopharynx volumes (LNCTVSeg)")
        for name in COMBINATIONS:
            volumes.addAction(name, partial(select_combination, self.session, self, name))
        menu.popup(self.others.mapToGlobal(self.others.rect().bottomLeft()))


def select_combination(session: Session, parent: QWidget, name: str) -> None:
    """Select the combination `name`. The risk-adapted one first asks for a reason."""
    if name == RISK_ADAPTED:
        session.notify_change(Change.SELECTION)  # Unchecks the card until the reason is given.
        RiskAdaptedDialog(session, parent.window()).open()
    elif session.run_command(lambda case: case.choose(name)):
        session.notify_change(Change.SELECTION)  # Re-checks a card that was already selected.


def _format_residual_risk(session: Session, levels: frozenset[Level], risk_text: str) -> str:
    """Format the residual risk `risk_text`. It is undefined if `levels` include all modelled
    levels.
    """
    assessment = get_assessment(session.case)
    return (
        "risk left "
        f"{risk_text if assessment and assessment.find_spared_levels(levels) else 'not modelled'}"
    )


def _format_volume(session: Session, levels: frozenset[Level]) -> str:
    volume_cc = session.derived.volumes_cc.get(levels)
    has_levels = any(structure.level for structure in session.open_case.structures.values())
    return f"{volume_cc:.0f} cc" if has_levels and volume_cc is not None else "… cc"


class CombinationCard(QPushButton):
    """A button that selects one combination. It is checked while the selection equals its
    levels.
    """

    def __init__(self, session: Session, parotid_estimates: ParotidEstimates) -> None:
        super().__init__()
        self._session, self._parotid_estimates = session, parotid_estimates
        self.parotids = create_label(kind="levels", wrap=True)
        self.option: LevelCombination | None = None
        self.title, self.figures = (
            create_label(kind="strong", wrap=True),
            create_label(kind="levels", wrap=True),
        )
        self.levels = create_label(kind="levels", wrap=True)
        self.setLayout(
            create_column(
                self.title, self.levels, None, self.figures, self.parotids, spacing=1, margin=5
            )
        )
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.clicked.connect(
            lambda: self.option and select_combination(session, self, self.option.name)
        )

    def update_labels(self) -> None:
        option = self.option
        self.setVisible(option is not None)
        if option is None:
            return
        self.title.setText(option.title)
        self.setAccessibleName(option.title)
        lines = [
            f"{side.value}  {format_level_names(option.levels, side) or 'none'}"
            for side in SCREEN_SIDES
        ]
        midline_names = format_level_names(option.levels, None)
        self.levels.setText("\n".join(lines) + (f"  ·  {midline_names}" if midline_names else ""))
        risk = "no risk model"
        if option.residual:
            risk = _format_residual_risk(
                self._session, option.levels, f"{format_percent(option.residual.risk)} %"
            )
        if risk.endswith("%"):  # Only the numeric form fits on one line of a card.
            risk = risk.replace(" ", "\N{NO-BREAK SPACE}")
        self.figures.setText(f"{_format_volume(self._session, option.levels)}, {risk}")
        estimate = self._parotid_estimates.texts.get(option.levels)
        set_text_or_hide(self.parotids, f"Parotid est. Gy: {estimate.label}" if estimate else "")
        self.parotids.setToolTip(format_tooltip(estimate.tooltip) if estimate else "")
        self.setChecked(option.levels == self._session.open_case.selected)
