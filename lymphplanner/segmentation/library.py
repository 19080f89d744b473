"""The institution's library of segmentation models, stored beside its settings."""

import re
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.errors import InputError, OutputError
from lymphplanner.locations import get_resource_path
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import (
    Bundle,
    Manifest,
    load_bundle,
    load_bundle_or_builtin,
    load_manifest,
)
from lymphplanner.settings import Settings, change_settings, get_settings_path, load_settings
from lymphplanner.storage.bundles import MANIFEST_FILE

BUNDLED = "bundled"


@dataclass(frozen=True)
class LibraryEntry:
    """A library entry. `directory` is None for the bundled model; `manifest` is None on an
    error.
    """

    key: str
    directory: Path | None
    in_use: bool
    manifest: Manifest | None
    error_message: str = ""


def get_library_directory() -> Path:
    return get_settings_path().absolute().parent / "networks"


def list_library_entries() -> list[LibraryEntry]:
    """List the bundled model, the library's models, and the active model if it is stored
    elsewhere.
    """
    active_directory = (load_settings() if get_settings_path().exists() else Settings()).network
    directories: dict[str, Path | None] = {BUNDLED: None}
    directories |= {
        p.parent.name: p.parent for p in sorted(get_library_directory().glob(f"*/{MANIFEST_FILE}"))
    }
    if active_directory not in directories.values():
        directories[str(active_directory)] = active_directory
    entries = []
    for key, directory in directories.items():
        try:
            manifest = load_manifest(directory or get_resource_path("models", "levels"))
            entries.append(LibraryEntry(key, directory, directory == active_directory, manifest))
        except InputError as error:
            entries.append(
                LibraryEntry(key, directory, directory == active_directory, None, error.cause)
            )
    return entries


def get_model_directory(name: str) -> Path:
    """Return the library directory for the model `name`; raise `InputError` if it is reserved."""
    key = _make_key(name)
    if key in ("", BUNDLED) or re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", key):
        raise InputError(f"A network cannot be called {name!r}.", advice="Choose another name.")
    return get_library_directory() / key


def check_destination(directory: Path, *, overwrite: bool) -> None:
    """Raise `OutputError` if `directory` holds a bundle and `overwrite` is false."""
    if (directory / MANIFEST_FILE).exists() and not overwrite:
        advice = "Choose another name, or use --overwrite."
        raise OutputError("There is a network here already.", path=directory, advice=advice)


def find_model(name: str) -> Path | None:
    """Resolve the library name or path `name` to a directory; None denotes the bundled model.

    Raise `InputError` if `name` is unknown or ambiguous.
    """
    is_path = Path(name).name != name
    known = {entry.key: entry for entry in list_library_entries()}
    if not is_path and (entry := known.get(_make_key(name))):
        if (Path(name) / MANIFEST_FILE).exists() and load_manifest(Path(name)) != entry.manifest:
            advice = f"Write ./{name} for the folder, or run this elsewhere."
            raise InputError(f"Both a folder and a network are called {name!r}.", advice=advice)
        return entry.directory
    if Path(name).is_dir():
        return Path(name).resolve()
    advice = f"Use one of {', '.join(known)}, or a bundle's folder."
    raise InputError(f"There is no network called {name!r}.", advice=advice)


def load_network(name: str | None = None) -> Bundle:
    """Load the model with the library name or directory `name`, by default the active one.

    Raise `InputError` if it is not found or its weights do not match its manifest.
    """
    return load_bundle_or_builtin(find_model(name) if name else load_settings().network)


def activate_model(directory: Path | None, progress: Progress = ignore_progress) -> None:
    """Verify the bundle in `directory` and make it the active model; None selects the bundled
    one.
    """
    if directory is not None:
        load_bundle(directory).create_predictor()
    progress(1.0, "Writing the settings")
    change_settings(network=directory and directory.absolute())


def _make_key(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold())[:64].strip("-")
