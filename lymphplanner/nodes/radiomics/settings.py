"""Preprocessing and discretisation settings for feature extraction."""

import json
import math
from dataclasses import dataclass
from typing import Self

from lymphplanner.errors import InputError
from lymphplanner.storage.schema import Schema, validate_content

MAX_GREY_LEVELS = 512


@dataclass(frozen=True)
class FeatureSettings:
    bin_count: int = 32
    bin_width: float | None = None
    """Overrides `bin_count`. A fixed width reduces some filtered images to one grey level."""
    clip_hu: tuple[int, int] = (-200, 300)
    margin_mm: float = 10
    """Four filters scale by the image maximum, so the image is cropped and clipped first."""
    voxel_mm: float | None = None
    """The isotropic voxel size to resample to; None keeps the original spacing."""
    z_score: bool = False
    """Standardise each whole slice, as the paper does."""

    def __post_init__(self) -> None:
        if not 2 <= self.bin_count <= MAX_GREY_LEVELS:
            raise InputError(f"bin_count must be 2 to {MAX_GREY_LEVELS}; got {self.bin_count}.")
        if self.bin_width is not None and not 0 < self.bin_width < math.inf:
            raise InputError(f"bin_width must be finite and above 0; got {self.bin_width}.")
        if self.z_score and (self.bin_width or 0) >= 1:
            advice = "Use a number of bins, or a width well below 1."
            cause = f"bin_width={self.bin_width} reduces a z-scored node to one grey level."
            raise InputError(cause, advice=advice)
        if not -32768 <= self.clip_hu[0] < self.clip_hu[1] <= 32767:
            raise InputError(f"clip_hu must be an increasing int16 range; got {self.clip_hu}.")
        if not 0 <= self.margin_mm <= 50:
            raise InputError(f"margin_mm must be 0 to 50; got {self.margin_mm}.")
        if self.voxel_mm is not None and not 0.25 <= self.voxel_mm <= 5:
            raise InputError(f"voxel_mm must be 0.25 to 5; got {self.voxel_mm}.")

    def to_text(self) -> str:
        """Serialise to JSON for the `settings` column of a feature table."""
        return StoredFeatureSettings.from_value(self).model_dump_json()

    @staticmethod
    def from_text(text: str) -> FeatureSettings:
        """Parse the JSON `text` written by `to_text`; raise `InputError` if it is invalid."""
        try:
            content = json.loads(text)
        except ValueError as error:
            raise InputError("The settings column is not valid JSON.") from error
        return validate_content(content, StoredFeatureSettings, require_all_keys=True).to_value()


class StoredFeatureSettings(Schema, frozen=True):
    """Stored in a feature table's `settings` column and in a classifier's manifest."""

    bin_count: int
    bin_width: float | None
    clip_hu: tuple[int, int]
    margin_mm: float
    voxel_mm: float | None
    z_score: bool

    @classmethod
    def from_value(cls, settings: FeatureSettings) -> Self:
        return cls(
            bin_count=settings.bin_count,
            bin_width=settings.bin_width,
            clip_hu=settings.clip_hu,
            margin_mm=settings.margin_mm,
            voxel_mm=settings.voxel_mm,
            z_score=settings.z_score,
        )

    def to_value(self) -> FeatureSettings:
        return FeatureSettings(
            bin_count=self.bin_count,
            bin_width=self.bin_width,
            clip_hu=self.clip_hu,
            margin_mm=self.margin_mm,
            voxel_mm=self.voxel_mm,
            z_score=self.z_score,
        )


DEFAULT_SETTINGS = FeatureSettings()
