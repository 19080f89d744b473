"""Commands that change the clinical details of a case and its level overrides."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Burden, Clinical, format_levels
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.selection.n_category import find_category_contradiction, parse_n_category
from lymphplanner.planning.selection.overrides import LevelOverrides, MissingReasonError
from lymphplanner.planning.undo.store import StateStore
from lymphplanner.risk.findings import Findings, Modality, Status


class ClinicalEditor:
    """Edits `clinical` and `choice` in `store`. Each command is one undo record."""

    def __init__(self, store: StateStore) -> None:
        self._store = store

    def set_clinical(self, clinical: Clinical, label: str) -> None:
        """Replace all clinical details, and discard the overrides that `clinical` invalidates.

        A different intent also selects its default preset. `label` names the undo record. Raises
        `InputError` if the change makes the findings contradict the stated N category.
        """
        state = self._store.state
        contradiction = find_category_contradiction(clinical)
        if contradiction and contradiction != find_category_contradiction(state.clinical):
            raise InputError(contradiction, advice="Correct or clear the stated N category.")
        overrides, preset = (
            _discard_stale_overrides(state.overrides, state.clinical, clinical),
            state.preset,
        )
        if clinical.intent is not state.clinical.intent:
            preset = state.policy.get_default_preset(clinical.intent)
        action = f"{label}: {'; '.join(clinical.format_summary())}"
        state = replace(state, clinical=clinical, overrides=overrides, preset=preset)
        self._store.apply_change(label, state, action)

    def update_fields(self, label: str, **values: Any) -> None:
        """Replace the `Clinical` fields in `values`, as one undo record named `label`."""
        self.set_clinical(replace(self._store.state.clinical, **values), label)

    def set_tumour(self, tumour: Tumour | None) -> None:
        """Set `tumour`. Changing its site or side discards the stated N category."""
        clinical = self._store.state.clinical
        old = clinical.tumour
        keeps_category = old is None or (
            tumour is not None and (old.site, old.laterality) == (tumour.site, tumour.laterality)
        )
        n_category = clinical.n_category if keeps_category else None
        self.update_fields("Tumour", tumour=tumour, n_category=n_category)

    def set_findings(self, findings: Findings | None, label: str) -> None:
        """Replace the findings, as one undo record named `label`. None means not stated."""
        self.set_clinical(self._store.state.clinical.with_findings(findings), label)

    def set_finding(self, level: Level, status: Status, modality: Modality) -> None:
        """Set the `status` of `level` on `modality`. The first sets all other levels negative."""
        findings = self._store.state.clinical.findings or Findings.of((), modality)
        label = f"Mark {level} {status.value} on {modality.value}"
        self.set_findings(findings.with_status(level, status, modality), label)

    def set_burden(self, side: Side, burden: Burden) -> None:
        """Set the `burden` of `side`. Raises `InputError` if that side has no positive level."""
        clinical = self._store.state.clinical
        if burden != Burden() and not clinical.get_positive_levels(side):
            raise InputError(f"First mark a positive level on the {side.name.lower()}.")
        self.update_fields("Nodal burden", burdens={**clinical.burdens, side: burden})

    def set_n_category(self, category: str | None, edition: int | None) -> None:
        """State `category`, or with None derive it. A None `edition` keeps the current one."""
        self.update_fields(
            "N category",
            n_category=None if category is None else parse_n_category(category),
            edition=self._store.state.clinical.edition if edition is None else edition,
        )

    def set_condition(self, key: str, present: bool | None) -> None:
        """Answer the protocol condition `key`, or with `present=None` remove the answer."""
        state = self._store.state
        answers = {
            **state.clinical.conditions,
            state.policy.protocol.find_condition(key).key: present,
        }
        conditions = {name: answer for name, answer in answers.items() if answer is not None}
        self.update_fields("Condition", conditions=conditions)

    def select_levels(
        self, requested: str | Iterable[Level], suggestion: Suggestion, reason: str
    ) -> None:
        """Select `requested`: a combination in `suggestion`, named volumes or a list of levels.

        `reason` is recorded with the choice.
        """
        overrides = LevelOverrides.from_request(requested, suggestion)
        overrides = replace(overrides, combination_reason=reason.strip())
        levels = f": {format_levels(overrides.inclusions)}" if overrides.inclusions else ""
        action = f"Choose {overrides.name}{levels}" + (f" ({reason})" if reason else "")
        state = replace(self._store.state, overrides=overrides)
        self._store.apply_change("Choose levels", state, action)

    def override_level(self, level: Level, treat: bool, reason: str) -> None:
        """Include or exclude `level`. Raises `MissingReasonError` if a positive level is excluded
        and `reason` is blank."""
        state = self._store.state
        if not treat and level in state.clinical.positive_levels and not reason.strip():
            raise MissingReasonError(level)
        label = f"{'Tick' if treat else 'Untick'} {level}"
        action = f"{label}: {reason}" if reason else label
        state = replace(state, overrides=state.overrides.with_override(level, treat, reason))
        self._store.apply_change(label, state, action)


def _discard_stale_overrides(
    overrides: LevelOverrides, old: Clinical, new: Clinical
) -> LevelOverrides:
    """Discard all overrides if the tumour changed other than in p16, and the exclusions on each
    side that has a new positive or equivocal level, since they rest on earlier findings."""
    if old.tumour and replace(old.tumour, p16=new.tumour.p16 if new.tumour else None) != new.tumour:
        return LevelOverrides()
    added_levels = (new.positive_levels - old.positive_levels) | (
        new.equivocal_levels - old.equivocal_levels
    )
    sides = {level.side for level in added_levels} | ({None} if added_levels else set())
    return overrides.without_exclusions(
        level
        for level in overrides.inclusions
        if level.side in sides and level not in old.positive_levels
    )
