"""Options, parsers and status output that the commands share."""

import re
import sys
from typing import Annotated

import typer

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, report_step_changes

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SeriesUid = Annotated[
    str | None, typer.Option("--series", help="The series' UID, where the folder holds several.")
]


def create_typer_app() -> typer.Typer:
    """Return a typer application whose tracebacks omit local variables, which can hold patient
    data.
    """
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def print_status(message: str) -> None:
    """Print `message` to stderr, which keeps stdout for results."""
    print(message, file=sys.stderr, flush=True)


def print_warning(message: str) -> None:
    """Print a reader's warning `message` to stderr."""
    print_status(f"Check: {message}")


def create_progress_printer() -> Progress:
    """Return a progress callback that prints the step name to stderr whenever it changes."""
    return report_step_changes(print_status)


def parse_probability(text: str | None, default: float) -> float:
    """Parse `0.05` or `5%`, or return `default` if `text` is None. Raise `InputError` outside
    (0, 1).
    """
    if text is None:
        return default
    match = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(%?)\s*", text)
    value = match and float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    if not value or value >= 1:
        raise InputError(f"{text!r} is not a threshold.", advice="Write 0.05 or 5%.")
    return value
