"""`lymphplanner selftest`."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli.common import create_progress_printer, create_typer_app, print_status
from lymphplanner.commissioning.selftest import run_selftest

app = create_typer_app()


@app.command()
def check_installation(
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A folder for the dated record.")
    ] = None,
) -> None:
    """Check this installation. The exit status is 1 if a check fails."""
    record = run_selftest(create_progress_printer())
    print(record, end="")
    print_status(f"The record is {record.write_file(output)}")
    if not record.passed:
        raise typer.Exit(1)
