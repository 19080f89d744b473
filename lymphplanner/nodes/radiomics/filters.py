"""The 15 derived images from which intensity and texture features are computed.

The paper does not list its filters; with these, pyradiomics gives its feature count of 1,409.
"""

from collections.abc import Iterator

import numpy as np
import pywt
from numpy.typing import NDArray
from skimage.feature import local_binary_pattern

Floats = NDArray[np.float64]

FILTER_RADIUS_VOXELS = 4
"""The margin around the node, in voxels, that the filters require."""
_BANDS = ("LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH", "LLL")
"""Low or high pass along x, y and z."""


def apply_filters(image: Floats, spacing_zyx_mm: tuple[float, ...]) -> Iterator[tuple[str, Floats]]:
    """Yield (pyradiomics image type, filtered `image`) for voxels of size `spacing_zyx_mm`."""
    yield "original", image

    padded = np.pad(image, [(0, size % 2) for size in image.shape], mode="wrap")
    [bands] = pywt.swtn(padded, "coif1", level=1, axes=(2, 1, 0))
    unpadded = tuple(map(slice, image.shape))
    for band in _BANDS:
        yield f"wavelet-{band}", bands[band.replace("L", "a").replace("H", "d")][unpadded]

    # Keep this order of operations: rounding decides the bin of a value on a bin edge.
    size, sign = np.abs(image), np.sign(image)
    largest = float(size.max()) or 1.0
    yield "square", (image * (1 / np.sqrt(largest))) ** 2
    yield "squareroot", sign * np.sqrt(size * largest)
    yield "logarithm", sign * np.log(size + 1) * (largest / np.log(largest + 1))
    yield "exponential", np.exp(image * (np.log(largest) / largest))
    yield "gradient", _compute_gradient_magnitude(image, spacing_zyx_mm)
    yield "lbp-2D", _compute_binary_patterns(image)


def _compute_gradient_magnitude(image: Floats, spacing_zyx_mm: tuple[float, ...]) -> Floats:
    """Return the central-difference gradient magnitude, rounded to float32 to match ITK."""
    gradients = np.gradient(np.pad(image, 1, mode="edge"), *spacing_zyx_mm)
    magnitude = np.asarray(np.sqrt(np.square(gradients).sum(axis=0)), dtype=np.float32)
    return magnitude[1:-1, 1:-1, 1:-1].astype(float)


def _compute_binary_patterns(image: Floats) -> Floats:
    integer_image = image.astype(np.int64)
    if not np.array_equal(integer_image, image):
        # Local binary patterns depend on ties, which integers preserve exactly.
        integer_image = np.rint(image * 1e6).astype(np.int64)
    return np.array(
        [local_binary_pattern(image_slice, 8, 1, "uniform") for image_slice in integer_image]
    )
