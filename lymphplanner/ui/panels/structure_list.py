"""The list of targets and structures: colour, visibility, volume, review state and warnings."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from lymphplanner.anatomy.levels import Side
from lymphplanner.planning.structures.structure import LEVEL_BY_NAME, Origin, Role, Structure
from lymphplanner.ui import theme
from lymphplanner.ui.formatting import capitalize_first, format_structure_title
from lymphplanner.ui.icons import load_icon
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.outline_layers import APPEARANCE_CHANGES, get_structure_colour
from lymphplanner.ui.widgets import create_colour_icon, format_tooltip

if TYPE_CHECKING:
    from lymphplanner.planning.snapshot import CaseSnapshot

VISIBILITY_COLUMN, NAME_COLUMN, VOLUME_COLUMN, WARNING_COLUMN, REVIEW_COLUMN = range(5)
_ROW_SIZE = QSize(20, 18)
_TARGETS, _MANUAL, _ORGANS, _IMPORTED = "Targets", "Made here", "Organs", "Imported"
_SIDE_GROUPS = {Side.RIGHT: "Right neck", Side.LEFT: "Left neck", None: "Midline"}
_GTVS, _PARTS = "GTVs", "Target parts"
_GROUPS = (_TARGETS, _PARTS, _GTVS, _MANUAL, *_SIDE_GROUPS.values(), _ORGANS, _IMPORTED)


@dataclass(frozen=True)
class _Row:
    group: str
    text: str
    colour: QColor
    volume_cc: float
    description: str
    visible: bool = True
    bold: bool = False
    warning: str = ""
    review: str = ""
    """The name of an icon."""


class StructureList(QTreeWidget):
    context_menu_requested = Signal(QPoint)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._by_risk = session, True
        self._rows: dict[str, _Row] = {}
        self.items_by_name: dict[str, QTreeWidgetItem] = {}
        self.setAccessibleName("Structures")
        self.setColumnCount(5)
        self.setHeaderHidden(True)
        self.setIndentation(0)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # Keeps the side suffix visible.
        self.setUniformRowHeights(True)
        self.setExpandsOnDoubleClick(False)
        self.setIconSize(QSize(14, 14))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header = self.header()
        header.setMinimumSectionSize(16)
        header.setStretchLastSection(False)
        header.setSectionResizeMode(NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        for column, width in (
            (VISIBILITY_COLUMN, 22),
            (VOLUME_COLUMN, self.fontMetrics().horizontalAdvance("88888 cc") + 8),
            (WARNING_COLUMN, 18),
            (REVIEW_COLUMN, 20),
        ):
            header.resizeSection(column, width)
        self.groups = {name: QTreeWidgetItem(self, ["", name]) for name in _GROUPS}
        for group in self.groups.values():
            group.setFlags(Qt.ItemFlag.ItemIsEnabled)
            group.setSizeHint(VISIBILITY_COLUMN, _ROW_SIZE)
            group.setExpanded(group is not self.groups[_PARTS])
            group.setForeground(NAME_COLUMN, QColor(theme.MUTED))
            for column in range(5):
                group.setBackground(column, QColor(theme.PANEL))
        self.itemExpanded.connect(self.update_rows)
        self.itemCollapsed.connect(self.update_rows)
        self.itemClicked.connect(self._handle_click)
        self.itemActivated.connect(self._handle_click)
        self.customContextMenuRequested.connect(self._request_context_menu)
        session.subscribe_to_changes(self, APPEARANCE_CHANGES, self.update_rows)
        session.active_changed.connect(self._select_active_row)
        session.derived_changed.connect(self.update_rows)

    def set_colour_by_risk(self, by_risk: bool) -> None:
        self._by_risk = by_risk
        self.update_rows()

    def update_rows(self) -> None:
        rows = self._build_rows() if self._session.case else {}
        if [(n, r.group) for n, r in rows.items()] != [(n, r.group) for n, r in self._rows.items()]:
            scroll_position = self.verticalScrollBar().value()
            for group in self.groups.values():
                group.takeChildren()
            self.items_by_name = {n: QTreeWidgetItem(self.groups[r.group]) for n, r in rows.items()}
            self._rows = {}
            self.verticalScrollBar().setValue(scroll_position)
        for name, row in rows.items():
            if row != self._rows.get(name):
                _populate_item(self.items_by_name[name], name, row, self._rows.get(name))
        self._rows = rows
        for title, group in self.groups.items():
            members = [row for row in rows.values() if row.group == title]
            self._update_group_title(group, title)
            if group.isHidden() == bool(members):  # `setHidden` always repaints the whole list.
                group.setHidden(not members)
            group_icon = _get_visibility_icon(any(row.visible for row in members))
            if (
                group_icon.cacheKey() != group.icon(VISIBILITY_COLUMN).cacheKey()
            ):  # `setIcon` always repaints.
                group.setIcon(VISIBILITY_COLUMN, group_icon)
        self._select_active_row()

    def _update_group_title(self, group: QTreeWidgetItem, title: str) -> None:
        group.setText(NAME_COLUMN, title if group.isExpanded() else f"{title}…")

    def _select_active_row(self) -> None:
        active = self.items_by_name.get(self._session.active_name or "")
        if active is None:
            self.clearSelection()
        elif not active.isSelected():
            self.setCurrentItem(active, NAME_COLUMN)

    def _build_rows(self) -> dict[str, _Row]:
        case, rows = self._session.open_case.snapshot(), {}
        for target in self._session.derived.targets:
            fractions = f" in {target.fraction_count} fractions" if target.fraction_count else ""
            rows[target.name] = _Row(
                _TARGETS if target.is_final else _PARTS,
                case.policy.get_export_name(target.name) + " (edited)" * target.is_edited,
                QColor(*target.colour_rgb),
                target.mask.volume_cc,
                f"{target.dose_gy:g} Gy{fractions}: {target.description}",
                self._session.is_visible(target.name),
            )
        doses_gy = self._get_doses_gy()
        return rows | {
            name: self._build_structure_row(case, structure, doses_gy.get(name))
            for name, structure in case.structures.items()
            if name not in rows
        }

    def _get_doses_gy(self) -> dict[str, float]:
        """Return the dose of each selected level and each structure with a dose level, by name."""
        from lymphplanner.planning.targets.dose_levels import resolve_requested_doses_gy

        snapshot = self._session.open_case.snapshot()
        requested = resolve_requested_doses_gy(snapshot.state)
        doses_gy = {name: dose for name, dose in requested.items() if name not in LEVEL_BY_NAME}
        return doses_gy | {level.roi_name: dose for level, dose in snapshot.level_doses_gy.items()}

    def _build_structure_row(
        self, case: CaseSnapshot, structure: Structure, dose_gy: float | None
    ) -> _Row:
        level = structure.level
        if level is not None:
            group = _SIDE_GROUPS[level.side]
        else:
            group = (
                _IMPORTED
                if structure.read_only
                else _ORGANS
                if structure.predicted_mask
                else _MANUAL
            )
        exported = f"Exported as {case.policy.get_export_name(structure.name)}"
        description = (
            f"{capitalize_first(structure.role.value)}, {structure.origin.value}."
            f" {exported if structure.exported else 'Not exported'}."
        )
        text = format_structure_title(structure) + (f" · {dose_gy:g} Gy" if dose_gy else "")
        text += " (edited)" * (structure.origin is Origin.EDITED)
        text += " (avoided)" * (structure.name in case.state.adjustments.avoided)
        return _Row(
            _GTVS if structure.role in (Role.NODAL_GTV, Role.PRIMARY_GTV) else group,
            text,
            get_structure_colour(case, structure, by_risk=self._by_risk),
            structure.mask.volume_cc,
            description,
            structure.name not in case.hidden,
            bold=level is not None and level in case.selected,
            warning="\n".join(structure.flags),
            review="locked"
            if structure.read_only
            else "reviewed"
            if structure.reviewed
            else "draft",
        )

    def _handle_click(self, item: QTreeWidgetItem, column: int) -> None:
        case, name = self._session.open_case, item.data(NAME_COLUMN, Qt.ItemDataRole.UserRole)
        if column == VISIBILITY_COLUMN:
            names = [
                member_name
                for member_name, member in self.items_by_name.items()
                if item in (member, member.parent())
            ]
            visible = not any(map(self._session.is_visible, names))
            for member_name in names:
                self._session.set_visible(member_name, visible)
        elif name is None:
            item.setExpanded(not item.isExpanded())
        elif column == REVIEW_COLUMN and self._rows[name].review in ("draft", "reviewed"):
            case.set_reviewed(name, not case.structures[name].reviewed)
        else:
            self._session.set_visible(name, True)
            self._session.activate_structure(name, reveal=True)
            if column == WARNING_COLUMN and self._rows[name].warning:
                self._session.show_message(self._rows[name].warning, is_warning=True)

    def _request_context_menu(self, position: QPoint) -> None:
        item = self.itemAt(position)
        if item is not None and (name := item.data(NAME_COLUMN, Qt.ItemDataRole.UserRole)):
            self._session.activate_structure(name)
            self.context_menu_requested.emit(self.viewport().mapToGlobal(position))


def _get_visibility_icon(visible: bool) -> QIcon:
    return load_icon("shown", theme.MUTED) if visible else load_icon("hidden", theme.DISABLED)


def _populate_item(item: QTreeWidgetItem, name: str, row: _Row, previous: _Row | None) -> None:
    """Display `row` in `item`. A cell that is set is repainted, so skip those as in `previous`."""
    if previous is not None and replace(previous, colour=row.colour) == row:
        item.setIcon(NAME_COLUMN, create_colour_icon(row.colour))
        return
    item.setData(NAME_COLUMN, Qt.ItemDataRole.UserRole, name)
    item.setIcon(VISIBILITY_COLUMN, _get_visibility_icon(row.visible))
    item.setIcon(NAME_COLUMN, create_colour_icon(row.colour))
    item.setText(NAME_COLUMN, row.text)
    item.setToolTip(NAME_COLUMN, format_tooltip(f"{row.text}\n{row.description}"))
    font = item.font(NAME_COLUMN)
    font.setBold(row.bold)
    item.setFont(NAME_COLUMN, font)
    volume = f"{row.volume_cc:.{int(row.volume_cc < 10)}f} cc" if row.volume_cc else "empty"
    item.setText(VOLUME_COLUMN, volume)
    item.setForeground(VOLUME_COLUMN, QColor(theme.MUTED))
    item.setTextAlignment(
        VOLUME_COLUMN, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
    )
    item.setIcon(WARNING_COLUMN, load_icon("warning", theme.WARNING) if row.warning else QIcon())
    item.setToolTip(WARNING_COLUMN, format_tooltip(row.warning))
    colour, tooltip = {
        "reviewed": (theme.GOOD, "Reviewed. An edit clears this."),
        "draft": (theme.DISABLED, "A draft. Click when you have reviewed it."),
        "locked": (theme.DISABLED, "Imported, so read-only."),
    }.get(row.review, ("", ""))
    item.setIcon(REVIEW_COLUMN, load_icon(row.review, colour) if row.review else QIcon())
    item.setToolTip(REVIEW_COLUMN, tooltip)
