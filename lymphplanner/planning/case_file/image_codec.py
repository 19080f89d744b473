"""Store references to a case's secondary images and their registrations, and find them again."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.planning.case_file.ct_lookup import list_search_paths, list_stored_paths
from lymphplanner.planning.case_file.image_schemas import (
    StoredField,
    StoredImage,
    StoredQuality,
    StoredRegistration,
)
from lymphplanner.planning.case_file.schemas import StoredCase
from lymphplanner.planning.case_file.structure_codec import write_member
from lymphplanner.planning.images.lookup import find_image
from lymphplanner.planning.secondary_image import (
    ImageReference,
    ImageRegistration,
    SecondaryImage,
)
from lymphplanner.progress import Progress


def write_image(archive: ZipFile, name: str, image: SecondaryImage, case_path: Path) -> StoredImage:
    """Add the displacement field of `image`, if any, to `archive`, and return its record."""
    reference, registration = image.reference, image.own_registration
    return StoredImage(
        name=name,
        modality=reference.modality,
        series_uid=reference.series_uid,
        frame_of_reference_uid=reference.frame_of_reference_uid,
        study_date=reference.study_date,
        sha256=reference.sha256,
        absolute_path=reference.path,
        relative_paths=list_stored_paths(Path(reference.path), case_path)[1:],
        registration=_write_registration(archive, registration) if registration else None,
    )


def read_images(
    members: Mapping[str, bytes],
    stored_case: StoredCase,
    case_path: Path,
    ct_source: Path,
    progress: Progress,
) -> tuple[dict[str, SecondaryImage], tuple[str, ...]]:
    """Load the images of `stored_case`; return them, and a warning for each that is not found.

    An image is searched for like the CT, then where it lay relative to the CT, now at `ct_source`.
    """
    images, warnings = {}, []
    for stored in stored_case.images:
        paths = list_search_paths((stored.absolute_path, *stored.relative_paths), case_path)
        with suppress(ValueError):  # On Windows, there is no relative path between drives.
            paths.append(
                ct_source / os.path.relpath(stored.absolute_path, stored_case.ct.places[0])
            )
        image = SecondaryImage(
            ImageReference(
                stored.modality,
                stored.series_uid,
                stored.frame_of_reference_uid,
                stored.study_date,
                stored.sha256,
                stored.absolute_path,
            ),
            None,
            _read_registration(members, stored.registration) if stored.registration else None,
        )
        try:
            loaded = find_image(image.reference, [*paths, ct_source], progress)
            image = replace(image, reference=ImageReference.from_loaded(loaded), loaded=loaded)
        except InputError as error:
            raise_if_out_of_memory(error)
            warnings.append(f"{stored.name}: {error.cause} The case is open without it.")
        images[stored.name] = image
    return images, tuple(warnings)


def _write_registration(archive: ZipFile, registration: ImageRegistration) -> StoredRegistration:
    from lymphplanner.registration.transforms import DeformableTransform

    transform, quality, field = registration.transform, registration.quality, None
    if isinstance(transform, DeformableTransform):
        grid = transform.field.grid
        field = StoredField(
            origin_lps=(*grid.origin_xy_mm, grid.slice_positions_mm[0]),
            spacing_xyz_mm=grid.spacing_zyx_mm[::-1],
            size_xyz=grid.shape_zyx[::-1],
            member=write_member(archive, transform.field.vectors_mm.astype("<f4").tobytes()),
        )
    return StoredRegistration(
        method=registration.method,
        matrix=tuple(transform.rigid.matrix.ravel().tolist()),
        field=field,
        quality=StoredQuality(**asdict(quality)) if quality else None,
        accepted=registration.is_accepted,
        reason=registration.acceptance_reason,
    )


def _read_registration(
    members: Mapping[str, bytes], stored: StoredRegistration
) -> ImageRegistration:
    from lymphplanner.registration import transforms
    from lymphplanner.registration.quality import RegistrationQuality

    transform: transforms.Transform = transforms.RigidTransform.from_matrix(stored.matrix)
    if field := stored.field:
        vectors_mm = np.frombuffer(members[field.member], "<f4").reshape(3, *field.size_xyz[::-1])
        grid = Grid.from_origin(field.origin_lps, field.spacing_xyz_mm, field.size_xyz)
        displacements = transforms.DisplacementField(grid, vectors_mm.astype(np.float32))
        transform = transforms.DeformableTransform(transform.rigid, displacements)
    quality = RegistrationQuality(**dict(stored.quality)) if stored.quality else None
    return ImageRegistration(stored.method, transform, quality, stored.accepted, stored.reason)
