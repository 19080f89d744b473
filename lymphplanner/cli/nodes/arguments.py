"""Argument parsing and validation that the `nodes` subcommands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from lymphplanner.errors import InputError
from lymphplanner.storage.atomic import validate_output_paths

MASK_HELP = "A label map (NIfTI, NRRD) or an RTSTRUCT."
RoiName = Annotated[str, Option(help="One ROI or label; else all labels, or all nodal GTVs.")]


def validate_output_path(output_path: Path, *input_paths: Path | None, overwrite: bool) -> None:
    """Raise if `output_path` is one of `input_paths`, or exists while `overwrite` is false."""
    if any(path and path.resolve() == output_path.resolve() for path in input_paths):
        raise InputError("The output would replace an input.", path=output_path)
    validate_output_paths(output_path, overwrite=overwrite)


def parse_numbers(text: str, expected_count: int, example: str) -> list[float]:
    """Parse `expected_count` numbers from `text`, or raise `InputError` showing `example`."""
    tokens = re.split(r"[\s,;]+", text.strip(" ()"))
    is_numeric = all(re.fullmatch(r"[+-]?\d{1,6}(\.\d*)?", token) for token in tokens)
    if len(tokens) != expected_count or not is_numeric:
        cause = f"{text!r} is not {expected_count} numbers."
        raise InputError(cause, advice=f"Write them as in {example}.")
    return [float(token) for token in tokens]
