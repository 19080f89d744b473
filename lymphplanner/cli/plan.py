"""`lymphplanner plan`: parse the options into a `PlanRequest`, and print the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.case_options import CaseOptions, add_case_options, parse_level_options
from lymphplanner.cli.common import (
    Overwrite,
    SeriesUid,
    create_progress_printer,
    create_typer_app,
    print_status,
)
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.structures.structure import Role
from lymphplanner.segmentation.library import find_model
from lymphplanner.workflows.dose_input import parse_dose_levels
from lymphplanner.workflows.export import PLAN_FILE_NAMES, write_plan_files
from lymphplanner.workflows.gtv_findings import GtvFindings
from lymphplanner.workflows.plan import PlanRequest, build_case, validate_plan_paths

_GTV_KEYWORD = "gtv"

app = create_typer_app()
RoiNames = Annotated[
    list[str] | None,
    Option(metavar="ROI", help="Its name in --structures, or NAME#2 for its second largest piece."),
]


@app.command()
@add_case_options
def write_plan(
    options: CaseOptions,
    ct: Annotated[Path, Argument(help="A DICOM folder, or a zip of one.", metavar="CT")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.", metavar="DIR")],
    series: SeriesUid = None,
    select: Annotated[
        list[str] | None,
        Option(metavar="NAME|LEVELS", help="A combination, named volumes, levels, or none."),
    ] = None,
    spare: Annotated[list[str] | None, Option(metavar="LEVELS", help="Untick these.")] = None,
    reason: Annotated[
        str, Option(help="Why a positive level is spared, or risk-adapted chosen.")
    ] = "",
    preset: Annotated[str | None, Option(help="The targets' preset, such as 66/60/54.")] = None,
    structures: Annotated[
        Path | None,
        Option(
            metavar="RS",
            help="An RTSTRUCT to take GTVs from and to carry over. With it, `--positive gtv` "
            "and `--side gtv` accept what they propose.",
        ),
    ] = None,
    nodal_gtv: RoiNames = None,
    primary_gtv: RoiNames = None,
    primary_ctv: RoiNames = None,
    bed: RoiNames = None,
    dose_level: Annotated[
        list[str] | None,
        Option(metavar="LEVELS=GY", help="Give levels or an ROI another dose, as in L-III=63."),
    ] = None,
    avoid: Annotated[
        list[str] | None, Option(metavar="ROI", help="Keep the CTVs out of this structure.")
    ] = None,
    bone_invaded: Annotated[
        bool, Option("--bone-invaded", help="The primary's CTVs include the bone that it touches.")
    ] = False,
    model: Annotated[str | None, Option(help="Another network, by its name or folder.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the levels, select them, build the targets, and write them with a report."""
    validate_plan_paths(ct, output, overwrite=overwrite)
    roi_names_by_role = {
        Role.NODAL_GTV: nodal_gtv or (),
        Role.PRIMARY_GTV: primary_gtv or (),
        Role.PRIMARY_CTV: primary_ctv or (),
        Role.BED: bed or (),
    }
    request = build_plan_request(options, ct, series, structures, roi_names_by_role, model)
    request = replace(
        request,
        preset=None if preset is None else request.policy.find_preset(preset),
        selection=",".join(select) if select else None,
        spared_levels=parse_level_options(spare),
        spare_reason=reason,
        doses_gy=parse_dose_levels(dose_level or ()),
        avoided_names=avoid or (),
        is_bone_invaded=bone_invaded,
    )
    progress = create_progress_printer()
    case = build_case(request, progress, print_status)
    result = write_plan_files(case, output, progress, print_status, overwrite=overwrite)

    summary = result.summary
    for title, lines in (
        ("Assumed", summary["assumed"]),
        ("Note", summary["notes"]),
        ("Check", result.warnings),
    ):
        for line in lines:
            print_status(f"{title}: {line}")
    print_status(f"N category: {summary['staging']['label']}")
    print(f"Levels ({case.snapshot().combination_name}): {format_levels(case.selected)}")
    for name, target in summary["targets"].items():
        print(f"{name:<17}{target['volume_cc']:7.1f} cc")
    print(f"Wrote {', '.join(PLAN_FILE_NAMES)} in {output}")


def build_plan_request(
    options: CaseOptions,
    ct_path: Path,
    series_uid: str | None,
    structure_set_path: Path | None,
    roi_names_by_role: Mapping[Role, Sequence[str]],
    model_name: str | None,
) -> PlanRequest:
    """Return the request for the options that `plan`, `review` and `audit` share."""
    policy = options.load_policy()
    policy = replace(policy, network=find_model(model_name) if model_name else policy.network)
    return PlanRequest(
        ct_path=ct_path,
        series_uid=series_uid,
        policy=policy,
        build_clinical=lambda findings: _substitute_findings(options, findings).parse_clinical(
            policy
        ),
        structure_set_path=structure_set_path,
        roi_names_by_role=roi_names_by_role,
        accept_gtv_levels=_GTV_KEYWORD in map(str.casefold, options.positive),
        accept_gtv_side=options.side.casefold() == _GTV_KEYWORD,
    )


def _substitute_findings(options: CaseOptions, findings: GtvFindings) -> CaseOptions:
    """Return `options` with each `gtv` keyword replaced by the values in `findings`."""
    if findings.positive_levels:
        stated = [text for text in options.positive if text.casefold() != _GTV_KEYWORD]
        options = replace(options, positive=[*stated, format_levels(findings.positive_levels)])
    if findings.laterality:
        crosses_midline = options.crosses_midline or findings.crosses_midline
        options = replace(options, side=findings.laterality.value, crosses_midline=crosses_midline)
    return options
