"""A log of unexpected exceptions that contains no patient identifiers."""

import logging
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path

from lymphplanner import __version__
from lymphplanner.locations import get_application_directories


def format_redacted_traceback(error: BaseException) -> str:
    """Format the type and stack of `error` and its causes. Messages, which may contain patient
    identifiers, are omitted.
    """
    lines = [f"LymphPlanner {__version__}"]
    visited_errors: list[BaseException] = []
    current_error: BaseException | None = error
    while current_error is not None and current_error not in visited_errors:
        visited_errors.append(current_error)
        lines.append(type(current_error).__qualname__)
        for frame in traceback.extract_tb(current_error.__traceback__):
            relative_path = "/".join(Path(frame.filename).parts[-2:])
            lines.append(f"  {relative_path}:{frame.lineno} in {frame.name}")
        current_error = current_error.__cause__ or current_error.__context__
    return "\n".join(lines)


def get_log_path() -> Path:
    return get_application_directories().user_log_path / "errors.log"


def log_exception(error: BaseException) -> Path | None:
    """Append `error` to the log. Return the log's path, or None if it cannot be opened."""
    path = get_log_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(path, maxBytes=500_000, backupCount=1, encoding="utf-8")
    except OSError:
        return None
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    handler.emit(logging.makeLogRecord({"msg": format_redacted_traceback(error)}))
    handler.close()
    return path
