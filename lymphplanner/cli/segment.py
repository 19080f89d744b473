"""`lymphplanner segment`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli.common import (
    Overwrite,
    SeriesUid,
    create_progress_printer,
    create_typer_app,
    print_status,
)
from lymphplanner.errors import InputError
from lymphplanner.planning.policy import Policy
from lymphplanner.segmentation.library import load_network
from lymphplanner.workflows.batch import segment_batch
from lymphplanner.workflows.segmentation_export import SegmentationExporter

app = create_typer_app()


@app.command()
def segment_cts(
    cts: Annotated[
        list[Path], typer.Argument(metavar="CT...", help="DICOM folders or zips, NIfTI or NRRD.")
    ],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", help="OUT.dcm, OUT.nii.gz, OUT.nrrd, or a folder."),
    ],
    model: Annotated[
        str | None, typer.Option(help="A name from `model list`, or a bundle's folder.")
    ] = None,
    series: SeriesUid = None,
    organs: Annotated[
        bool, typer.Option("--organs", help="Add parotids, submandibular glands and mandible.")
    ] = False,
    combinations: Annotated[
        bool, typer.Option("--combinations", help="Add LNCTVSeg's 13 nasopharynx volumes.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw the lymph-node levels. In a folder, CTs that are already done are skipped."""
    bundle = load_network(model)
    writer = SegmentationExporter(Policy.load(), bundle, organs, combinations, overwrite)
    if len(cts) == 1 and output.suffix and not output.is_dir():
        _print_written(
            output, writer.export_segmentation(cts[0], output, series, create_progress_printer())
        )
        return
    counts = Counter[str]()
    for result in segment_batch(writer, cts, output, series, create_progress_printer()):
        if result.error:
            counts["failed"] += 1
            print_status(f"Error: {result.error}")
        elif result.is_skipped:
            counts["skipped"] += 1
            remark = ", by another network" if result.is_from_other_model else ""
            print_status(f"{result.path} is done{remark}: skipped.")
        else:
            counts["written"] += 1
            _print_written(result.path, result.warnings)
    print_status(f"{counts['written']} drawn, {counts['skipped']} skipped.")
    if counts["failed"]:
        raise InputError(f"{counts['failed']} of {len(cts)} CTs failed.")


def _print_written(path: Path, warnings: Sequence[str]) -> None:
    for warning in warnings:
        print_status(f"Check: {warning}")
    print(path)
