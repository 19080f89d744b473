"""Evaluation of a protocol's rules for each side of the neck."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from lymphplanner.anatomy.levels import MIDLINE_NAMES, PAIRED_NAMES, Level, Side
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.planning.clinical import P16_NEGATIVE, Clinical, Intent, make_side_key
from lymphplanner.planning.protocol import Condition, Protocol, Rule, SideCategory
from lymphplanner.planning.selection.burden import SideBurden, resolve_side_burdens

_MIDLINE_SITE_CODES = ("C01", "C05.1", "C10.0", "C10.3", "C13.0", "C13.2")
_MIDLINE_CONDITIONS = ("posterior-wall", "tongue-base", "near-midline")
"""These sites and conditions drain to both sides, whichever side the tumour is on."""


@dataclass(frozen=True)
class Guideline:
    """The result of applying a protocol to one patient."""

    reasons: Mapping[Level, str]
    """The elective levels, each with the citation of the first rule that adds it."""
    no_elective_neck: str | None = None
    """The citation that exempts the neck from elective treatment, if any."""
    one_sided: str | None = None
    """The citation that permits ipsilateral-only treatment, if any."""
    whole_neck: Mapping[Level, str] = field(default_factory=dict)
    """The levels of the whole-neck option, with their citations; empty if there is none."""


@dataclass(frozen=True)
class _SideFindings:
    """The inputs of the rules for one side. A midline level's finding applies to both sides."""

    side: Side
    ipsilateral: bool
    burden: SideBurden | None
    positive: frozenset[str]
    equivocal: frozenset[str]
    not_imaged: frozenset[str]

    @property
    def burden_row(self) -> SideCategory:
        return self.burden.burden_row if self.burden else "N0"


def apply_protocol(protocol: Protocol, tumour: Tumour, clinical: Clinical) -> Guideline | None:
    """Return the elective levels of `protocol` for `tumour` and `clinical`, or None if it does
    not cover the tumour's site.
    """
    if not protocol.covers_site(tumour.site):
        return None
    has_stated_spread = any(
        rule.condition
        and clinical.get_answer(rule.condition)
        and not rule.positive
        and rule.applies_to(tumour.site, tumour.t_category)
        for rule in protocol.rules
    )
    if not clinical.positive_levels and not clinical.equivocal_levels and not has_stated_spread:
        for entry in protocol.no_elective_neck:
            if entry.applies_to(tumour.site, tumour.t_category) and _is_present(
                entry.condition, clinical
            ):
                return Guideline({}, no_elective_neck=protocol.format_citation(entry))
    necks = _collect_side_findings(tumour, clinical)
    return Guideline(
        _apply_rules(protocol, protocol.rules, tumour, clinical, necks),
        one_sided=_cite_one_sided_option(protocol, tumour, clinical, necks),
        whole_neck=_apply_rules(protocol, protocol.whole_neck, tumour, clinical, necks),
    )


def is_lateralised(tumour: Tumour, clinical: Clinical) -> bool:
    """Return whether `tumour` is known to lie on one side, away from the midline structures.

    An unstated crossing does not count as lateralised, except for an unknown primary.
    """
    crosses = bool(tumour.crosses_midline) if tumour.site.code == "C80" else tumour.crosses_midline
    return (
        crosses is False
        and tumour.site.code not in _MIDLINE_SITE_CODES
        and not any(map(clinical.get_answer, _MIDLINE_CONDITIONS))
    )


def changes_guideline(protocol: Protocol, alternative: Clinical, result: Guideline | None) -> bool:
    """Return whether `alternative` gives other levels or another one-sided option than `result`."""
    tumour = alternative.tumour
    other = apply_protocol(protocol, tumour, alternative) if tumour else None
    if other is None or result is None:
        return False
    return (other.reasons.keys(), other.one_sided) != (result.reasons.keys(), result.one_sided)


def find_decisive_conditions(
    protocol: Protocol, tumour: Tumour, clinical: Clinical, result: Guideline | None
) -> tuple[Condition, ...]:
    """Return the questions of `protocol` whose opposite answer would change the levels or the
    one-sided option in `result`.
    """
    if result is None or result.no_elective_neck:
        return ()
    site, t_category = tumour.site, tumour.t_category
    keys = {
        *(rule.condition for rule in protocol.rules if rule.applies_to(site, t_category)),
        *(
            each.condition
            for each in protocol.no_elective_neck
            if each.applies_to(site, t_category)
        ),
        *(
            key
            for each in protocol.one_sided
            if each.applies_to(site, t_category)
            for key in each.unless
        ),
    } - {P16_NEGATIVE}

    def is_decisive(question: Condition) -> bool:
        answers = {**clinical.conditions, question.key: not clinical.get_answer(question.key)}
        return changes_guideline(protocol, replace(clinical, conditions=answers), result)

    return tuple(
        question
        for condition in protocol.conditions
        if condition.key in keys
        for question in protocol.expand_condition(condition)
        if is_decisive(question)
    )


def _collect_side_findings(tumour: Tumour, clinical: Clinical) -> list[_SideFindings]:
    burdens, positive, equivocal = (
        resolve_side_burdens(clinical),
        clinical.positive_levels,
        clinical.equivocal_levels,
    )
    entries = clinical.findings.entries if clinical.findings else ()
    imaged = {level for modality, level, _ in entries if modality.is_imaging}
    return [
        _SideFindings(
            side,
            tumour.is_ipsilateral(side),
            burdens.get(side),
            frozenset(level.name for level in positive if level.side is not side.opposite_side),
            frozenset(level.name for level in equivocal if level.side is not side.opposite_side),
            frozenset(name for name in PAIRED_NAMES if Level(name, side) not in imaged),
        )
        for side in Side
    ]


def _apply_rules(
    protocol: Protocol,
    rules: Iterable[Rule],
    tumour: Tumour,
    clinical: Clinical,
    necks: list[_SideFindings],
) -> dict[Level, str]:
    bilateral = necks[0].positive & necks[1].positive
    reasons: dict[Level, str] = {}
    for rule in rules:
        if (
            rule.applies_to(tumour.site, tumour.t_category)
            and (not rule.after_surgery or clinical.intent is Intent.POST_OPERATIVE)
            and _is_empty_or_intersects(rule.positive_on_both_sides, bilateral)
        ):
            for neck in necks:
                if _matches_rule(neck, rule, tumour, clinical):
                    for name in rule.add:
                        level = Level(name, None if name in MIDLINE_NAMES else neck.side)
                        reasons.setdefault(level, protocol.format_citation(rule))
    return reasons


def _matches_rule(neck: _SideFindings, rule: Rule, tumour: Tumour, clinical: Clinical) -> bool:
    burden, size_mm = neck.burden, rule.larger_than_mm
    matches_side = {
        "each": True,
        "ipsilateral": neck.ipsilateral,
        "contralateral": not neck.ipsilateral,
        "ipsilateral-or-crossing": neck.ipsilateral or tumour.crosses_midline is not False,
    }[rule.side]
    return (
        matches_side
        and _is_present(rule.condition, clinical, neck.side)
        and _is_empty_or_intersects(rule.not_imaged, neck.not_imaged)
        and (not rule.burden or neck.burden_row in rule.burden)
        and _is_empty_or_intersects(rule.positive, neck.positive)
        and _is_empty_or_intersects(rule.equivocal, neck.equivocal)
        and (size_mm is None or (burden is not None and burden.largest_mm > size_mm))
        and (not rule.extranodal or (burden is not None and burden.extranodal))
    )


def _cite_one_sided_option(
    protocol: Protocol, tumour: Tumour, clinical: Clinical, necks: list[_SideFindings]
) -> str | None:
    if not is_lateralised(tumour, clinical):
        return None
    ipsilateral, contralateral = necks if necks[0].ipsilateral else necks[::-1]
    if (
        contralateral.positive
        or contralateral.equivocal
        or contralateral.not_imaged
        or (ipsilateral.positive and ipsilateral.equivocal)
    ):
        return None
    for entry in protocol.one_sided:
        if (
            entry.applies_to(tumour.site, tumour.t_category)
            and ipsilateral.burden_row in entry.burden
            and not (entry.single_node and ipsilateral.burden and ipsilateral.burden.several)
            and not any(map(clinical.get_answer, entry.unless))
        ):
            return protocol.format_citation(entry)
    return None


def _is_present(condition: str | None, clinical: Clinical, side: Side | None = None) -> bool:
    """Return whether `condition` is None or answered with yes, for `side` if it is given."""
    if condition is None:
        return True
    answer = clinical.conditions.get(make_side_key(condition, side)) if side else None
    return bool(clinical.get_answer(condition) if answer is None else answer)


def _is_empty_or_intersects(required: tuple[str, ...], present: frozenset[str]) -> bool:
    return not required or not present.isdisjoint(required)
