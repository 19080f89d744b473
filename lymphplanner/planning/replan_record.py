"""What a replanned case keeps of the case that it was propagated from."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class PreviousContour:
    """A structure or target on the previous CT."""

    volume_cc: float
    centroid_lps: tuple[float, ...]
    """In the new CT's coordinates, by the rigid part of the registration."""


@dataclass(frozen=True)
class ReplanRecord:
    previous_series_uid: str
    previous_study_date: str
    registration_summary: str
    quality: Mapping[str, float | bool | None]
    """The result of `RegistrationQuality.to_json`."""
    warnings: tuple[str, ...]
    omitted_names: tuple[str, ...]
    """The imported structures and further images that were not propagated."""
    structures: Mapping[str, PreviousContour]
    """The non-empty structures, by their names in the new case."""
    targets: Mapping[str, PreviousContour]
