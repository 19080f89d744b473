"""Intensity discretisation and the 18 first-order features."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.nodes.radiomics.filters import Floats
from lymphplanner.nodes.radiomics.settings import MAX_GREY_LEVELS, FeatureSettings

Indices = NDArray[np.intp]


def discretise_intensities(values: Floats, settings: FeatureSettings) -> Indices:
    """Return the 1-based bin index of each of `values`, by the bin count or width in `settings`.

    Raises `InputError` if `settings.bin_width` gives more than `MAX_GREY_LEVELS` bins.
    """
    low, high, width = values.min(), values.max(), settings.bin_width
    if high - low <= 1e-9:
        return np.ones(len(values), np.intp)
    if width is None:
        bin_edges = np.linspace(low, high, settings.bin_count + 1)[:-1]
    elif (high - low) / width >= MAX_GREY_LEVELS:
        cause = f"A bin width of {width:g} gives more than {MAX_GREY_LEVELS} grey levels."
        raise InputError(cause, advice="Use wider bins, or a number of bins.")
    else:
        bin_edges = np.arange(low - low % width, high + width, width)
    return np.searchsorted(bin_edges, values, side="right")


def compute_entropy(probabilities: Floats) -> Floats:
    """Return the Shannon entropy in bits of `probabilities` along the last axis."""
    return -(probabilities * np.log2(probabilities + np.finfo(float).eps)).sum(axis=-1)


def compute_first_order_features(
    values: Floats, levels: Indices, voxel_mm3: float
) -> dict[str, float]:
    """Return the statistics of the intensities `values` and their bin indices `levels`.

    `voxel_mm3` is the voxel volume, used for TotalEnergy.
    """
    minimum, p10, p25, median, p75, p90, maximum = np.percentile(
        values, [0, 10, 25, 50, 75, 90, 100]
    )
    mean, energy = values.mean(), values @ values
    offsets = values - mean
    squares = offsets**2
    variance = squares.mean()
    varies = maximum - minimum > 1e-9
    trimmed = values[(values >= p10) & (values <= p90)]
    probabilities = np.bincount(levels) / len(levels)
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": float(energy),
        "Entropy": float(compute_entropy(probabilities)),
        "InterquartileRange": p75 - p25,
        "Kurtosis": (squares**2).mean() / variance**2 if varies else 0,
        "Maximum": maximum,
        "MeanAbsoluteDeviation": np.abs(offsets).mean(),
        "Mean": mean,
        "Median": median,
        "Minimum": minimum,
        "Range": maximum - minimum,
        "RobustMeanAbsoluteDeviation": np.abs(trimmed - trimmed.mean()).mean(),
        "RootMeanSquared": np.sqrt(energy / len(values)),
        "Skewness": (squares * offsets).mean() / variance**1.5 if varies else 0,
        "TotalEnergy": float(energy) * voxel_mm3,
        "Uniformity": float(probabilities @ probabilities),
        "Variance": variance,
    }
