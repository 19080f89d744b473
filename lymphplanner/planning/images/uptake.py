"""Measurements on a registered PET: SUVmax per level, hot spots and threshold outlines."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.components import label_components
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality, Unit
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.images.queries import get_loaded_image, get_registration
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.level_overlap import (
    SEARCH_MARGIN_MM,
    find_overlapping_levels,
)
from lymphplanner.planning.structures.structure import Role
from lymphplanner.registration.resampling import resample_image
from lymphplanner.registration.transforms import Transform

DEFAULT_MIN_SUV = 3.5
DEFAULT_THRESHOLD_FRACTION = 0.4
MIN_COVERAGE = 0.9
"""A level with less of its volume inside the PET is not assessed."""
_OUTLINE_RADIUS_MM, _CLICK_RADIUS_MM = 50, 8
_MAX_HOT_SPOTS = 30
_BACKGROUND_SUV = 2.5
"""A lower threshold would let an outline spread through normal tissue."""
_CORE_FRACTION = 0.75
"""A maximum is distinct if the uptake falls below this fraction of it toward every hotter one."""
_DENSE_FRACTION = 0.5
"""The part of an outline above this fraction of its SUVmax decides its levels."""
_NOISY_SLICE_COUNT = 2


@dataclass(frozen=True)
class LevelUptake:
    suv_max: float | None
    """The highest original PET voxel that the level touches; None outside the PET."""
    coverage: float
    """The fraction of the level inside the PET."""


@dataclass(frozen=True, eq=False)
class HotSpot:
    """A local maximum of the PET, with its threshold outline on the planning CT's grid."""

    suv_max: float
    peak_lps: tuple[float, float, float]
    """In the planning CT's coordinates."""
    mask: Mask
    levels: frozenset[Level]
    doubt: str
    """Why it proposes no level; empty if it does."""


@dataclass(frozen=True, eq=False)
class PetAnalysis:
    levels: dict[Level, LevelUptake]
    hot_spots: tuple[HotSpot, ...]
    """In descending order of SUVmax."""
    min_suv: float

    @property
    def proposed_levels(self) -> frozenset[Level]:
        """The levels that have a hot spot without a doubt, and themselves reach `min_suv`."""
        levels = {level for spot in self.hot_spots if not spot.doubt for level in spot.levels}
        return frozenset(
            each for each in levels if (self.levels[each].suv_max or 0) >= self.min_suv
        )


@dataclass(frozen=True, eq=False)
class RegisteredPet:
    """A PET in SUV with an accepted registration, and the contours that it is measured in."""

    image: Image
    transform: Transform
    grid: Grid
    level_masks: dict[Level, Mask]
    primary_mask: Mask

    @classmethod
    def from_state(cls, state: CaseState, name: str) -> Self:
        """Raise `InputError` unless `name` is a PET in SUV whose registration is accepted."""
        loaded, registration = get_loaded_image(state, name), get_registration(state, name)
        if loaded.image.modality is not Modality.PET:
            raise InputError(f"{name} is not a PET.")
        if loaded.image.unit is not Unit.SUV_BODY_WEIGHT:
            raise InputError(f"{name}: {loaded.suv_error}", advice="Mark the levels by eye.")
        if registration is None or not registration.is_accepted:
            raise InputError(f"First check and accept the registration of {name}.")
        primary_mask = Mask.from_union(state.grid, state.get_masks(Role.PRIMARY_GTV))
        return cls(
            loaded.image,
            registration.transform,
            state.grid,
            state.nonempty_level_masks,
            primary_mask,
        )

    def measure_levels(self) -> dict[Level, LevelUptake]:
        """Return the uptake of each level that has a contour."""
        result = {}
        for level, mask in sorted(self.level_masks.items()):
            indices, coverage = self._find_pet_voxels(mask)
            suv_max = float(self.image.values.take(indices).max()) if coverage else None
            result[level] = LevelUptake(suv_max, coverage)
        return result

    def analyse_uptake(
        self, min_suv: float = DEFAULT_MIN_SUV, fraction: float = DEFAULT_THRESHOLD_FRACTION
    ) -> PetAnalysis:
        """Measure the levels, and find the local maxima of at least `min_suv` in or next to them.

        Each is outlined at `fraction` of its SUVmax. A maximum in the primary GTV is no hot spot.
        Raises `InputError` if there is no level, or a parameter is out of range.
        """
        if not self.level_masks:
            raise InputError("There are no levels to measure yet.")
        if not min_suv > 0:
            raise InputError(f"min_suv is {min_suv:g}; it must be positive.")
        _check_fraction(fraction)
        neck = apply_margin(Mask.from_union(self.grid, self.level_masks.values()), SEARCH_MARGIN_MM)
        indices = np.setdiff1d(
            self._find_pet_voxels(neck)[0], self._find_pet_voxels(self.primary_mask)[0]
        )
        values = self.image.values.take(indices)
        is_peak = (values >= min_suv) & (values >= self._neighbourhood_maxima.take(indices))
        spots: list[HotSpot] = []
        outlined_indices = np.zeros(0, np.intp)
        for index in indices[is_peak][np.argsort(-values[is_peak], kind="stable")]:
            if index in outlined_indices:
                continue
            if len(spots) == _MAX_HOT_SPOTS:
                cause = (
                    f"There are more than {_MAX_HOT_SPOTS} hot spots of SUV {min_suv:g} or more."
                )
                raise InputError(cause, advice="Raise the lowest SUV.")
            spots.append(self._outline_peak(int(index), fraction))
            outlined_indices = np.union1d(
                outlined_indices, self._find_pet_voxels(spots[-1].mask)[0]
            )
        return PetAnalysis(self.measure_levels(), tuple(s for s in spots if s.levels), min_suv)

    def outline_hot_spot(
        self, point_lps: ArrayLike, fraction: float = DEFAULT_THRESHOLD_FRACTION
    ) -> HotSpot:
        """Outline the uptake at the planning CT's `point_lps` at `fraction` of its SUVmax.

        Raises `InputError` if there is no local maximum within 8 mm, or it is in the primary GTV.
        """
        _check_fraction(fraction)
        point = np.asarray(point_lps, float)
        box = self.grid.find_box_between(point - _CLICK_RADIUS_MM, point + _CLICK_RADIUS_MM)
        shape = [axis.stop - axis.start for axis in box]
        indices, _ = self._find_pet_voxels(Mask.from_array(self.grid, np.ones(shape, bool), box))
        values = self.image.values.take(indices)
        is_peak = (values > 0) & (values >= self._neighbourhood_maxima.take(indices))
        if not is_peak.any():
            cause = f"The PET has no local maximum within {_CLICK_RADIUS_MM} mm of this point."
            raise InputError(cause, advice="Choose the hottest part of the node.")
        spot = self._outline_peak(int(indices[is_peak][values[is_peak].argmax()]), fraction)
        if spot.mask.is_empty:
            raise InputError("This uptake lies in the primary GTV, or is smaller than a CT voxel.")
        return spot

    @cached_property
    def _neighbourhood_maxima(self) -> NDArray[np.float32]:
        return np.asarray(ndimage.maximum_filter(self.image.values, 3), np.float32)

    def _find_pet_voxels(self, mask: Mask) -> tuple[NDArray[np.intp], float]:
        """Return the flat indices of the PET voxels nearest to those of `mask`, and the fraction of
        `mask` that is inside the PET.
        """
        voxels = np.argwhere(mask.voxels) + [axis.start for axis in mask.box]
        # Several points per CT voxel, since a PET slice can lie between two CT slices.
        ratios = np.divide(self.grid.spacing_zyx_mm, min(self.image.grid.spacing_zyx_mm))
        counts = np.ceil(1.2 * ratios).astype(int).clip(1, 4)
        offsets = (np.array(list(np.ndindex(*counts))) + 0.5) / counts - 0.5
        points = self.grid.to_lps((voxels[:, None] + offsets).reshape(-1, 3))
        shape = self.image.grid.shape_zyx
        index = np.rint(self.image.grid.to_index(self.transform.transform_points(points)))
        is_inside = ((index >= 0) & (index < shape)).all(axis=1)
        flat = np.ravel_multi_index(tuple(index[is_inside].astype(int).T), shape)
        return np.unique(flat), float(is_inside.mean()) if is_inside.size else 0.0

    def _outline_peak(self, flat_index: int, fraction: float) -> HotSpot:
        suv_max = float(self.image.values.take(flat_index))
        index = np.unravel_index(flat_index, self.image.grid.shape_zyx)
        peak = self.transform.invert_points(self.image.grid.to_lps(index)[None])[0]
        box = self.grid.find_box_between(peak - _OUTLINE_RADIUS_MM, peak + _OUTLINE_RADIUS_MM)
        grid = self.grid.crop_to_box(box)
        values = resample_image(self.image, self.transform, grid).values
        seed = tuple(
            np.clip(np.rint(grid.to_index(peak)), 0, np.subtract(values.shape, 1)).astype(int)
        )
        is_foreign = (values > 1.001 * suv_max) | self.primary_mask.to_array(box)
        core_suv = _CORE_FRACTION * suv_max
        threshold = max(fraction * suv_max, min(_BACKGROUND_SUV, core_suv))
        voxels = _grow_region(values, seed, threshold, is_foreign)
        core = _find_component(values >= min(core_suv, values[seed]), seed)
        doubt = "joined to hotter uptake" * bool((core & (values > 1.001 * suv_max)).any())
        if not _NOISY_SLICE_COUNT <= index[0] < len(self.image.values) - _NOISY_SLICE_COUNT:
            doubt = "at the end of the PET"
        dense = Mask.from_array(self.grid, voxels & (values >= _DENSE_FRACTION * suv_max), box)
        levels = frozenset() if dense.is_empty else find_overlapping_levels(dense, self.level_masks)
        x, y, z = peak.tolist()
        return HotSpot(suv_max, (x, y, z), Mask.from_array(self.grid, voxels, box), levels, doubt)


def _find_component(voxels: NDArray[np.bool_], seed: tuple[int, ...]) -> NDArray[np.bool_]:
    labels, _ = label_components(voxels)
    return np.asarray(voxels & (labels == labels[seed]))


def _check_fraction(fraction: float) -> None:
    if not 0.1 <= fraction <= 0.9:
        raise InputError(f"The threshold is {100 * fraction:g} %; it must be from 10 to 90 %.")


def _grow_region(
    values: NDArray[np.float32],
    seed: tuple[int, ...],
    threshold: float,
    is_foreign: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """Return the voxels of at least `threshold` that are connected to `seed`.

    Where they reach `is_foreign`, such as a hotter lesion, they are divided along the watershed.
    """
    region = _find_component(values >= threshold, seed) & ~is_foreign[seed]
    if not (region & is_foreign).any():
        return np.asarray(region)
    import SimpleITK as sitk

    markers = 2 * (is_foreign & region).astype(np.uint8)
    markers[seed] = 1
    basins = sitk.MorphologicalWatershedFromMarkers(
        sitk.GetImageFromArray(-values * region), sitk.GetImageFromArray(markers), False
    )
    return np.asarray(region & (sitk.GetArrayFromImage(basins) == 1))
