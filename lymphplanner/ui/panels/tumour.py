"""Step 1: tumour input. No field has a default, which could cause treatment of the wrong side."""

from PySide6.QtGui import QStandardItemModel

from lymphplanner.anatomy.tumour import SITES, Laterality, Site, SiteGroup, Tumour
from lymphplanner.planning.clinical import Intent
from lymphplanner.planning.undo.changes import Change
from lymphplanner.ui.formatting import capitalize_first
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.panels.staging_button import StagingButton
from lymphplanner.ui.panels.step_panel import StepPanel
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import SegmentedControl, ValueComboBox, create_label

_SIDES = {"Right": Laterality.RIGHT, "Central": Laterality.CENTRAL, "Left": Laterality.LEFT}


class TumourPanel(StepPanel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._displayed_tumour: Tumour | None = None
        self.intent = SegmentedControl(
            "Intent", {intent.value.capitalize(): intent for intent in Intent}
        )
        self.site = _create_site_combo_box()
        self.t_category = SegmentedControl("T category", {f"T{t}": t for t in range(5)})
        self.side = SegmentedControl("Side", _SIDES)
        self.midline = SegmentedControl("Crosses the midline", {"No": False, "Yes": True})
        self._fields: list[ValueComboBox | SegmentedControl] = [
            self.site,
            self.t_category,
            self.side,
            self.midline,
        ]
        self.staging = StagingButton(session)
        top = create_row(self.site, self.t_category)
        top.setStretch(0, 1)
        self.create_layout(
            "1  Tumour",
            [self.staging, self.intent],
            top,
            create_row(
                self.side, STRETCH, create_label("Crosses the midline", "muted"), self.midline
            ),
        )
        for field in self._fields:
            field.value_selected.connect(self._commit_tumour)
        self.intent.value_selected.connect(
            lambda intent: session.run_command(lambda case: case.set_intent(intent))
        )
        session.opened.connect(lambda: self._display_tumour(None))

    @property
    def missing_fields(self) -> list[str]:
        """The display names of the fields that have no value."""
        names = "the subsite", "the T category", "the side", "whether it crosses the midline"
        return [
            name for name, field in zip(names, self._fields, strict=True) if field.value is None
        ]

    def set_laterality(self, laterality: Laterality, crosses_midline: bool) -> None:
        self.side.set_value(laterality)
        self.midline.set_value(crosses_midline)
        self._commit_tumour()

    def update_controls(self) -> None:
        if (case := self.session.case) is not None:
            self.intent.set_value(case.clinical.intent)
            self.staging.update_controls(case.clinical)
            if case.clinical.tumour != self._displayed_tumour:
                self._display_tumour(case.clinical.tumour)

    def _display_tumour(self, tumour: Tumour | None) -> None:
        self._displayed_tumour = tumour
        self.site.set_value(tumour and tumour.site)
        self.t_category.set_value(tumour and tumour.t_category)
        self.side.set_value(tumour and tumour.laterality)
        self.midline.set_value(tumour and tumour.crosses_midline)
        self.midline.setEnabled(self.side.value is not Laterality.CENTRAL)

    def _commit_tumour(self) -> None:
        central = self.side.value is Laterality.CENTRAL
        if central or not self.midline.isEnabled():
            # "Central" implies "Yes". Clear that value when the side becomes left or right.
            self.midline.set_value(True if central else None)
        self.midline.setEnabled(not central)
        if self.missing_fields:
            self._displayed_tumour = None
            self.session.open_case.set_tumour(None)
            self.session.notify_change(Change.CLINICAL)
        else:
            site, t_category, laterality, crosses_midline = (each.value for each in self._fields)
            previous = self.session.open_case.clinical.tumour
            p16 = previous.p16 if previous and site.is_staged_by_p16 else None
            tumour = Tumour(site, t_category, laterality, crosses_midline, p16)
            if not self.session.run_command(lambda case: case.set_tumour(tumour)):
                self._display_tumour(previous)


def _create_site_combo_box() -> ValueComboBox:
    options: dict[str, Site | SiteGroup] = {}
    for site in SITES:
        options.setdefault(site.group.value.upper(), site.group)
        options[capitalize_first(str(site))] = site
    combo_box = ValueComboBox("Subsite", options)
    combo_box.setSizeAdjustPolicy(
        ValueComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
    )
    combo_box.view().setMinimumWidth(combo_box.view().sizeHintForColumn(0) + 24)
    model = combo_box.model()
    assert isinstance(model, QStandardItemModel)
    for index, value in enumerate(options.values()):
        model.item(index).setEnabled(isinstance(value, Site))
    return combo_box
