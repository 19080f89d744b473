"""One CT of a dataset, with the location of its contours."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.dicom.discovery import SeriesEntry, StructureSetEntry


@dataclass(frozen=True)
class LabelMap:
    path: Path
    values: Mapping[str, tuple[int, ...]]
    """The label values of each named structure."""


@dataclass(frozen=True)
class StructureNames:
    entry: StructureSetEntry
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scan:
    """One dataset entry. Without `ct`, it can still supply contours for another scan's CT."""

    name: str
    patient: str
    """A grouping key, equal for all scans of one patient. It is never displayed."""
    cohort: str
    ct: Path | SeriesEntry | None
    contours: LabelMap | tuple[StructureNames, ...]
    is_test: bool = False
    error_message: str | None = None
    """The reason that the scan is unusable, or None."""

    @property
    def cache_key(self) -> tuple[object, ...]:
        """A cache key that changes when the contours are edited or the CT is replaced."""
        contours = self.contours
        files = (
            [contours.path]
            if isinstance(contours, LabelMap)
            else [item.entry.path for item in contours]
        )
        files += [self.ct] if isinstance(self.ct, Path) else []
        stats = (file.stat() for file in files if file.is_file())
        return getattr(self.ct, "uid", None), *((item.st_size, item.st_mtime_ns) for item in stats)

    @property
    def structure_names(self) -> tuple[str, ...]:
        if isinstance(self.contours, LabelMap):
            return tuple(self.contours.values)
        return tuple(dict.fromkeys(name for item in self.contours for name in item.names))
