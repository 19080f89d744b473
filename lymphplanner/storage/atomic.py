"""Atomic writes. A replaced file keeps its mode and group, and a symlink is written through."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lymphplanner.errors import InputError, OutputError
from lymphplanner.storage.locks import convert_write_errors, lock_directory
from lymphplanner.storage.staging import create_staging_directory, remove_abandoned_staging


def validate_output_paths(*paths: Path, overwrite: bool) -> None:
    """Raise `OutputError` unless each of `paths` is absent, or writable with `overwrite` set."""
    for path in paths:
        if path.is_dir():
            raise OutputError("This is a folder, not a file.", path=path)
        if not path.exists():
            continue
        if not path.is_file():
            raise OutputError("This is not a regular file.", path=path)
        if not overwrite:
            advice = "Choose another name, or use --overwrite."
            raise OutputError("This file exists.", path=path, advice=advice)
        if not os.access(path, os.W_OK):
            raise OutputError("You may not change this file: it is read-only.", path=path)


def validate_empty_directory(directory: Path) -> None:
    """Raise `InputError` if `directory` exists and is not empty."""
    remove_abandoned_staging(directory)
    if directory.is_dir() and any(directory.iterdir()):
        raise InputError("This folder is not empty.", path=directory, advice="Name a new one.")


@contextmanager
def write_directory_atomically(output_directory: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a staging directory, whose files move into `output_directory` if the block succeeds.

    Raise `OutputError` if a file cannot be written, or exists while `overwrite` is false.
    """
    output_directory = Path(output_directory)
    with (
        convert_write_errors(output_directory),
        create_staging_directory(output_directory) as staging_directory,
    ):
        yield staging_directory
        staged_paths = sorted(path for path in staging_directory.rglob("*") if path.is_file())
        targets = {
            path: output_directory / path.relative_to(staging_directory) for path in staged_paths
        }
        _commit_files(targets, overwrite=overwrite)


@contextmanager
def write_file_atomically(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds.

    Raise `OutputError` if `path` cannot be written, or exists while `overwrite` is false.
    """
    path = Path(path)
    validate_output_paths(path, overwrite=overwrite)
    target_path = path.resolve() if path.is_symlink() else path
    with write_directory_atomically(target_path.parent, overwrite=overwrite) as staging_directory:
        yield staging_directory / target_path.name


def _commit_files(targets: dict[Path, Path], *, overwrite: bool) -> None:
    """Rename each staged file (key) to its target (value), once all of them can be renamed."""
    validate_output_paths(*targets.values(), overwrite=overwrite)
    renames = {}
    with ExitStack() as stack:
        for directory in sorted({path.resolve().parent for path in targets.values()}):
            stack.enter_context(lock_directory(directory))
        validate_output_paths(*targets.values(), overwrite=overwrite)  # Check again under the lock.
        for source, target in targets.items():
            real_target = target.resolve()
            if not _is_same_device(source, real_target.parent):
                nearer = stack.enter_context(create_staging_directory(real_target.parent))
                source = source.copy(nearer / source.name)
            with source.open("rb+") as stream:
                os.fsync(stream.fileno())
            if real_target.exists():
                copy_permissions(real_target, source)
            renames[source] = real_target
        for source, real_target in renames.items():
            source.replace(real_target)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode of `source`, and its group and owner where that is permitted."""
    if sys.platform != "win32":
        status = source.stat()
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network shares have no per-file mode.
        shutil.copymode(source, target)


def _is_same_device(path: Path, directory: Path) -> bool:
    return path.parent.stat().st_dev == directory.stat().st_dev
