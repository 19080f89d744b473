"""`lymphplanner [PATH]`: the window."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli.common import create_typer_app

app = create_typer_app()


@app.command()
def open_window(
    path: Annotated[
        Path | None, typer.Argument(help="A DICOM folder, a zip of one, or a saved case.")
    ] = None,
) -> None:
    """Open the window."""
    from lymphplanner.ui.application import run_application

    raise typer.Exit(run_application(path))
