"""Text formatting of risks and levels, shared by the command line, the window and the report."""

from collections.abc import Iterable

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.risk.assessment import Assessment, Estimate
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.level_mapping import ModelLevel


def format_percent(probability: float) -> str:
    """Format `probability` as a percentage without a sign, clamped to "<0.1" and ">99"."""
    value = 100 * probability
    if not 0.1 <= value <= 99:
        return "<0.1" if value < 0.1 else ">99"
    return f"{value:.1f}" if value < 9.95 else f"{value:.0f}"


def format_estimate(estimate: Estimate) -> str:
    """Format `estimate` as a percentage with its interval, such as "12 % (8.1-17)"."""
    risk, low, high = map(format_percent, (estimate.risk, estimate.low, estimate.high))
    return f"{risk} % ({low}-{high})"


def format_level_risk(assessment: Assessment | None, level: Level) -> str:
    """Format the risk of `level` in `assessment`, or state why it has none."""
    estimate = assessment.level(level) if assessment else None
    if assessment is None or estimate is None:
        return "no risk model"
    if level in assessment.findings.positive:
        return "taken as involved"
    return format_estimate(estimate) + ("" if assessment.is_validated(level) else " unvalidated")


def list_sublevel_risks(assessment: Assessment | None, level: Level) -> list[tuple[str, str]]:
    """Return the name and formatted risk of each sublevel inside the contour `level`.

    Only level II has any: the other sublevels are contours themselves.
    """
    estimates = assessment.sublevels if assessment else {}
    return [
        (str(sublevel), format_estimate(estimates[sublevel]))
        for sublevel in ModelLevel(level.name, level.side).sublevels
        if level.name == "II" and sublevel in estimates
    ]


def format_model_inputs(assessment: Assessment) -> str:
    """Format the averaged and applied inputs of `assessment`, and those that its model ignores."""
    sentences = []
    if (probability := assessment.crossing_probability) is not None:
        sentences.append(f"Midline crossing is averaged: {probability:.0%} of such tumours cross.")
    if Covariate.N3 in assessment.applied_covariates:
        sentences.append("N3 is included.")
    sentences.append(f"Not used by the model: {', '.join(assessment.unused_inputs)}.")
    return " ".join(sentences).replace("%", " %")


def format_residual_risk(assessment: Assessment | None, treated: frozenset[Level]) -> str:
    """Format the residual risk outside `treated`, with the levels that `assessment` includes and
    omits.
    """
    if assessment is None:
        return "Risk in the untreated neck: no risk model."
    spared = ", ".join(map(str, assessment.find_spared_levels(treated)))
    text = "Every level that the risk model covers is treated."
    if spared:
        text = f"Risk in the untreated {spared}: {format_estimate(assessment.residual(treated))}."
    left_out = assessment.find_unmodelled_levels(treated)
    return (
        f"{text} Untreated, with no figure: {format_level_pairs(left_out)}." if left_out else text
    )


def format_level_pairs(levels: Iterable[Level]) -> str:
    """Format `levels` as a list, in which a name without a side denotes both sides."""
    present = set(levels)
    names = (
        level.name if {Level(level.name, side) for side in Side} <= present else str(level)
        for level in sorted(present)
    )
    return ", ".join(dict.fromkeys(names))
