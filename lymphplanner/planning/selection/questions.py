"""The questions that matter for one patient, and what is assumed until they are answered."""

from collections.abc import Iterator
from dataclasses import replace

from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.planning.clinical import P16_NEGATIVE, Burden, Clinical, Intent
from lymphplanner.planning.protocol import Condition, Protocol
from lymphplanner.planning.selection.burden import resolve_side_burdens
from lymphplanner.planning.selection.guideline import (
    Guideline,
    changes_guideline,
    find_decisive_conditions,
)

CROSSES_MIDLINE, EXTRANODAL = "crosses-midline", "ene"


def list_protocol_questions(
    protocol: Protocol, tumour: Tumour, clinical: Clinical, guideline: Guideline | None
) -> tuple[Condition, ...]:
    """Return the questions of `protocol` that affect `guideline`, are answered with yes, or
    belong to the intent.
    """
    decisive = find_decisive_conditions(protocol, tumour, clinical, guideline)
    return tuple(
        question
        for condition in protocol.conditions
        for question in protocol.expand_condition(condition)
        if question in decisive
        or clinical.conditions.get(question.key)
        or (clinical.intent is Intent.POST_OPERATIVE and question.ask_after_surgery)
    )


def iterate_unstated_inputs(
    protocol: Protocol,
    tumour: Tumour,
    clinical: Clinical,
    guideline: Guideline | None,
    *,
    has_risks: bool,
) -> Iterator[Condition]:
    """Yield a question for each unstated input that affects the risks, the levels or the stage."""
    lateral = replace(clinical, tumour=replace(tumour, crosses_midline=False))
    if tumour.crosses_midline is None and (
        has_risks or changes_guideline(protocol, lateral, guideline)
    ):
        averaging = "the risks are averaged over its frequency, and " * has_risks
        yield Condition(
            CROSSES_MIDLINE,
            "Does the tumour cross the midline?",
            f"A midline crossing is not stated: {averaging}the tumour counts as not lateralised.",
        )
    if tumour.p16 is None and tumour.site.is_staged_by_p16 and clinical.positive_levels:
        yield Condition(
            P16_NEGATIVE,
            "Is the tumour p16-negative?",
            "The p16 status is not stated, so the N category is read by either table.",
        )
    if any(
        burden.extranodal and clinical.burdens.get(side, Burden()).extranodal is None
        for side, burden in resolve_side_burdens(clinical).items()
    ):
        # The burden of each side lists this assumption.
        yield Condition(EXTRANODAL, "Is there extranodal extension?", "")
