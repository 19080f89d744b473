"""Classification of CT voxels as outside the body, air and bone, and cropping of masks by it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.imaging.components import label_components
from lymphplanner.imaging.ct_image import AIR_BELOW_HU, BONE_ABOVE_HU, BONE_RIM_HU, CtImage
from lymphplanner.imaging.grid import BoundingBox
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.mask import Mask, shift_box
from lymphplanner.imaging.streaks import is_slice_streaked
from lymphplanner.imaging.vessels import find_enhanced_vessels

OUTSIDE, AIR, BONE = 1, 2, 4
"""The bits of a voxel's class. Soft tissue is 0."""

_KEPT_ISLAND_MM2 = {AIR: 20, BONE: 150}
"""Smaller islands in a mask are not cropped: gas bubbles, clips, plaque and layered contrast."""
_MIN_ISLAND_ENCLOSURE = 0.65
"""The fraction of its perimeter that an island shares with the mask; a half disc has 0.61."""
_MARROW_MM2 = 400
_MIN_BODY_THICKNESS_MM = 4
_UNDILUTED_HU, _MIN_UNDILUTED_FRACTION = 2300, 0.05
"""Bone does not reach this density, and undiluted contrast does."""
_REFERENCE_RANGE_MM, _REFERENCE_MARGIN_MM = 30, 2
_CONTEXT_MM = 20
_MIDLINE_OFFSETS_MM = np.array([-30, 0, 30])

BoolArray = NDArray[np.bool_]
ClassArray = NDArray[np.uint8]


class TissueClassifier:
    """The tissue classes of `volume`, computed on demand and cached per slice.

    `box` restricts the classification to that region, which is faster. An air cavity that extends
    beyond the region then counts as outside the body.
    """

    def __init__(self, volume: CtImage, box: BoundingBox | None = None) -> None:
        grid = volume.grid
        self._volume = volume
        self._region = (grid.full_box[0], *pad_box(grid, box or grid.full_box, _CONTEXT_MM)[1:])
        self._pixel_mm2 = float(np.prod(grid.spacing_xy_mm))
        self._classes_by_slice: dict[int, ClassArray] = {}
        self._is_streaked_by_slice: dict[int, bool] = {}

    def get_classes(self, box: BoundingBox) -> ClassArray:
        """Return the `OUTSIDE`, `AIR` and `BONE` bits of each voxel of `box`."""
        z, y, x = shift_box(box, self._region, -1)
        return np.array([self._get_slice_classes(index)[y, x] for index in range(z.start, z.stop)])

    def crop_mask(self, mask: Mask, *, bone: bool, air: bool) -> Mask:
        """Return the part of `mask` inside the body, without bone if `bone` and without internal
        air if `air`.
        """
        if mask.is_empty:
            return mask
        classes = self.get_classes(mask.box)
        kept = mask.voxels & (classes & OUTSIDE == 0)
        for bit in [BONE] * bone + [AIR] * air:
            excluded = kept & (classes & bit > 0)
            kept &= ~excluded
            for z in np.flatnonzero(excluded.any(axis=(1, 2))):
                box = _find_bounds(excluded[z], padding=1)
                kept[z][box] |= self._find_islands(
                    excluded[z][box], kept[z][box], _KEPT_ISLAND_MM2[bit]
                )
        return Mask.from_array(mask.grid, kept, mask.box)

    def _get_slice_classes(self, z: int) -> ClassArray:
        if z not in self._classes_by_slice:
            classes = self._classify_slice(z)
            if self._is_streaked(z):
                classes = self._remove_streaks(classes, z)
            self._classes_by_slice[z] = classes
        return self._classes_by_slice[z]

    def _is_streaked(self, z: int) -> bool:
        if z not in self._is_streaked_by_slice:
            spacing = self._volume.grid.spacing_xy_mm
            self._is_streaked_by_slice[z] = is_slice_streaked(self._volume.hu[z], spacing)
        return self._is_streaked_by_slice[z]

    def _remove_streaks(self, classes: ClassArray, z: int) -> ClassArray:
        """Keep only the `classes` of slice `z` that the nearest slice without streaks, above or
        below, has at the same position.
        """
        z_mm, references = self._volume.grid.z_mm, []
        for indices in (range(z - 1, -1, -1), range(z + 1, len(z_mm))):
            nearby = (i for i in indices if abs(z_mm[i] - z_mm[z]) <= _REFERENCE_RANGE_MM)
            if (index := next((i for i in nearby if not self._is_streaked(i)), None)) is not None:
                references.append(self._get_slice_classes(index))
        if not references:
            return classes
        reference = np.bitwise_or.reduce(references)
        is_outside, is_air, is_bone = (
            self._dilate_pixels(reference & bits > 0, _REFERENCE_MARGIN_MM)
            for bits in (OUTSIDE, AIR, BONE)
        )
        # A dark streak can connect the airway to the outside.
        is_dark = classes & (OUTSIDE | AIR) > 0
        is_outside &= classes & OUTSIDE > 0
        is_air &= is_dark & ~is_outside
        return _encode_classes(is_outside, is_air, is_bone & (classes & BONE > 0))

    def _classify_slice(self, z: int) -> ClassArray:
        hu = self._volume.hu[z][self._region[1:]]
        classes = np.full(hu.shape, OUTSIDE, np.uint8)
        # The opening removes the immobilisation mask and the couch, which enclose air.
        radius_mm = _MIN_BODY_THICKNESS_MM / 2
        solid = self._dilate_pixels(~self._dilate_pixels(hu < AIR_BELOW_HU, radius_mm), radius_mm)
        if box := _find_bounds(solid):
            hu, solid = hu[box], solid[box]
            body = solid | self._find_holes(solid, np.inf)
            air = body & (hu < AIR_BELOW_HU)
            midline_column = self._find_midline(z) - self._region[2].start - box[1].start
            adjacent = self._volume.hu[max(z - 1, 0) : z + 2, *self._region[1:]][:, *box]
            bone = self._find_bone(hu, adjacent.max(axis=0) > _UNDILUTED_HU, midline_column)
            classes[box] = _encode_classes(~body, air, bone & solid)
        return classes

    def _find_midline(self, z: int) -> float:
        """Return the mean column of the bone candidates around slice `z`, which are symmetric."""
        z_mm = self._volume.grid.z_mm
        indices = np.searchsorted(z_mm, z_mm[z] + _MIDLINE_OFFSETS_MM).clip(max=len(z_mm) - 1)
        hu = self._volume.hu[indices, ::4]
        counts = np.count_nonzero(hu > BONE_RIM_HU, axis=(0, 1))
        return float(counts @ np.arange(len(counts)) / max(counts.sum(), 1))

    def _find_bone(
        self, hu: NDArray[np.int16], exceeds_bone: BoolArray, midline_column: float
    ) -> BoolArray:
        """Return the dense pixels of `hu` that are not contrast, with their rim and marrow.

        `exceeds_bone` marks the pixels above `_UNDILUTED_HU` on this slice or an adjacent one.
        """
        result = np.zeros(hu.shape, bool)
        if box := _find_bounds(hu > BONE_ABOVE_HU, padding=8):
            hu = hu[box]
            dense = hu > BONE_ABOVE_HU
            dense &= ~find_enhanced_vessels(
                hu, self._volume.grid.spacing_xy_mm, midline_column - box[1].start
            )
            if (is_undiluted := dense & exceeds_bone[box]).any():
                labels, sizes = label_components(dense)
                counts = np.bincount(labels[is_undiluted], minlength=len(sizes))
                dense &= (counts < _MIN_UNDILUTED_FRACTION * sizes)[labels]
            bone = ndimage.binary_dilation(dense, mask=hu > BONE_RIM_HU)
            result[box] = bone | self._find_holes(bone, _MARROW_MM2)
        return result

    def _dilate_pixels(self, pixels: BoolArray, radius_mm: float) -> BoolArray:
        """Return the 2D array `pixels` dilated by a square with a half-width of `radius_mm`."""
        result = pixels.copy()
        for view, step_mm in zip((result.T, result), self._volume.grid.spacing_xy_mm, strict=True):
            for _ in range(round(radius_mm / step_mm)):
                view[1:] |= view[:-1]
                view[:-1] |= view[1:]
        return result

    def _find_islands(self, pixels: BoolArray, rest: BoolArray, below_mm2: float) -> BoolArray:
        """Return the components of `pixels` under `below_mm2` that `rest` mostly encloses."""
        labels, sizes = label_components(pixels)
        padded = np.zeros((2, pixels.shape[0] + 2, pixels.shape[1] + 2), bool)
        padded[:, 1:-1, 1:-1] = pixels, rest
        pixel_labels = labels[pixels]
        perimeter, shared = (
            np.bincount(pixel_labels, _count_neighbours(region)[pixels], len(sizes))
            for region in (~padded[0], padded[1])
        )
        is_small = sizes * self._pixel_mm2 < below_mm2
        is_island: BoolArray = is_small & (shared > _MIN_ISLAND_ENCLOSURE * perimeter)
        return is_island[labels]

    def _find_holes(self, pixels: BoolArray, below_mm2: float) -> BoolArray:
        """Return the holes of the 2D array `pixels` whose area is under `below_mm2`."""
        labels, sizes = label_components(~np.pad(pixels, 1))
        is_hole = sizes * self._pixel_mm2 < below_mm2
        is_hole[[0, labels[0, 0]]] = False
        return is_hole[labels[1:-1, 1:-1]]


def _encode_classes(outside: BoolArray, air: BoolArray, bone: BoolArray) -> ClassArray:
    return outside * np.uint8(OUTSIDE) | air * np.uint8(AIR) | bone * np.uint8(BONE)


def _count_neighbours(padded: BoolArray) -> NDArray[np.uint8]:
    """Return the number of true 4-neighbours of each interior pixel of `padded`."""
    values = padded.view(np.uint8)
    return values[:-2, 1:-1] + values[2:, 1:-1] + values[1:-1, :-2] + values[1:-1, 2:]


def _find_bounds(pixels: BoolArray, padding: int = 0) -> tuple[slice, ...]:
    """Return the bounding box of the 2D array `pixels` with `padding`, or () if it is empty."""
    occupied = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    return tuple(slice(max(i[0] - padding, 0), i[-1] + 1 + padding) for i in occupied if i.size)
