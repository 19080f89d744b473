"""The optional staging inputs of step 1: the N category, p16 and the TNM edition."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QPushButton

from lymphplanner.planning.clinical import EDITIONS, Clinical, Intent
from lymphplanner.planning.selection.n_category import (
    derive_n_category,
    get_stated_category,
    list_allowed_categories,
)
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import format_tooltip

if TYPE_CHECKING:
    from lymphplanner.planning.case import Case

_P16_LABELS = {True: "p16+", False: "p16\N{MINUS SIGN}", None: "p16?"}
_P16_OPTIONS = {"p16-positive": True, "p16-negative": False, "p16 not stated": None}


class StagingButton(QPushButton):
    """Shows the staging inputs in the panel's header, and opens a menu that edits them."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.setProperty("kind", "link")
        self.setAccessibleName("N category, p16 and TNM edition")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setVisible(False)
        self.clicked.connect(self._show_menu)

    def update_controls(self, clinical: Clinical) -> None:
        """Show the values of `clinical`. The button is hidden until the tumour is stated."""
        self.setVisible(clinical.tumour is not None)
        if tumour := clinical.tumour:
            category = derive_n_category(clinical) if clinical.findings else None
            parts = [category.label if category else "N?"]
            parts += [_P16_LABELS[tumour.p16]] if tumour.site.is_staged_by_p16 else []
            self.setText(" ".join((*parts, f"TNM {clinical.edition}")))
            self.setToolTip(format_tooltip(f"N category: {category or 'no findings yet'}"))

    def _show_menu(self) -> None:
        clinical, menu = self._session.open_case.clinical, QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if clinical.tumour and clinical.tumour.site.is_staged_by_p16:
            self._add_options(menu, _P16_OPTIONS, clinical.tumour.p16, _set_p16)
        editions = {f"TNM edition {edition}": edition for edition in EDITIONS}
        self._add_options(menu, editions, clinical.edition, _set_edition)
        if clinical.findings:
            label = derive_n_category(replace(clinical, n_category=None)).label
            categories: dict[str, str | None] = {f"Derived from the findings: {label}": None}
            categories |= {label[0] + name: name for name in list_allowed_categories(clinical)}
            self._add_options(menu, categories, get_stated_category(clinical), _set_n_category)
        menu.popup(self.mapToGlobal(self.rect().bottomLeft()))

    def _add_options[T](
        self, menu: QMenu, options: Mapping[str, T], current: T, command: Callable[[T, Case], None]
    ) -> None:
        menu.addSeparator()
        for text, value in options.items():
            action = menu.addAction(
                text, partial(self._session.run_command, partial(command, value))
            )
            action.setCheckable(True)
            action.setChecked(value == current)


def _set_p16(is_positive: bool | None, case: Case) -> None:
    if tumour := case.clinical.tumour:
        case.set_tumour(replace(tumour, p16=is_positive))


def _set_edition(edition: int, case: Case) -> None:
    case.set_n_category(case.clinical.n_category, edition)


def _set_n_category(name: str | None, case: Case) -> None:
    # The prefix keeps a clinical category from becoming pathological if the intent changes.
    prefix = "c" if case.clinical.intent is Intent.DEFINITIVE else ""
    case.set_n_category(name and prefix + name)
