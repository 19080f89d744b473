"""Convert lists of levels and condition keywords into clinical data."""

import re
from dataclasses import replace

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import P16_NEGATIVE, Burden, Clinical, format_levels
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.questions import CROSSES_MIDLINE
from lymphplanner.risk.findings import Findings, Modality, Status

_EXTRANODAL_KEYS = ("ene", "ece", "extranodal", "extranodal-extension")


def build_findings(
    modality: Modality,
    *,
    positive: frozenset[Level],
    equivocal: frozenset[Level],
    not_assessed: frozenset[Level],
    dissected: frozenset[Level],
) -> Findings:
    """Return findings on `modality` in which every unlisted level is negative on imaging.

    On pathology, `dissected` levels that are not `positive` are negative. Raise `InputError` if a
    level is in more than one of `positive`, `equivocal` and `not_assessed`.
    """
    if duplicates := positive & equivocal | not_assessed & (positive | equivocal):
        raise InputError(f"Two different findings are given for {format_levels(duplicates)}.")
    imaging_modality = modality if modality.is_imaging else Modality.CT
    findings = (
        Findings.of(positive, modality)
        .with_status(equivocal, Status.EQUIVOCAL, imaging_modality)
        .with_status(not_assessed, Status.NOT_ASSESSED, imaging_modality)
    )
    if modality is Modality.PATHOLOGY:
        findings = findings.with_status(dissected - positive, Status.NEGATIVE, modality)
    return findings


def apply_condition(clinical: Clinical, keyword: str, policy: Policy) -> Clinical:
    """Return `clinical` with the condition `keyword` present, or absent for `no-KEYWORD`.

    `keyword` is a condition of `policy.protocol`, `crosses-midline`, `p16-negative`, or a name for
    extranodal extension. Raise `InputError` if it is unknown or contradicts `clinical`.
    """
    normalised = "-".join(re.split(r"[\s_\-]+", keyword.strip().casefold()))
    key = normalised.removeprefix("no-")
    is_present = key == normalised
    if key in _EXTRANODAL_KEYS:
        return _apply_extranodal_extension(clinical, is_present)
    if key == CROSSES_MIDLINE and clinical.tumour:
        if clinical.tumour.crosses_midline is (not is_present):
            raise InputError("A midline crossing is both stated and denied.")
        return replace(clinical, tumour=replace(clinical.tumour, crosses_midline=is_present))
    key = key if key == P16_NEGATIVE else policy.protocol.find_condition(key).key
    if key == P16_NEGATIVE and clinical.get_answer(key) is (not is_present):
        raise InputError("The p16 status is stated as both positive and negative.")
    return replace(clinical, conditions={**clinical.conditions, key: is_present})


def _apply_extranodal_extension(clinical: Clinical, is_present: bool) -> Clinical:
    if is_present and not clinical.positive_levels:
        raise InputError("Extranodal extension is stated, but no level is positive.")
    burdens = {
        side: clinical.burdens.get(side, Burden())
        for side in Side
        if clinical.get_positive_levels(side)
    }
    stated_values = {burden.extranodal for burden in burdens.values()}
    if stated_values == {False} if is_present else True in stated_values:
        raise InputError("Extranodal extension is both stated and denied.")
    updated_burdens = {
        side: replace(burden, extranodal=is_present)
        for side, burden in burdens.items()
        if burden.extranodal is None
    }
    return replace(clinical, burdens={**clinical.burdens, **updated_burdens})
