"""The audit trail of a case."""

import getpass
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, eq=False)
class AuditEntry:
    time: str
    """ISO 8601, with the offset from UTC."""
    user: str
    action: str


class AuditTrail(list[AuditEntry]):
    """Audit entries in chronological order."""

    def record_action(self, action: str) -> None:
        """Append `action` with the current time and the operating system's user name."""
        user = "unknown"
        with suppress(OSError, KeyError):
            user = getpass.getuser()
        timestamp = datetime.now().astimezone().isoformat(timespec="seconds")
        self.append(AuditEntry(timestamp, user, action))
