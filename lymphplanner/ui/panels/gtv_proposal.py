"""The roles and findings that the GTVs imply, and the button that confirms them."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFrame, QWidget

from lymphplanner.planning.clinical import Clinical, format_levels
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.layouts import create_column, create_row, wrap_layout
from lymphplanner.ui.panels.step_panel import clear_layout
from lymphplanner.ui.panels.tumour import TumourPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import SegmentedControl, create_button, create_label, format_tooltip

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case
    from lymphplanner.planning.targets.gtv_analysis import Proposal
    from lymphplanner.planning.targets.lesions import Lesion

_ROLES = {"Primary": Role.PRIMARY_GTV, "Node": Role.NODAL_GTV, "Neither": Role.OTHER}


class ProposalBox(QFrame):
    """Visible while the proposal would change the case or supply the side of `tumour`."""

    def __init__(self, session: Session, tumour: TumourPanel) -> None:
        super().__init__()
        self._session, self._tumour = session, tumour
        self._lesions: tuple[Lesion, ...] = ()
        self.roles: dict[str, SegmentedControl] = {}
        self.summary = create_label(wrap=True)
        self.confirm = create_button(
            "Confirm", partial(session.run_command, self._confirm_proposal), "primary"
        )
        self._rows = create_column(spacing=2)
        footer = create_row(self.summary, self.confirm)
        footer.setStretch(0, 1)
        self.setProperty("kind", "notice")
        self.setLayout(create_column(self._rows, footer, margin=5))
        self.hide()
        session.opened.connect(self.hide)
        session.derived_changed.connect(self._show_proposal)
        session.subscribe_to_changes(self, Change.CLINICAL, self._update_if_current)

    def _update_if_current(self) -> None:
        """Follow the tumour panel's incomplete input, which does not change the case's state."""
        if self._session.case and self._session.derived.state is self._session.case.state:
            self._show_proposal()

    def _is_pending(self, proposal: Proposal) -> bool:
        clinical = self._session.open_case.clinical
        if clinical.tumour is None and self._tumour.side.value is not None:
            return proposal.apply_to_clinical(clinical) != clinical or not all(
                lesion.is_confirmed for lesion in proposal.lesions
            )
        return proposal.is_pending(clinical)

    def _show_proposal(self) -> None:
        proposal = self._session.derived.proposal
        if proposal is None or not self._is_pending(proposal):
            self.hide()
            return
        if proposal.lesions != self._lesions:
            self._lesions, self.roles = proposal.lesions, {}
            clear_layout(self._rows)
            for lesion in proposal.lesions:
                self._rows.addWidget(self._create_lesion_row(lesion))
        clinical = self._session.open_case.clinical
        text = _format_proposal(proposal, clinical, self._derive_n_category(proposal))
        stated_side = self._tumour.side.value
        if stated_side and proposal.laterality not in (None, stated_side):
            text += f" Step 1 says {stated_side.value}, and that stays."
        self.summary.setText(text)
        self.summary.setToolTip(format_tooltip("\n".join(proposal.notes)))
        self.show()

    def _derive_n_category(self, proposal: Proposal) -> str | None:
        """Return the N category after confirming, also while step 1 lacks only the side."""
        from lymphplanner.planning.selection.n_category import derive_n_category

        site, t_category = self._tumour.site.value, self._tumour.t_category.value
        if proposal.n_category or None in (site, t_category, proposal.laterality):
            return proposal.n_category
        clinical = self._session.open_case.clinical
        return derive_n_category(proposal.apply_to_clinical(clinical, site, t_category)).label

    def _create_lesion_row(self, lesion: Lesion) -> QWidget:
        def assign_role(case: Case) -> None:
            from lymphplanner.planning.editing.gtv_roles import assign_lesion_roles

            lesions = case.proposal().lesions
            with case.one_step(f"Use {lesion.name} as {role.value.value}"):
                assign_lesion_roles(case.editor, lesions, {lesion.name: role.value})
                _hide_split_sources(case, lesions)

        role = self.roles[lesion.name] = SegmentedControl(f"Use {lesion.name} as", _ROLES)
        role.set_value(lesion.role)
        role.value_selected.connect(lambda _: self._session.run_command(assign_role))
        reveal = partial(self._session.reveal_requested.emit, lesion.mask)
        name = create_button(lesion.name[-16:], reveal, "link", f"Go to {lesion.name}")
        row = create_row(name, create_label(lesion.format_summary(), "levels", wrap=True), role)
        row.setStretch(1, 1)
        return wrap_layout(row)

    def _confirm_proposal(self, case: Case) -> None:
        tumour = self._tumour
        with case.one_step("Confirm the GTVs"):
            lesions = case.proposal().lesions
            case.confirm_proposal()
            _hide_split_sources(case, lesions)
            proposal = case.proposal()
            if case.clinical.tumour is None and proposal.laterality is not None:
                laterality = tumour.side.value or proposal.laterality
                tumour.set_laterality(laterality, bool(proposal.crosses_midline))
        self._update_if_current()


def _hide_split_sources(case: Case, lesions: Iterable[Lesion]) -> None:
    """Hide each structure whose role has passed to its components, which have the same outline."""
    for lesion in lesions:
        if lesion.name != lesion.source and case.structures[lesion.source].role is Role.OTHER:
            case.visibility.set_visible(lesion.source, False)


def _format_proposal(proposal: Proposal, clinical: Clinical, n_category: str | None) -> str:
    parts = []
    if proposal.positive:
        parts.append(f"{format_levels(proposal.positive)} positive")
    elif proposal.positive is None and clinical.findings is None:
        parts.append("no level positive")
    for side, burden in proposal.burdens.items():
        count = "several nodes up to" if burden.several else "one node of"
        parts.append(f"{side.name.lower()}: {count} {burden.largest_mm:g} mm")
    if proposal.laterality:
        crossing = "crossing" if proposal.crosses_midline else "not crossing"
        parts.append(f"a {proposal.laterality.value} tumour, {crossing} the midline")
    if n_category:
        parts.append(n_category)
    return f"The GTVs suggest: {'; '.join(parts) or 'these roles'}."
