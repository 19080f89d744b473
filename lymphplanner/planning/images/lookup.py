"""Finding a secondary image again by its series UID and content hash, and finding a PET's CT."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from lymphplanner.errors import InputError
from lymphplanner.imaging.image import Modality
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.planning.secondary_image import ImageReference
from lymphplanner.planning.state import CaseState
from lymphplanner.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from lymphplanner.dicom.discovery import SeriesEntry
    from lymphplanner.dicom.loaded_image import LoadedImage


def find_image(
    reference: ImageReference, paths: Iterable[Path], progress: Progress = ignore_progress
) -> LoadedImage:
    """Load `reference` from the first of `paths` that has it, or raise `InputError`."""
    from lymphplanner.dicom.loaded_image import load_image

    cause = f"The image was not found; it was {reference.path}."
    for path in dict.fromkeys(path.resolve() for path in paths):
        is_file_directory = not reference.series_uid and path.is_dir()
        source = path / PureWindowsPath(reference.path).name if is_file_directory else path
        try:
            loaded = load_image(source, reference.series_uid, progress, modality=reference.modality)
        except InputError as error:
            raise_if_out_of_memory(error)
            continue
        if replace(ImageReference.from_loaded(loaded), path=reference.path) == reference:
            return loaded
        cause = f"The image in {source} has changed since it was added."
    raise InputError(cause)


def read_with_own_ct(
    state: CaseState, entry: SeriesEntry, others: Iterable[SeriesEntry], progress: Progress
) -> list[LoadedImage]:
    """Read `entry`, preceded by its own CT among `others` for a PET that has none in `state`."""
    from lymphplanner.dicom.loaded_image import read_image_series

    known_frames = {"", state.ct.frame_of_reference_uid} | {
        image.reference.frame_of_reference_uid
        for image in state.secondary_images.values()
        if image.reference.modality is Modality.CT
    }
    needs_ct = entry.modality == Modality.PET and entry.frame_of_reference_uid not in known_frames
    own_cts = [
        other
        for other in others
        if needs_ct
        and other.is_usable
        and other.frame_of_reference_uid == entry.frame_of_reference_uid
    ]
    return [read_image_series(each, progress) for each in (*own_cts[:1], entry)]
