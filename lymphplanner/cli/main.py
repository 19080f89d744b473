"""Dispatch to a command, importing only its module, and print user errors without a traceback."""

import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path

from lymphplanner import __version__
from lymphplanner.errors import InputError, LymphPlannerError
from lymphplanner.memory import convert_memory_error

COMMANDS = {
    "demo": "Open the demo patient, or write it as DICOM files",
    "inspect": "List the series and structure sets in a folder or zip",
    "segment": "Draw the levels on a CT",
    "risk": "Give each level's risk, and suggest the levels to treat",
    "plan": "Go from a CT and findings to an RTSTRUCT and a report",
    "review": "Check anybody's CTVs and dose against the guideline and the risk",
    "audit": "Review many patients into one table",
    "replan": "Propagate a saved case to a new CT",
    "register": "Register two images, rigidly or deformably",
    "send": "Send files to a planning system, or test the connection",
    "receive": "Receive CTs into the inbox and draw their levels",
    "train": "Train a level network on your own contours",
    "evaluate": "Measure a network or a second observer against your contours",
    "commission": "Show or sign off the protocol and the models in use",
    "selftest": "Check this installation, and write a dated record",
    "fit": "Fit a risk model to your own patients",
    "validate": "Check predicted occult risk against pathology",
    "model": "Import, list and choose the networks that draw the levels",
    "nodes": "Outline, measure and score single nodes; train a classifier",
    "nss": "The nodal staging score: how far a negative dissection can be trusted",
}
"""Each key names a module of this package that defines a typer `app`."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments` (default `sys.argv[1:]`). Exit with status 1 on a user
    error.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        _dispatch_command(arguments)
    except Exception as error:
        reported_error = convert_memory_error(error)
        if not isinstance(reported_error, LymphPlannerError):
            raise
        print(f"Error: {reported_error}", file=sys.stderr)
        raise SystemExit(1) from None


def _dispatch_command(arguments: list[str]) -> None:
    command = arguments[0] if arguments else None
    if command in ("-h", "--help"):
        print(_format_usage())
    elif command == "--version":
        print(f"lymphplanner {__version__}")
    elif command in COMMANDS:
        _run_command(command, arguments[1:], f"lymphplanner {command}")
    elif command is None or Path(command).exists() or command.startswith("-"):
        _run_command("window", arguments, "lymphplanner")
    else:
        matches = get_close_matches(command, COMMANDS, n=1)
        advice = f"Did you mean `{matches[0]}`?" if matches else "See `lymphplanner --help`."
        raise InputError("There is no such command, file or folder.", path=command, advice=advice)


def _run_command(module: str, arguments: list[str], name: str) -> None:
    from lymphplanner.storage.staging import remove_recorded_staging

    remove_recorded_staging()
    app = import_module(f"lymphplanner.cli.{module}").app
    app(arguments, prog_name=name, help_option_names=["-h", "--help"])


def _format_usage() -> str:
    rows = {"[PATH]": "Open the window, on a CT or a saved case", **COMMANDS}
    lines = (f"  lymphplanner {name:<12}{summary}" for name, summary in rows.items())
    return "\n".join(["Usage:", *lines, "", "Add --help to a command for its options."])
