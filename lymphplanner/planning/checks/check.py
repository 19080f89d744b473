"""The result type of a check."""

from dataclasses import dataclass
from enum import Enum


class Severity(Enum):
    STOP = "stop"
    """Blocks the export."""
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Check:
    """One result of the export checks, with a `message` for the clinician."""

    severity: Severity
    message: str
    structure: str | None = None
    """The name of the structure or target concerned."""
