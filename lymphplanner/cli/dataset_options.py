"""The dataset and label-mapping options that `evaluate` and `train` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lymphplanner.cli.common import create_progress_printer, print_status
from lymphplanner.errors import InputError

if TYPE_CHECKING:
    from lymphplanner.datasets.dataset import Dataset

DatasetPath = Annotated[
    Path,
    typer.Argument(
        metavar="DATASET", help="LNCTVSeg's or nnU-Net's folders, or DICOM CTs with RTSTRUCTs."
    ),
]
MappingPath = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Corrections to the proposed meaning of names.")
]
Propose = Annotated[
    Path | None, typer.Option(metavar="CSV", help="Only write the proposed mapping, to correct it.")
]


def load_dataset(path: Path, mapping: Path | None, like: Dataset | None = None) -> Dataset:
    """Open the dataset at `path`, apply the corrections in `mapping`, and print its label
    mapping. `like` is passed to `open_dataset`.
    """
    from lymphplanner.datasets.dataset import open_dataset
    from lymphplanner.datasets.mapping import read_mapping

    corrections = read_mapping(mapping) if mapping else {}
    dataset = open_dataset(path, create_progress_printer(), like=like).corrected(corrections)
    print_status(f"{path}: {len(dataset.scans)} scan{'s' * (len(dataset.scans) > 1)}.")
    for name, region in dataset.name_mapping.items():
        if region:
            print_status(f"  {name} is read as {region}")
    if unused := [name for name, region in dataset.name_mapping.items() if not region]:
        print_status(f"  Not used: {', '.join(unused[:40])}{', ...' * (len(unused) > 40)}")
    for note in dataset.notes:
        print_status(f"Check: {note}")
    return dataset


def write_proposal(path: Path, *datasets: Dataset | None, overwrite: bool) -> None:
    """Write the proposed label mapping of `datasets` to the CSV file at `path`."""
    from lymphplanner.datasets.mapping import write_mapping

    meanings = {k: v for dataset in datasets if dataset for k, v in dataset.name_mapping.items()}
    write_mapping(path, meanings, overwrite=overwrite)
    print_status("Correct its second column, and run again with --mapping.")
    print(path)


def require_output_directory(output: Path | None) -> Path:
    """Return `output`, or raise `InputError` if the option was omitted."""
    if output is None:
        raise InputError("Name a folder for the results with -o.")
    return output
