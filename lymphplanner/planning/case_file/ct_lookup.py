"""Store a reference to a case's CT, and locate that CT when the case is opened."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from lymphplanner.dicom.ct import CtSeries, read_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.errors import InputError
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.planning.case_file.schemas import StoredCt
from lymphplanner.progress import Progress, scale_progress
from lymphplanner.storage.staging import resolve_destination

_HASH_CACHE: WeakKeyDictionary[CtSeries, str] = WeakKeyDictionary()


class CtNotFoundError(InputError):
    """The case file is valid, but no searched directory contains its CT."""


def describe_ct(ct: CtSeries, case_path: Path) -> StoredCt:
    """Return the reference to `ct` that is stored in the case file at `case_path`."""
    return StoredCt(
        patient_name=ct.patient.display_name,
        patient_id=ct.patient.id,
        study_date=ct.study_date,
        series_uid=ct.series_uid,
        frame_of_reference_uid=ct.frame_of_reference_uid,
        sha256=_hash_series(ct),
        places=list_stored_paths(ct.source, case_path),
    )


def list_stored_paths(source: Path, case_path: Path) -> tuple[str, ...]:
    """Return the absolute path of `source`, then its path relative to the case file's directory."""
    paths = [str(source.absolute())]
    with suppress(ValueError):  # On Windows, there is no relative path between drives.
        paths.append(os.path.relpath(source.resolve(), resolve_destination(case_path).parent))
    return tuple(paths)


def find_ct(
    stored: StoredCt, case_path: Path, ct_path: Path | str | None, progress: Progress
) -> CtSeries:
    """Load the CT that matches `stored` in series UID, patient ID and content hash.

    Searches `ct_path` if given, else the stored paths and the directory of `case_path`. Raises
    `CtNotFoundError` if there is no match.
    """
    paths = [Path(ct_path)] if ct_path else list_search_paths(stored.places, case_path)
    cause = "The CT of this case was not found."
    open_cts = (ct for ct, sha256 in _HASH_CACHE.copy().items() if sha256 == stored.sha256)
    shared_hu = next((ct.volume.hu for ct in open_cts), None)
    for path in dict.fromkeys(path.resolve() for path in paths):
        try:
            series = find_series(path, scale_progress(progress, 0, 0.2)).series
        except InputError:
            continue
        for entry in (entry for entry in series if entry.uid == stored.series_uid):
            try:
                ct = read_series(entry, scale_progress(progress, 0.2, 1), shared_hu=shared_hu)
            except InputError as error:
                raise_if_out_of_memory(error)
                cause = f"The CT of this case cannot be read: {error}"
                continue
            if (_hash_series(ct), ct.patient.id) == (stored.sha256, stored.patient_id):
                return ct
            cause = f"The series in {path} has this case's UID, but other slices or details."
    advice = f"Choose the folder with the series {stored.series_uid}; it was {stored.places[0]}."
    raise CtNotFoundError(cause, path=ct_path or case_path, advice=advice)


def list_search_paths(saved_paths: tuple[str, ...], case_path: Path) -> list[Path]:
    """List an image's possible locations, relative to the case file and to a symlink to it."""
    directories = case_path.resolve().parent, case_path.parent
    stored_paths = [directory / path for directory in directories for path in saved_paths]
    # Release 0.1.0's `plan` stored the path from a staging directory, which is one level deeper.
    staged_paths = [directories[0] / path[3:] for path in saved_paths if path.startswith("..")]
    return [*stored_paths, *staged_paths, *directories]


def _hash_series(ct: CtSeries) -> str:
    if ct not in _HASH_CACHE:
        grid = ct.volume.grid
        uids = (ct.frame_of_reference_uid, *(one.sop_instance_uid for one in ct.slices))
        digest = hashlib.sha256(" ".join(uids).encode())
        for positions_mm in (grid.x_mm, grid.y_mm, grid.z_mm):
            digest.update(np.rint(positions_mm * 100).astype("<i8").tobytes())
        digest.update(np.ascontiguousarray(ct.volume.hu, "<i2").data)
        _HASH_CACHE[ct] = digest.hexdigest()
    return _HASH_CACHE[ct]
