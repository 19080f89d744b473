"""The Windows installer, made on Linux with NSIS."""

import io
import shutil
import zipfile
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

from installer.licences import Component, describe_wheel
from installer.target import INSTALLER_DIRECTORY, PYTHON_VERSION, BuildError, run_command

_OPTIONS = "-I -X utf8"
"""Interpreter options: isolated mode, and UTF-8 output also when stdout is redirected."""
_MAX_PATH = 259


def add_platform_files(directory: Path) -> list[Component]:
    """Add lymphplanner.exe, and move Python's DLLs onto the DLL search path."""
    python = directory / "python"
    for library in python.glob("Library/bin/*.dll"):
        if not (python / library.name).exists():
            library.rename(python / "DLLs" / library.name)
    shutil.copy(INSTALLER_DIRECTORY / "windows/icon.ico", directory)
    # pip's console-script launcher, which runs the zip archive appended to it.
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("__main__.py", "import lymphplanner.__main__\n")
    shebang = f"#!<launcher_dir>\\python\\python.exe {_OPTIONS}\r\n".encode()
    launcher = files("distlib").joinpath("t64.exe").read_bytes()
    (directory / "lymphplanner.exe").write_bytes(launcher + shebang + script.getvalue())
    return [describe_wheel(distribution("distlib"))]


def create_archive(directory: Path, version: str) -> Path:
    names = [str(path.relative_to(directory)) for path in directory.rglob("*")]
    if len({name.casefold() for name in names}) < len(names):
        raise BuildError("Two files differ only in letter case, which collide on Windows.")
    setup = directory.parent / f"LymphPlanner-{version}-windows-x64-setup.exe"
    values = {
        "PACKAGE_DIRECTORY": directory,
        "SETUP": setup,
        "VERSION": version,
        "OPTIONS": _OPTIONS,
        "PYTHON_DLL": f"python{PYTHON_VERSION.replace('.', '')}.dll",
        "MAX_DIRECTORY_LENGTH": _MAX_PATH - 1 - max(map(len, names)),
    }
    defines = (f"-D{name}={value}" for name, value in values.items())
    run_command("makensis", "-WX", "-V2", *defines, INSTALLER_DIRECTORY / "windows/setup.nsi")
    return setup
