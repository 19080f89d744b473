"""Paths of the bundled resources and of the platform's application directories."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from platformdirs.api import PlatformDirsABC

_PACKAGE = Path(__file__).resolve().parent


def get_resource_path(root_name: Literal["resources", "models"], *parts: str) -> Path:
    """Return the path of `parts` below `root_name`, in a source checkout or an installed wheel."""
    root = _PACKAGE if (_PACKAGE / root_name).is_dir() else _PACKAGE.parent
    return root.joinpath(root_name, *parts)


def get_application_directories() -> PlatformDirsABC:
    """Return the platform's directories for the application's settings, data, cache and logs."""
    from platformdirs import PlatformDirs

    return PlatformDirs("LymphPlanner", appauthor=False)
