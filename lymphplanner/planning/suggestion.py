"""Level combinations from the tumour and the findings. Uses no image."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Clinical, Intent, format_levels
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.protocol import Condition
from lymphplanner.planning.selection.burden import find_laterality_warning, resolve_side_burdens
from lymphplanner.planning.selection.combinations import (
    DEFAULT,
    GUIDELINE,
    ONE_SIDED,
    RISK_ADAPTED,
    WHOLE_NECK,
    LevelCombination,
    Suggestion,
)
from lymphplanner.planning.selection.guideline import Guideline, apply_protocol
from lymphplanner.planning.selection.n_category import (
    derive_n_category,
    find_category_contradiction,
)
from lymphplanner.planning.selection.node_counts import list_evidence_notes, weight_findings
from lymphplanner.planning.selection.questions import (
    iterate_unstated_inputs,
    list_protocol_questions,
)
from lymphplanner.planning.selection.risk_rules import (
    CONSIDER_RISK,
    TREAT_RISK,
    find_level_risks,
    find_withholding_reason,
    may_exceed_evidence,
    select_by_risk,
)
from lymphplanner.risk.assessment import Assessment
from lymphplanner.risk.findings import Findings, Status


def suggest(clinical: Clinical, policy: Policy | None = None) -> Suggestion:
    """Apply the protocol and the risk model of `policy` (by default, this installation's) to
    `clinical`, and return the risks and the combinations.

    Raises `InputError` if `clinical.tumour` or `clinical.findings` is None, or if the findings
    contradict `clinical.n_category`.
    """
    if contradiction := find_category_contradiction(clinical):
        raise InputError(contradiction)
    return build_suggestion(clinical, policy or Policy.load())


def build_suggestion(clinical: Clinical, policy: Policy) -> Suggestion:
    """As `suggest`, but ignore a contradicted N category, which a saved case can have."""
    tumour, findings, protocol = clinical.tumour, clinical.findings, policy.protocol
    if tumour is None or findings is None:
        raise InputError("State the tumour, and name the positive levels or confirm none.")
    n_category = derive_n_category(clinical)
    guideline = apply_protocol(protocol, tumour, clinical)
    assessment = policy.risk_model.assess(
        tumour, weight_findings(clinical, findings), n_category=int(n_category.candidates[0][1])
    )
    exempt = guideline.no_elective_neck if guideline else None
    required = {
        **dict.fromkeys(clinical.operated_levels, "dissected"),
        **dict.fromkeys(findings.equivocal, "equivocal"),
        **dict.fromkeys(findings.positive, "positive"),
    }

    def build_combination(
        name: str, title: str, inside: Mapping[Level, str], outside: str
    ) -> LevelCombination:
        reasons = dict.fromkeys(ALL_LEVELS, outside) | dict(inside) | required
        levels = frozenset({*inside, *required})
        residual = assessment.residual(levels) if assessment else None
        return LevelCombination(name, title, levels, reasons, residual)

    elective = guideline.reasons if guideline else {}
    outside = exempt or ("not in the guideline" if guideline else "no guideline: choose by hand")
    risks = {
        level: risk
        for level, risk in find_level_risks(None if exempt else assessment).items()
        if level not in elective and level not in required
    }
    risk_reasons = {level: _format_risk_reason(risk, outside) for level, risk in risks.items()}
    high_risk = {level: risk_reasons[level] for level in risks if risks[level] >= TREAT_RISK}
    consider = frozenset(level for level in risks if CONSIDER_RISK <= risks[level] < TREAT_RISK)
    default = build_combination(DEFAULT, "Default", {**elective, **high_risk}, outside)
    combinations = [replace(default, reasons={**default.reasons, **risk_reasons})]
    if guideline:
        combinations.append(build_combination(GUIDELINE, "Guideline", elective, outside))
    if guideline and guideline.one_sided:
        ipsilateral_reasons = {
            k: v for k, v in elective.items() if k.side in (tumour.laterality.side, None)
        }
        combinations.append(
            build_combination(
                ONE_SIDED, "Guideline, one side", ipsilateral_reasons, guideline.one_sided
            )
        )
    if guideline and guideline.whole_neck:
        whole_neck = {**guideline.whole_neck, **elective}
        combinations.append(build_combination(WHOLE_NECK, "Whole neck", whole_neck, outside))
    adapted, withheld = None, {}
    if assessment and (limit := find_withholding_reason(clinical)):
        withheld[RISK_ADAPTED] = f"Risk-adapted is withheld: its evidence does not cover {limit}."
    elif assessment and exempt:
        combinations.append(build_combination(RISK_ADAPTED, "Risk-adapted", {}, exempt))
    elif assessment:
        adapted = select_by_risk(tumour, clinical, assessment, policy.thresholds)
        levels, reasons = adapted.levels, adapted.reasons
        combinations.append(
            LevelCombination(RISK_ADAPTED, "Risk-adapted", levels, reasons, adapted.residual)
        )

    questions = list_protocol_questions(protocol, tumour, clinical, guideline)
    unanswered = (
        *iterate_unstated_inputs(protocol, tumour, clinical, guideline, has_risks=bool(assessment)),
        *(question for question in questions if clinical.get_answer(question.key) is None),
    )
    assumed = list(_list_assumptions(clinical, findings, unanswered))
    if adapted and may_exceed_evidence(clinical):
        assumed.append("Risk-adapted holds only without extranodal extension or a node over 60 mm.")
    notes = (
        *filter(None, [find_laterality_warning(clinical)]),
        *_list_notes(tumour, clinical, guideline, assessment, default),
        *([f"Consider {format_levels(consider)}: risk of 5-10 %."] if consider else ()),
        *withheld.values(),
        *(
            f"{extension.reason}: the targets repeat its top outline "
            f"up to the top of {extension.up_to}."
            for extension in protocol.find_cranial_extensions(tumour)
        ),
        *(list_evidence_notes(clinical) if assessment else ()),
    )
    return Suggestion(
        assessment=assessment,
        combinations={combination.name: combination for combination in combinations},
        adapted=adapted,
        questions=questions,
        assumed=tuple(assumed),
        notes=notes,
        n_category=n_category,
        unanswered=unanswered,
        consider=consider,
        withheld=withheld,
    )


def _format_risk_reason(risk: float, outside: str) -> str:
    text = f"risk {100 * risk:.1f} %"
    if risk >= TREAT_RISK:
        return f"{text}, at or above {100 * TREAT_RISK:g} %"
    return f"consider: {text}, {outside}" if risk >= CONSIDER_RISK else f"{outside}; {text}"


def _list_assumptions(
    clinical: Clinical, findings: Findings, unanswered: tuple[Condition, ...]
) -> Iterator[str]:
    negative = {modality for modality, _, status in findings.entries if status is Status.NEGATIVE}
    if scans := [m.value for m in findings.modalities if m.is_imaging and m in negative]:
        yield f"Levels that are not marked were imaged ({', '.join(scans)}) and are negative."
    for burden in resolve_side_burdens(clinical).values():
        yield from burden.assumed
    yield from (question.if_unanswered for question in unanswered if question.if_unanswered)
    if clinical.intent is Intent.DEFINITIVE:
        yield "The intent is definitive."
    elif not clinical.dissected:
        assumed_levels = format_levels(clinical.operated_levels)
        yield f"The dissected levels were not stated; taken as: {assumed_levels}."


def _list_notes(
    tumour: Tumour,
    clinical: Clinical,
    guideline: Guideline | None,
    assessment: Assessment | None,
    default: LevelCombination,
) -> Iterator[str]:
    if guideline is None:
        yield f"The protocol does not cover {tumour.site}: choose the levels by hand."
    elif guideline.no_elective_neck:
        yield f"No elective neck: {guideline.no_elective_neck}."
    elif guideline.one_sided:
        yield f"One side alone is a guideline option: {guideline.one_sided}."
    if assessment is None:
        yield f"There is no risk model for {tumour.site}."
    if clinical.intent is Intent.POST_OPERATIVE:
        yield "After surgery, the default is a starting point: the guideline and the dissection."
    if default.manual_levels:
        yield f"Draw by hand: {format_levels(default.manual_levels)}."
