"""Assemble the last commit into a self-contained directory, and archive it."""

import argparse
import compileall
import hashlib
import shutil
import sys
from pathlib import Path
from py_compile import PycInvalidationMode

from installer import binaries, licences, linux_package, manual, pruning, sources, windows_package
from installer.target import TARGETS, BuildError, Target

MAX_BYTES = 300_000_000
_PACKAGES = {"linux": linux_package, "windows": windows_package}


def assemble_package(target: Target, work_directory: Path) -> tuple[Path, str]:
    """Assemble the installed tree for `target`. Return its directory and the version."""
    directory = work_directory / target.name / "LymphPlanner"
    shutil.rmtree(directory.parent, ignore_errors=True)
    source, commit = sources.extract_last_commit(directory.parent)
    components = sources.add_python(target, directory, work_directory)
    version = sources.add_wheels(target, directory, source)
    components += _PACKAGES[target.name].add_platform_files(directory)
    pruning.prune_package(target, directory)
    binaries.check_dependencies(target, directory)
    components += licences.describe_wheels(directory / target.site_packages)
    components.append(licences.describe_fonts(source))
    licences.check_licences(components, directory)
    licences.write_licences(directory / "licences", components, source)
    manual.write_manual(directory / "manual", source)
    (directory / "version.txt").write_text(f"LymphPlanner {version}, commit {commit}\n", "utf-8")
    return directory, version


def main() -> None:
    parser = argparse.ArgumentParser(prog="installer/build")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("work", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]

    directory, version = assemble_package(target, arguments.work)
    # The installed directory may be read-only, and copying invalidates timestamp-based .pyc.
    mode = PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(
        directory, quiet=1, stripdir=str(directory), invalidation_mode=mode
    ):
        raise BuildError("A Python file does not compile.")
    installed_bytes = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    archive = _PACKAGES[target.name].create_archive(directory, version)
    if (size := archive.stat().st_size) > MAX_BYTES:
        raise BuildError(f"{archive} has {size / 1e6:.0f} MB, over {MAX_BYTES / 1e6:.0f} MB.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    result = Path(shutil.move(archive, arguments.output / archive.name))
    with result.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    Path(f"{result}.sha256").write_text(f"{digest}  {result.name}\n", "utf-8")
    print(f"{result}: {size / 1e6:.0f} MB, {installed_bytes / 1e6:.0f} MB when installed")


if __name__ == "__main__":
    try:
        main()
    except BuildError as error:
        sys.exit(f"Error: {error}")
