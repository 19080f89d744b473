"""`lymphplanner nodes outline` and `nodes measure`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.common import (
    AsJson,
    Overwrite,
    SeriesUid,
    create_progress_printer,
    print_status,
    print_warning,
)
from lymphplanner.cli.nodes.arguments import MASK_HELP, RoiName, parse_numbers, validate_output_path
from lymphplanner.errors import InputError
from lymphplanner.imaging.file_names import get_image_suffix

ImagePath = Annotated[Path, Argument(help="A DICOM folder or zip, NIfTI or NRRD.")]


def write_outline(
    image: ImagePath,
    at: Annotated[str, Option(metavar="X,Y,Z", help="A point in the node, in LPS millimetres.")],
    output: Annotated[Path, Option("-o", "--output", help="MASK.nii.gz or MASK.nrrd.")],
    looseness: Annotated[int, Option(min=-2, max=4, help="Higher takes in more densities.")] = 0,
    series: SeriesUid = None,
    overwrite: Overwrite = False,
) -> None:
    """Draft a node's outline from one point."""
    from lymphplanner.workflows.node_analysis import write_node_outline

    if not get_image_suffix(output):
        raise InputError("The mask's name must end in .nii.gz, .nii or .nrrd.", path=output)
    validate_output_path(output, image, overwrite=overwrite)
    point_lps = parse_numbers(at, 3, "-31.5,12,240")
    write_node_outline(
        image, series, point_lps, looseness, output, print_warning, overwrite=overwrite
    )
    print(output)


def print_measurements(
    image: ImagePath,
    mask: Annotated[Path, Argument(help=MASK_HELP)],
    roi: RoiName = "",
    series: SeriesUid = None,
    levels: Annotated[bool, Option(help="Draw the neck's levels, to place each node.")] = True,
    as_json: AsJson = False,
) -> None:
    """Give each node's level, axes, volume and density, and the size criteria that it meets."""
    from lymphplanner.nodes.criteria import VISUAL_CRITERIA
    from lymphplanner.planning.node_files import NodeSource
    from lymphplanner.workflows.node_analysis import measure_nodes

    source = NodeSource(image, mask, roi, series)
    results, has_levels = measure_nodes(
        source, create_progress_printer(), print_warning, assign_levels=levels
    )
    if levels and not has_levels:
        print_status("This CT shows no neck, so the nodes have no level.")
    if as_json:
        rows = [
            {
                "node": result.node.name,
                "levels": [str(level) for level in sorted(result.levels)],
                **asdict(result.measurement),
                "criteria": {each.name: each.verdict.value for each in result.criteria},
            }
            for result in results
        ]
        print(json.dumps({"nodes": rows}, indent=2))
        return
    for result in results:
        lines = f"Node {result.node.name}", *result.format_lines(), *map(str, result.criteria)
        print("\n  ".join(lines))
    print(f"Judge by eye: {VISUAL_CRITERIA}.")
