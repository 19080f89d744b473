"""Node classifier scores as findings for the risk model."""

from dataclasses import replace
from typing import TYPE_CHECKING

from lymphplanner.errors import InputError
from lymphplanner.planning.structures.nodes import NodeDescription
from lymphplanner.risk.findings import ExtraFinding

if TYPE_CHECKING:
    from lymphplanner.nodes.classifier import Classifier, NodeScore
    from lymphplanner.planning.case import Case


def explain_ineligibility(
    classifier: Classifier, score: NodeScore, description: NodeDescription
) -> str | None:
    """Return why `score`, from `classifier` for the node in `description`, may not enter the
    risk model, or None if it may.
    """
    held_out = score.combination.held_out
    if not classifier.manifest.neck:
        return "This classifier was not trained on nodes of the neck."
    if not (held_out and held_out.auc and held_out.sensitivity and held_out.specificity):
        return "This classifier has no held-out accuracy."
    if held_out.auc.low <= 0.5 or held_out.sensitivity.value + held_out.specificity.value <= 1:
        return "On held-out nodes, this classifier was not clearly better than chance."
    if score.out_of_distribution:
        return "This node is unlike those that the classifier was trained on."
    return None if description.levels else "This node lies in no level."


def add_finding(
    case: Case, classifier: Classifier, score: NodeScore, description: NodeDescription
) -> None:
    """Add `score` to `case` as a finding for each level in `description`, with the held-out
    accuracy of `classifier`.

    A level has at most one classifier finding, and a negative node never replaces another node's
    positive. Raises `InputError` if the score is ineligible or `case` has no findings.
    """
    findings, held_out = case.clinical.findings, score.combination.held_out
    if problem := explain_ineligibility(classifier, score, description):
        raise InputError(problem)
    if findings is None:
        raise InputError("First name the positive levels, or confirm none.")
    assert held_out and held_out.sensitivity and held_out.specificity
    # Laplace smoothing, so that a small test set never gives a sensitivity or specificity of 1.
    sensitivity = (held_out.sensitivity.value * held_out.metastatic + 1) / (held_out.metastatic + 2)
    specificity = (held_out.specificity.value * held_out.benign + 1) / (held_out.benign + 2)
    name = f"the node classifier on {description.node.name}"
    extras = [extra for extra in findings.extras if extra.name != name]
    for level in sorted(description.levels):
        same_level_findings = [e for e in extras if e.level == level and e.from_classifier]
        if score.positive or not any(finding.positive for finding in same_level_findings):
            extras = [extra for extra in extras if extra not in same_level_findings]
            extras.append(
                ExtraFinding(
                    name, level, score.positive, sensitivity, specificity, from_classifier=True
                )
            )
    _set_extra_findings(
        case, extras, f"{description.node.name} scored by {classifier.manifest.name}: {score}"
    )


def has_findings(case: Case) -> bool:
    """Return whether `case` has a finding from the node classifier."""
    findings = case.clinical.findings
    return findings is not None and any(e.from_classifier for e in findings.extras)


def withdraw_findings(case: Case) -> None:
    """Remove all node classifier findings from `case`, as one undo record."""
    if findings := case.clinical.findings:
        kept = [extra for extra in findings.extras if not extra.from_classifier]
        _set_extra_findings(case, kept, "Withdraw the classifier's findings")


def _set_extra_findings(case: Case, extras: list[ExtraFinding], label: str) -> None:
    assert case.clinical.findings
    findings = replace(case.clinical.findings, extras=tuple(extras))
    case.set_clinical(replace(case.clinical, findings=findings), label)
