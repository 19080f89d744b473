"""`lymphplanner model`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lymphplanner.cli.common import (
    Overwrite,
    create_progress_printer,
    create_typer_app,
    print_status,
    print_warning,
)
from lymphplanner.segmentation.library import activate_model, find_model, list_library_entries

if TYPE_CHECKING:
    from lymphplanner.segmentation.installation import InstalledBundle

app = create_typer_app()
ModelName = Annotated[
    str, typer.Argument(metavar="NETWORK", help="A name from `model list`, or a bundle's folder.")
]
NewName = Annotated[str | None, typer.Option(help="What to call the network.")]
UseFlag = Annotated[bool, typer.Option("--use", help="Draw with it from now on.")]
CheckFlag = Annotated[bool, typer.Option(help="Check its labels and sides on the demo patient.")]


@app.command("import")
def import_model(
    directory: Annotated[
        Path, typer.Argument(metavar="folder", help="A result of nnU-Net v1 or v2.")
    ],
    labels: Annotated[
        str | None, typer.Option(metavar="PRESET|FILE", help="hnlnl, lnctvseg or a mapping file.")
    ] = None,
    name: NewName = None,
    use: UseFlag = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the bundle to this folder instead.")
    ] = None,
    folds: Annotated[
        str, typer.Option(help="Folds to average, such as 0,1 or each. By default, one.")
    ] = "",
    orientation: Annotated[
        str | None,
        typer.Option(help="How its training images were stored, such as RAS. By default, found."),
    ] = None,
    check: CheckFlag = True,
    overwrite: Overwrite = False,
) -> None:
    """Convert a result of nnU-Net to a bundle, and add it. This needs the `train` extra."""
    from lymphplanner.training.nnunet.importing import import_network

    imported = import_network(
        directory,
        output,
        name=name,
        labels=labels,
        folds=folds.replace(",", " ").split(),
        orientation=orientation,
        check=check,
        overwrite=overwrite,
        progress=create_progress_printer(),
    )
    _print_added_model(imported, use=use, in_library=output is None)


@app.command("add")
def add_model(
    directory: Annotated[
        Path, typer.Argument(metavar="folder", help="A bundle from `model import` or `train`.")
    ],
    name: NewName = None,
    use: UseFlag = False,
    check: CheckFlag = True,
    overwrite: Overwrite = False,
) -> None:
    """Copy a bundle into this site's networks."""
    from lymphplanner.segmentation.installation import add_bundle

    added = add_bundle(
        directory, name=name, check=check, overwrite=overwrite, progress=create_progress_printer()
    )
    _print_added_model(added, use=use, in_library=True)


@app.command("list")
def list_models() -> None:
    """List the networks. A star marks the one in use."""
    entries = list_library_entries()
    width = max(len(entry.key) for entry in entries)
    for entry in entries:
        manifest = entry.manifest
        description = (
            f"{manifest.sha256[:12]}  {manifest.name}" if manifest else entry.error_message
        )
        print(f"{'*' if entry.in_use else ' '} {entry.key:<{width}}  {description}")


@app.command("use")
def use_model(name: ModelName) -> None:
    """Draw with this network from now on; `bundled` goes back to the bundled one."""
    _set_active_model(find_model(name))


@app.command("run")
def run_model(
    name: ModelName,
    image: Annotated[Path, typer.Argument(help="A CT as NIfTI or NRRD.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="OUT.nii.gz or OUT.nrrd.")],
    overwrite: Overwrite = False,
) -> None:
    """Write an imported network's own labels for a whole image, to compare with nnU-Net's."""
    from lymphplanner.workflows.raw_labels import write_raw_labels

    progress = create_progress_printer()
    for warning in write_raw_labels(name, image, output, progress, overwrite=overwrite):
        print_warning(warning)
    print(output)


def _print_added_model(added: InstalledBundle, *, use: bool, in_library: bool) -> None:
    for note in added.notes:
        print_status(note)
    directory = added.bundle.directory
    print(directory)
    if use:
        _set_active_model(directory)
    else:
        argument = directory.name if in_library else directory
        print_status(f'To draw with it: lymphplanner model use "{argument}"')


def _set_active_model(directory: Path | None) -> None:
    activate_model(directory)
    print_status(f"The levels are now drawn by {directory or 'the bundled network'}.")
