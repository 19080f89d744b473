"""In-process execution of the command line."""

import pytest

from lymphplanner.cli.main import main


def run_main(*arguments):
    """Call `main` with `arguments` converted to strings, and return its exit status."""
    with pytest.raises(SystemExit) as raised:
        main([str(argument) for argument in arguments])
    return raised.value.code
