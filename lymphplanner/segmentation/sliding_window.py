"""nnU-Net's sliding-window inference, restricted to a bounding box of the scan."""

from functools import reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import BoundingBox, Grid
from lymphplanner.imaging.resample import resample_array
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import Bundle, SlidingWindow, softmax_in_place
from lymphplanner.segmentation.nnunet_resampling import (
    SplineInterpolator,
    find_low_resolution_axis,
    make_covering_grid,
)
from lymphplanner.segmentation.prediction import LpsBounds, Prediction

MAX_NECK_BYTES, MAX_SCAN_BYTES = 1_600_000_000, 8_000_000_000
"""Limits on the size of the score array, over all classes."""
_MIN_POSTPROCESSING_SPACING_XYZ_MM = (0.95, 0.95, 1.9)


def predict_in_patches(
    bundle: Bundle, volume: CtImage, box: LpsBounds, progress: Progress = ignore_progress
) -> Prediction:
    """Run `bundle` on `volume` within the LPS bounds `box`, expanded to at least one patch.

    Raise `InputError` if the scores would exceed `MAX_NECK_BYTES`.
    """
    predictor = _SlidingWindowPredictor(bundle, volume)
    grid = predictor.model_grid.crop_to_box(
        predictor.expand_to_patch(predictor.model_grid.find_box_between(*box))
    )
    scores = predictor.compute_scores(grid, MAX_NECK_BYTES, progress)
    if not predictor.averages_probabilities:
        softmax_in_place(scores)
    spacing = grid.spacing_zyx_mm[::-1]
    if np.all(np.greater_equal(spacing, _MIN_POSTPROCESSING_SPACING_XYZ_MM)):
        return Prediction.from_classes(grid, bundle.manifest.classes, scores)
    # Post-processing allocates about 50 arrays of this shape, so limit the resolution.
    coarser = make_covering_grid(grid, np.maximum(spacing, _MIN_POSTPROCESSING_SPACING_XYZ_MM))
    resampled = (resample_array(each, grid, coarser) for each in scores)
    return Prediction.from_classes(coarser, bundle.manifest.classes, resampled)


def predict_label_map(
    bundle: Bundle, volume: CtImage, progress: Progress = ignore_progress
) -> NDArray[np.uint8]:
    """Return the label map of `bundle` for all of `volume`, as nnU-Net does without mirroring."""
    predictor = _SlidingWindowPredictor(bundle, volume)
    scores = predictor.compute_scores(predictor.model_grid, MAX_SCAN_BYTES, progress)
    interpolator = SplineInterpolator(
        predictor.model_grid, volume.grid, 1, predictor.nearest_axis, predictor.flipped_zyx
    )
    return interpolator.interpolate_labels(scores)


def compute_patch_starts(size: int, patch: int) -> list[int]:
    """Return evenly spaced start indices for patches that cover `size` with at least 50 %
    overlap.
    """
    count = int(np.ceil((size - patch) / (patch / 2))) + 1
    return np.rint(np.linspace(0, size - patch, count)).astype(int).tolist()


class _SlidingWindowPredictor:
    def __init__(self, bundle: Bundle, volume: CtImage) -> None:
        manifest = bundle.manifest
        if manifest.window is None:
            raise InputError("This network was not imported from nnU-Net.", path=bundle.directory)
        self.bundle, self.volume = bundle, volume
        self.window: SlidingWindow = manifest.window
        self.patch_zyx = self.window.patch_xyz[::-1]
        self.flipped_zyx = [letter in "RAI" for letter in self.window.orientation[::-1]]
        self.averages_probabilities = self.window.convention == "nnU-Net v1"
        self.model_grid = make_covering_grid(volume.grid, manifest.spacing_xyz_mm)
        spacings = [volume.grid.spacing_zyx_mm, manifest.spacing_xyz_mm[::-1]]
        self.nearest_axis = find_low_resolution_axis(*spacings)

    def expand_to_patch(self, box: BoundingBox) -> BoundingBox:
        expanded = []
        for axis, patch, size in zip(box, self.patch_zyx, self.model_grid.shape_zyx, strict=True):
            length = min(max(axis.stop - axis.start, patch), size)
            start = min(max((axis.start + axis.stop - length) // 2, 0), size - length)
            expanded.append(slice(start, start + length))
        return expanded[0], expanded[1], expanded[2]

    def compute_scores(self, grid: Grid, max_bytes: int, progress: Progress) -> NDArray[np.float32]:
        """Return the weighted mean of the patches' outputs, as (class, z, y, x) on `grid`."""
        shape = np.maximum(grid.shape_zyx, self.patch_zyx).tolist()
        classes = len(self.bundle.manifest.classes)
        if (required_bytes := 4 * classes * np.prod(shape, dtype=float)) > max_bytes:
            raise InputError(
                f"At its spacing, this network's {classes} classes need "
                f"{required_bytes / 1e9:.1f} GB; "
                f"the limit is {max_bytes / 1e9:g} GB.",
                path=self.bundle.directory,
            )
        flip = tuple(slice(None, None, -1 if flipped else 1) for flipped in self.flipped_zyx)
        inside = tuple(
            slice((padded - size) // 2, (padded - size) // 2 + size)
            for padded, size in zip(shape, grid.shape_zyx, strict=True)
        )
        image = np.zeros(shape, np.float32)
        image[inside] = self._normalise_intensities(grid)[flip]

        compute_logits = self.bundle.create_predictor()
        scores, total = np.zeros((classes, *shape), np.float32), np.zeros(shape, np.float32)
        weight = _make_gaussian_weights(self.patch_zyx)
        corners = list(product(*map(compute_patch_starts, shape, self.patch_zyx, strict=True)))
        for patch_index, corner in enumerate(corners):
            progress(patch_index / len(corners), "Drawing the levels")
            part = tuple(slice(a, a + size) for a, size in zip(corner, self.patch_zyx, strict=True))
            output = compute_logits(image[part])
            if self.averages_probabilities:
                softmax_in_place(output)
            output *= weight
            scores[:, *part] += output
            total[part] += weight
        scores /= total
        return scores[:, *inside][:, *flip]

    def _normalise_intensities(self, grid: Grid) -> NDArray[np.float32]:
        hu, window = self.volume.hu, self.window
        own_range = float(hu.min()), float(hu.max())
        clipped = np.clip(own_range, *(window.clip_hu or own_range)).tolist()
        spline = SplineInterpolator(self.volume.grid, grid, 3, self.nearest_axis, self.flipped_zyx)
        is_v2 = window.convention == "nnU-Net v2"
        mask = ndimage.binary_fill_holes(hu != 0) if window.use_nonzero_mask else None
        mean, sd = window.mean_and_sd_hu or _compute_mean_and_sd(hu, mask)
        if is_v2 and mask is not None:
            hu = np.where(mask, hu, np.float32(mean))  # This becomes 0 on normalisation.
        # v2 normalises before it resamples, and v1 after. Both cut off the spline's overshoot.
        values = spline.interpolate_values(hu, *(clipped if is_v2 else own_range))
        values = (np.clip(values, *clipped, out=values) - mean) / sd
        if not is_v2 and mask is not None:
            linear = SplineInterpolator(
                self.volume.grid, grid, 1, self.nearest_axis, self.flipped_zyx
            )
            values[linear.interpolate_values(mask, 0, 1) < 0.5] = 0
        return values


def _compute_mean_and_sd(
    hu: NDArray[np.int16], mask: NDArray[np.bool_] | None
) -> tuple[float, float]:
    """Return the statistics of `hu` within `mask`, or of all of it if `mask` is None or empty."""
    planes = hu if mask is None or not mask.any() else map(np.extract, mask, hu, strict=True)
    counts, means, variances = np.transpose([(p.size, p.mean(), p.var()) for p in planes if p.size])
    mean = np.average(means, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, weights=counts)
    return float(mean), max(float(np.sqrt(variance)), 1e-8)


def _make_gaussian_weights(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return a Gaussian patch weight of `shape`, with sigma an eighth of each side."""
    curves = [np.exp(-32 * ((np.arange(size) - size // 2) / size) ** 2) for size in shape]
    return np.asarray(reduce(np.multiply.outer, curves), np.float32)
