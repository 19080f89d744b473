"""`lymphplanner send`: DICOM C-STORE to a planning system in the settings."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli.common import create_progress_printer, create_typer_app, print_status
from lymphplanner.errors import InputError

app = create_typer_app()


@app.command()
def send_files(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Structure sets, CT images, or folders of them.")
    ] = None,
    to: Annotated[str | None, typer.Option(help="The peer's name, if there are several.")] = None,
    only_echo: Annotated[bool, typer.Option("--echo", help="Only test the connection.")] = False,
) -> None:
    """Send one patient's files to a planning system, or test the connection."""
    from lymphplanner.dicom.network import find_peer, send_echo, send_files
    from lymphplanner.settings import load_settings

    if only_echo == bool(paths):
        raise InputError("Give either the files to send, or --echo.")
    settings = load_settings()
    peer = find_peer(settings, to)
    if paths:
        for warning in send_files(paths, peer, settings.ae_title, create_progress_printer()):
            print_status(warning)
        print(f"{peer.name} has stored every file.")
    else:
        send_echo(peer, settings.ae_title)
        print(f"{peer.name} answers.")
