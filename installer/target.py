"""The target platforms, and the directory layout of each package."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

INSTALLER_DIRECTORY = Path(__file__).resolve().parent
PYTHON_VERSION = (INSTALLER_DIRECTORY.parent / ".python-version").read_text("utf-8").strip()


class BuildError(Exception):
    """A build step or a check of the package failed."""


@dataclass(frozen=True)
class Target:
    name: str
    conda_platform: str
    wheel_platform: str
    stdlib: str
    qt_directory: str
    """Directory of Qt's plugins and translations, relative to `site_packages`."""

    @property
    def site_packages(self) -> str:
        return f"{self.stdlib}/site-packages"


LINUX = Target(
    "linux", "linux-64", "x86_64-manylinux_2_34", f"python/lib/python{PYTHON_VERSION}", "PySide6/Qt"
)
WINDOWS = Target("windows", "win-64", "x86_64-pc-windows-msvc", "python/Lib", "PySide6")
TARGETS = {target.name: target for target in (LINUX, WINDOWS)}


def run_command(*command: str | Path, cwd: Path | None = None) -> str:
    """Run `command` in `cwd` and return its stdout. Raise `BuildError` on a non-zero exit code."""
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if process.returncode:
        raise BuildError(f"{command[0]} failed:\n{process.stdout}{process.stderr}")
    return process.stdout
