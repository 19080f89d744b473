"""`lymphplanner commission`."""

from typing import Annotated

import typer

from lymphplanner.cli.common import create_typer_app, print_status
from lymphplanner.errors import InputError
from lymphplanner.planning import sign_off
from lymphplanner.planning.policy import Policy
from lymphplanner.settings import get_sign_off_path

app = create_typer_app()


@app.command()
def commission_installation(
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sign off what is in use, in this name.")
    ] = None,
    note: Annotated[str, typer.Option(help="What it rests on, such as an evaluation.")] = "",
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the sign-off back.")] = False,
) -> None:
    """Show whether the protocol and the models are commissioned, or sign them off."""
    policy = Policy.load()
    if by is not None:
        sign_off.append_sign_off({} if withdraw else sign_off.hash_components(policy), by, note)
        print_status(f"Recorded in {get_sign_off_path()}")
    elif note or withdraw:
        raise InputError("Give your name with --by.")
    standing = sign_off.standing(policy)
    for part, item in standing.items.items():
        print(f"{part:<19}{item.sha256[:12]:<14}{item.name}")
    print(standing)
