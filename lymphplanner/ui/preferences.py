"""Per-user window preferences, persisted in an INI file."""

from pathlib import Path
from typing import Any

import platformdirs
from PySide6.QtCore import QSettings

from lymphplanner.locations import get_application_directories

VERSION = 1
MAX_RECENT_PATHS = 8


def read_preference(key: str, default: Any) -> Any:
    return _open_store().value(key, default, type(default))


def write_preference(key: str, value: object) -> None:
    store = _open_store()
    store.setValue("version", VERSION)
    store.setValue(key, value)


def get_last_directory(purpose: str) -> Path:
    directory = Path(read_preference(f"folders/{purpose}", str(Path.home())))
    return directory if directory.is_dir() else Path.home()


def get_export_directory() -> Path:
    default = platformdirs.user_documents_path() / "LymphPlanner"
    return Path(read_preference("folders/export", str(default)))


def get_recent_paths() -> list[Path]:
    """Return the case files and CTs that were opened or saved, most recent first."""
    return [Path(text) for text in read_preference("recent", []) if text]


def add_recent_path(path: Path) -> None:
    paths = dict.fromkeys([path.absolute(), *get_recent_paths()])
    write_preference("recent", list(map(str, paths))[:MAX_RECENT_PATHS])


def clear_recent_paths() -> None:
    _open_store().remove("recent")


def _open_store() -> QSettings:
    directory = get_application_directories().user_config_path
    return QSettings(str(directory / "window.ini"), QSettings.Format.IniFormat)
