"""`lymphplanner inspect`: list the DICOM content of a directory or zip archive."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from lymphplanner.cli.common import AsJson, create_typer_app
from lymphplanner.errors import InputError

app = create_typer_app()
_MAX_LISTED_SKIPPED = 10


@app.command()
def inspect_dicom(
    path: Annotated[Path, typer.Argument(help="A folder, a zip, a DICOMDIR or one DICOM file.")],
    as_json: AsJson = False,
) -> None:
    """List the series and structure sets, with each ROI's volume."""
    from lymphplanner.dicom.inspection import inspect_path

    inventory = inspect_path(path)
    structure_sets = inventory["structure_sets"]
    if not inventory["series"] and all(entry["problem"] for entry in structure_sets):
        raise InputError(structure_sets[0]["problem"], path=structure_sets[0]["file"])
    if as_json:
        print(json.dumps(inventory, indent=2))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(_format_inventory(inventory)).encode(encoding, "replace").decode(encoding))


def _format_inventory(inventory: dict[str, Any]) -> Iterator[str]:
    for series in inventory["series"]:
        yield f"{series['modality'] or 'Series'} {series['uid']}"
        yield _format_patient_row(series, series["study_date"], series["description"])
        if series["usable"]:
            size = " x ".join(map(str, (*series["size_xy"], series["slices"])))
            spacing = " x ".join(f"{mm:.3g}" for mm in series["spacing_xyz_mm"])
            yield f"  {size} voxels of {spacing} mm"
        else:
            yield f"  Not usable ({series['slices']} images): {series['problem']}"
        yield from (f"  {warning}" for warning in series["warnings"])
    for entry in inventory["structure_sets"]:
        yield f"RTSTRUCT {entry['file']}"
        yield _format_patient_row(
            entry, entry["label"], f"on {entry['series_uid'] or 'a series that is not here'}"
        )
        yield from (f"  {text}" for text in (entry["problem"], *entry["warnings"]) if text)
        for roi in entry["rois"]:
            volume = "unknown" if roi["volume_cc"] is None else f"{roi['volume_cc']:.2f} cc"
            volume = volume if roi["contours"] else "empty"
            yield f"  {roi['name']:<24}{volume:>12}  {' '.join(roi['notes'])}".rstrip()
    skipped = inventory["skipped"]
    yield from (
        f"Skipped {entry['file']}: {entry['reason']}" for entry in skipped[:_MAX_LISTED_SKIPPED]
    )
    if len(skipped) > _MAX_LISTED_SKIPPED:
        yield f"Skipped {len(skipped) - _MAX_LISTED_SKIPPED} more; --json lists them."


def _format_patient_row(item: dict[str, Any], *columns: str) -> str:
    return "  " + " | ".join(filter(None, (item["patient_name"], item["patient_id"], *columns)))
