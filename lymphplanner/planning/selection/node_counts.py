"""Lymph-node counts from a neck dissection, as findings and as evidence for the risk model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.planning.clinical import Burden, Clinical, Intent, format_levels
from lymphplanner.risk.findings import ExtraFinding, Findings, Modality, Status
from lymphplanner.risk.level_mapping import ModelLevel


def merge_stated_counts(clinical: Clinical, counts: Mapping[Level, NodeCount]) -> Clinical:
    """Return `clinical` with `counts` that were entered together with it.

    Raises `InputError` if `counts` contradict its pathology findings or its number of nodes.
    """
    findings = clinical.findings or Findings()
    for level, count in counts.items():
        opposite = Status.NEGATIVE if count.positive else Status.POSITIVE
        if findings.get_status(level, Modality.PATHOLOGY) is opposite:
            raise InputError(f"{level} is {opposite.value} on pathology, but its count is {count}.")
    counted = replace_counts(clinical, counts)
    for side, burden in clinical.burdens.items():
        if burden.several is False and counted.burdens[side].several:
            raise InputError(f"One {side.name.lower()} node is stated, but several are counted.")
    return counted


def replace_counts(clinical: Clinical, counts: Mapping[Level, NodeCount]) -> Clinical:
    """Return `clinical` with its node counts replaced by `counts`.

    The counted levels become dissected, and positive if they have a positive node. Raises
    `InputError` unless `clinical` is post-operative and has findings.
    """
    if clinical.intent is not Intent.POST_OPERATIVE:
        raise InputError("Node counts belong to a post-operative case.")
    if clinical.findings is None:
        raise InputError("First name the levels that were positive on imaging, or confirm none.")
    # Replacing or removing a count also removes the level's pathology finding.
    replaced = {*counts, *dict(clinical.node_counts)}
    clinical = replace(
        clinical,
        findings=clinical.findings.with_status(replaced, Status.NOT_ASSESSED, Modality.PATHOLOGY),
        dissected=clinical.dissected | {*counts},
        node_counts=tuple(sorted(counts.items(), key=lambda item: item[0])),
    )
    burdens = dict(clinical.burdens)
    for side in Side:
        positive, burden = clinical.get_positive_levels(side), burdens.get(side, Burden())
        found = sum(counts[level].positive for level in positive & {*counts})
        if found > 1 or (found == len(positive) == 1 and burden.several is None):
            burdens[side] = replace(burden, several=found > 1)
    return replace(clinical, burdens=burdens)


def weight_findings(clinical: Clinical, findings: Findings) -> Findings:
    """Return `findings` for the risk model, with the sensitivity of each negative level derived
    from its node count in `clinical`.
    """
    negative = [
        level
        for level in _get_node_counts(clinical)
        if findings.get_status(level, Modality.PATHOLOGY) is Status.NEGATIVE
    ]
    findings = findings.with_status(negative, Status.NOT_ASSESSED, Modality.PATHOLOGY)
    for level, examined, miss_probability in iterate_negative_levels(clinical):
        if miss_probability < 1:
            contour_level = max(level.contours)
            findings = findings.with_extra(
                ExtraFinding(f"0/{examined} nodes", contour_level, False, 1 - miss_probability, 1)
            )
    return findings


def iterate_negative_levels(clinical: Clinical) -> Iterator[tuple[ModelLevel, int, float]]:
    """Yield each counted negative level (I to V) in `clinical`, its number of examined nodes,
    and its false-negative probability, which is 1 if the level was partly dissected.
    """
    counts, findings, tumour = (
        _get_node_counts(clinical),
        clinical.findings or Findings(),
        clinical.tumour,
    )
    if not counts:
        return
    from lymphplanner.nodes.staging.parameter_sets import load_neck_level_parameters

    for side in Side:
        with_midline = tumour is None or tumour.is_ipsilateral(side)
        for name, fitted in load_neck_level_parameters().levels.items():
            level = ModelLevel(name, side)
            parts = {
                part
                for part in level.contours | level.extension_contours
                if part.side or with_midline
            }
            results = {part: findings.get_status(part, Modality.PATHOLOGY) for part in parts}
            if not parts & {*counts} or Status.POSITIVE in results.values():
                continue
            examined = sum(counts[part].examined for part in parts & {*counts})
            is_fully_dissected = all(
                part in counts or results[part] is Status.NEGATIVE
                for part in level.contours
                if part.side
            )
            yield (
                level,
                examined,
                fitted.spread.compute_miss_probability(examined) if is_fully_dissected else 1.0,
            )


def list_evidence_notes(clinical: Clinical) -> Iterator[str]:
    """Yield a note on how each node count and extra finding in `clinical` affects the risks."""
    for level, examined, miss_probability in iterate_negative_levels(clinical):
        if miss_probability < 1:
            missed = f"{miss_probability:.0%} of involved levels"
            yield f"{level}: {examined} negative nodes miss {missed}."
        elif examined:
            parts = format_levels(part for part in level.contours if part.side)
            yield f"{level}: the negative nodes do not lower the risk without counts for {parts}."
    for extra in clinical.findings.extras if clinical.findings else ():
        yield (
            f"{extra.level}: {'positive' if extra.positive else 'negative'} by {extra.name} "
            f"(sensitivity {extra.sensitivity:.0%}, specificity {extra.specificity:.0%})."
        )


def _get_node_counts(clinical: Clinical) -> dict[Level, NodeCount]:
    return dict(clinical.node_counts) if clinical.intent is Intent.POST_OPERATIVE else {}
