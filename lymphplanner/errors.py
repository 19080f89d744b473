"""The exception hierarchy whose messages are shown to users."""

from pathlib import Path


class LymphPlannerError(Exception):
    """An error that the user can act on, with its `cause`, the affected `path` and `advice`."""

    def __init__(self, cause: str, *, path: Path | str | None = None, advice: str = "") -> None:
        self.cause = cause
        self.path = None if path is None else Path(path)
        self.advice = advice
        path_prefix = "" if path is None else f"{path}: "
        super().__init__(f"{path_prefix}{cause} {advice}".strip())


class InputError(LymphPlannerError):
    """An input file or value is invalid."""


class OutputError(LymphPlannerError):
    """A result cannot be written."""


class CancelledError(LymphPlannerError):
    """The user cancelled a running job."""

    def __init__(self) -> None:
        super().__init__("Cancelled.")
