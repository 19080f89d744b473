"""Schema of the `replan` key of `case.json`."""

from typing import Any, Self

from lymphplanner.planning.replan_record import PreviousContour, ReplanRecord
from lymphplanner.storage.schema import Schema


class StoredPreviousContour(Schema, frozen=True):
    volume_cc: float
    centroid_lps: tuple[float, float, float]


class StoredReplan(Schema, frozen=True):
    previous_series_uid: str
    previous_study_date: str
    registration_summary: str
    quality: dict[str, bool | float | None]
    warnings: tuple[str, ...]
    omitted_names: tuple[str, ...]
    structures: dict[str, StoredPreviousContour]
    targets: dict[str, StoredPreviousContour]

    @classmethod
    def from_value(cls, record: ReplanRecord) -> Self:
        contours: dict[str, Any] = {
            key: {name: StoredPreviousContour(**vars(each)) for name, each in values.items()}
            for key, values in (("structures", record.structures), ("targets", record.targets))
        }
        return cls(**vars(record) | contours)

    def to_value(self) -> ReplanRecord:
        contours: dict[str, Any] = {
            key: {name: PreviousContour(**vars(each)) for name, each in values.items()}
            for key, values in (("structures", self.structures), ("targets", self.targets))
        }
        return ReplanRecord(**vars(self) | contours)
