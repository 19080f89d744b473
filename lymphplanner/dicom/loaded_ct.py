"""The entry point for a CT in any format, and for the ROIs that were drawn on it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.file_names import check_image_format, get_image_suffix
from lymphplanner.progress import Progress, ignore_progress

# pydicom and SimpleITK are each imported only for the format that needs them.
if TYPE_CHECKING:
    from lymphplanner.dicom.ct import CtSeries
    from lymphplanner.dicom.discovery import StructureSetEntry
    from lymphplanner.dicom.rtstruct_reader import StructureSet


@dataclass(frozen=True, eq=False)
class LoadedCt:
    """A CT image, with its DICOM series unless it was read from a NIfTI or NRRD file."""

    volume: CtImage
    series: CtSeries | None = None

    @classmethod
    def from_series(cls, series: CtSeries) -> Self:
        """Wrap a DICOM `series` that has already been read."""
        return cls(series.volume, series)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The reader's warnings, for display to the user."""
        return self.series.warnings if self.series else self.volume.warnings

    @cached_property
    def fingerprint(self) -> str:
        """A hash of sampled slices that is independent of file name, format and patient data."""
        slices = self.volume.hu[:: max(1, len(self.volume.hu) // 8)]
        return hashlib.sha256(np.maximum(slices, -900).tobytes()).hexdigest()[:16]

    def read_rois(self, source: Path | StructureSetEntry) -> StructureSet:
        """Rasterise the RTSTRUCT `source` on this CT.

        Raises:
            InputError: This CT is not DICOM, or `read_rtstruct` rejects `source`.
        """
        from lymphplanner.dicom.rtstruct_reader import read_rtstruct

        if isinstance(source, Path):
            check_image_format(source)
        if self.series is None:
            raise InputError(
                "This mask is neither NIfTI nor NRRD.",
                path=source if isinstance(source, Path) else source.path,
                advice="An RTSTRUCT needs the DICOM CT that it was drawn on.",
            )
        return read_rtstruct(source, self.series)


def load_ct(
    path: Path, series_uid: str | None = None, progress: Progress = ignore_progress
) -> LoadedCt:
    """Read the CT at `path`: a NIfTI or NRRD file, or a DICOM directory or zip.

    `series_uid` selects among several DICOM series. Raises `InputError` for an unusable CT.
    """
    check_image_format(path)
    if get_image_suffix(path):
        from lymphplanner.imaging.image_files import read_ct_image

        return LoadedCt(read_ct_image(path))
    from lymphplanner.dicom.ct import open_ct

    return LoadedCt.from_series(open_ct(path, series_uid, progress))
