"""The clinical options that `risk` and `plan` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour, parse_p16, parse_t_category
from lymphplanner.cli.common import parse_probability
from lymphplanner.errors import InputError
from lymphplanner.planning.clinical import Clinical, Intent, parse_levels
from lymphplanner.planning.dissection import parse_counts
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.burden import (
    find_contradiction,
    parse_burden,
)
from lymphplanner.planning.selection.n_category import parse_n_category
from lymphplanner.planning.selection.node_counts import merge_stated_counts
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.risk.findings import Modality
from lymphplanner.settings import load_settings
from lymphplanner.workflows.clinical_input import apply_condition, build_findings


def _make_option(help_text: str, metavar: str) -> Any:
    return Option(help=help_text, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class CaseOptions:
    site: Annotated[str, _make_option("An ICD-10 code or a name: C09, tonsil.", "CODE|NAME")]
    t_stage: Annotated[str, _make_option("The T category.", "0-4")]
    side: Annotated[str, _make_option("The tumour's side, as the patient's.", "left|right|central")]
    positive: Annotated[
        list[str], _make_option("The positive levels (L-II,L-III), or none.", "LEVELS")
    ]
    crosses_midline: Annotated[
        bool | None,
        Option(help="Whether the tumour crosses the midline.", show_default="not stated"),
    ] = None
    p16: Annotated[str | None, _make_option("The p16 status.", "positive|negative")] = None
    equivocal: Annotated[list[str] | None, _make_option("Doubtful levels.", "LEVELS")] = None
    not_assessed: Annotated[list[str] | None, _make_option("Levels not imaged.", "LEVELS")] = None
    modality: Annotated[
        str, Option(help="CT, MRI, PET, ultrasound, FNA or pathology.", metavar="NAME")
    ] = "CT"
    n_stage: Annotated[str | None, _make_option("The N category, to be checked.", "N0-N3b")] = None
    edition: Annotated[int, Option(help="The TNM edition.", metavar="8|9")] = 8
    left_nodes: Annotated[str | None, _make_option("Such as: several,40mm,ene.", "BURDEN")] = None
    right_nodes: Annotated[str | None, _make_option("Such as: one,2cm,no-ene.", "BURDEN")] = None
    condition: Annotated[
        list[str] | None,
        _make_option("Such as posterior-wall or ene; no-KEY denies one.", "KEY"),
    ] = None
    post_operative: Annotated[bool, Option("--post-operative", help="After surgery.")] = False
    dissected: Annotated[list[str] | None, _make_option("The dissected levels.", "LEVELS")] = None
    nodes: Annotated[
        list[str] | None, _make_option("Positive over examined: L-II=1/12,L-III=0/8.", "COUNTS")
    ] = None
    risk_model: Annotated[Path | None, _make_option("A folder from `fit`.", "DIR")] = None
    literature_accuracy: Annotated[
        bool, Option("--literature-accuracy", help="Use imaging's published accuracy.")
    ] = False
    level_threshold: Annotated[str | None, _make_option("Per level: 0.05 or 5%.", "RISK")] = None
    residual_threshold: Annotated[str | None, _make_option("For the untreated neck.", "RISK")] = (
        None
    )

    def load_policy(self) -> Policy:
        """Load the settings' policy, with the risk model and thresholds overridden by these
        options.
        """
        settings = load_settings()
        policy = Policy.load(replace(settings, risk_model=self.risk_model or settings.risk_model))
        thresholds = Thresholds(
            parse_probability(self.level_threshold, policy.thresholds.level),
            parse_probability(self.residual_threshold, policy.thresholds.residual),
        )
        model = policy.risk_model
        model = model.with_literature_accuracy() if self.literature_accuracy else model
        return replace(policy, thresholds=thresholds, risk_model=model)

    def parse_clinical(self, policy: Policy) -> Clinical:
        """Parse the options, with the conditions of `policy`. Raise `InputError` for an unknown
        or contradictory value.
        """
        site, t_category = Site.parse(self.site), parse_t_category(self.t_stage)
        dissected = parse_level_options(self.dissected)
        if (dissected or self.nodes) and not self.post_operative:
            raise InputError("Dissected levels are named.", advice="Add --post-operative.")
        p16 = None if self.p16 is None else parse_p16(self.p16)
        burden_texts = {Side.LEFT: self.left_nodes, Side.RIGHT: self.right_nodes}
        clinical = Clinical(
            Tumour(site, t_category, Laterality.parse(self.side), self.crosses_midline, p16),
            build_findings(
                Modality.parse(self.modality),
                positive=parse_level_options(self.positive),
                equivocal=parse_level_options(self.equivocal),
                not_assessed=parse_level_options(self.not_assessed),
                dissected=dissected,
            ),
            {side: parse_burden(text) for side, text in burden_texts.items() if text is not None},
            None if self.n_stage is None else parse_n_category(self.n_stage),
            intent=Intent.POST_OPERATIVE if self.post_operative else Intent.DEFINITIVE,
            dissected=dissected,
            edition=self.edition,
        )
        if self.nodes:
            clinical = merge_stated_counts(clinical, parse_counts(",".join(self.nodes)))
        for text in ",".join(self.condition or ()).split(","):
            clinical = apply_condition(clinical, text, policy) if text.strip() else clinical
        if problem := find_contradiction(clinical):
            raise InputError(problem)
        return clinical


def add_case_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` so that typer parses the fields of `CaseOptions` into its first
    parameter.
    """
    case_parameters = inspect.signature(CaseOptions).parameters
    _, *command_parameters = inspect.signature(command).parameters.values()

    @wraps(command)
    def run_command(**values: Any) -> None:
        command(CaseOptions(**{name: values.pop(name) for name in case_parameters}), **values)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*case_parameters.values(), *command_parameters)
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def parse_level_options(texts: list[str] | None) -> frozenset[Level]:
    """Return the union of the level lists in `texts`, the values of a repeatable option."""
    return frozenset().union(*map(parse_levels, texts or ()))
