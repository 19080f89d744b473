"""`lymphplanner demo`."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli.common import Overwrite, create_typer_app
from lymphplanner.dicom.phantom import write_phantom
from lymphplanner.planning.demo import get_demo_directory, write_demo

app = create_typer_app()


@app.command()
def open_demo(
    write: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write DICOM files instead of opening them.")
    ] = None,
    phantom: Annotated[
        bool, typer.Option("--phantom", help="Use the one-sided phantom, with its ROIs.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Open the demo patient, a population-average neck."""
    writer = write_phantom if phantom else write_demo
    if write:
        writer(write, overwrite=overwrite)
        print(write)
        return
    from lymphplanner.cli.window import open_window

    directory = get_demo_directory("phantom" if phantom else "demo")
    writer(directory, overwrite=True)
    open_window(directory)
