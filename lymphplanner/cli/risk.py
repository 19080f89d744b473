"""`lymphplanner risk`: risks and combinations, without a CT."""

import json
from collections.abc import Iterator

from lymphplanner.anatomy.levels import ALL_LEVELS, PREDICTED_LEVELS
from lymphplanner.cli.case_options import CaseOptions, add_case_options
from lymphplanner.cli.common import AsJson, create_typer_app
from lymphplanner.planning.clinical import Clinical, format_levels
from lymphplanner.planning.formatting import (
    format_level_risk,
    format_model_inputs,
    format_residual_risk,
    list_sublevel_risks,
)
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.suggestion import suggest
from lymphplanner.planning.summary import build_risk_summary

app = create_typer_app()


@app.command()
@add_case_options
def print_risks(
    options: CaseOptions,
    as_json: AsJson = False,
) -> None:
    """Give each level's risk of occult disease, and suggest the levels to treat."""
    policy = options.load_policy()
    clinical = options.parse_clinical(policy)
    suggestion = suggest(clinical, policy)
    if as_json:
        print(json.dumps(build_risk_summary(clinical, suggestion, policy), indent=1))
    else:
        print("\n".join(_format_suggestion(clinical, suggestion)))


def _format_suggestion(clinical: Clinical, suggestion: Suggestion) -> Iterator[str]:
    assessment, default = suggestion.assessment, suggestion.default
    yield "; ".join(clinical.format_summary())
    yield f"N category: {suggestion.n_category}"
    if assessment:
        yield f"The risks rest on {assessment.patients} patients of this subsite."
        yield format_model_inputs(assessment)
    yield f"\n{'Level':<8}{'Risk (95 % interval)':<34}{'Treat':<7}Why"
    for level in (k for k in ALL_LEVELS if k in PREDICTED_LEVELS or k in default.levels):
        treat = "yes" if level in default.levels else "no"
        yield (
            f"{level!s:<8}{format_level_risk(assessment, level):<34}{treat:<7}"
            f"{default.reasons[level]}"
        )
        yield from (f" {name:<7}{risk}" for name, risk in list_sublevel_risks(assessment, level))
    for option in suggestion.combinations.values():
        yield f"\n{option.name}: {format_levels(option.levels)}"
        yield f"  {format_residual_risk(assessment, option.levels)}"
    unanswered = suggestion.unanswered
    for title, lines in (
        ("Assumed", suggestion.assumed),
        ("This would change the answer", [f"{q.question} --condition {q.key}" for q in unanswered]),
        ("Notes", suggestion.notes),
    ):
        if lines:
            yield "\n  ".join((f"\n{title}:", *lines))
