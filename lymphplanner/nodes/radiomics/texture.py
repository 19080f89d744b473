"""The GLRLM (16), GLSZM (16), GLDM (14) and NGTDM (5) texture features.

The first three matrices count items by grey level and size, and use the same formulas.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lymphplanner.nodes.radiomics.filters import Floats
from lymphplanner.nodes.radiomics.first_order import Indices
from lymphplanner.nodes.radiomics.neighbours import VoxelAdjacency

_SHARED = {"GrayLevelNonUniformity": "grey nonuniformity", "GrayLevelVariance": "grey variance"}


def _make_emphasis_names(small: str, large: str, item: str) -> dict[str, str]:
    names = {f"{tone}GrayLevel{item}Emphasis": tone.lower() for tone in ("Low", "High")}
    for word, size in ((small, "small"), (large, "large")):
        names[f"{word}Emphasis"] = size
        names |= {f"{word}{t}GrayLevelEmphasis": f"{size} {t.lower()}" for t in ("Low", "High")}
    return names


_RUNS = {
    **_SHARED,
    **_make_emphasis_names("ShortRun", "LongRun", "Run"),
    "GrayLevelNonUniformityNormalized": "grey nonuniformity normalised",
    "RunEntropy": "entropy",
    "RunLengthNonUniformity": "size nonuniformity",
    "RunLengthNonUniformityNormalized": "size nonuniformity normalised",
    "RunPercentage": "per voxel",
    "RunVariance": "size variance",
}
_ZONES = {
    **_SHARED,
    **_make_emphasis_names("SmallArea", "LargeArea", "Zone"),
    "GrayLevelNonUniformityNormalized": "grey nonuniformity normalised",
    "SizeZoneNonUniformity": "size nonuniformity",
    "SizeZoneNonUniformityNormalized": "size nonuniformity normalised",
    "ZoneEntropy": "entropy",
    "ZonePercentage": "per voxel",
    "ZoneVariance": "size variance",
}
_DEPENDENCE = {
    **_SHARED,
    **_make_emphasis_names("SmallDependence", "LargeDependence", ""),
    "DependenceEntropy": "entropy",
    "DependenceNonUniformity": "size nonuniformity",
    "DependenceNonUniformityNormalized": "size nonuniformity normalised",
    "DependenceVariance": "size variance",
}


def compute_glrlm_features(levels: Indices, neighbours: VoxelAdjacency) -> dict[str, float]:
    """Return the run-length features of the per-voxel grey `levels`, given `neighbours`."""
    line_levels = levels[neighbours.lines].ravel()
    continues_run = neighbours.continues.ravel() & (line_levels == np.roll(line_levels, 1))
    starts = np.flatnonzero(~continues_run)
    lengths = np.diff(starts, append=len(line_levels))
    return _compute_item_features(
        _RUNS, line_levels[starts], lengths, starts // len(levels), len(levels)
    )


def compute_glszm_features(levels: Indices, neighbours: VoxelAdjacency) -> dict[str, float]:
    """Return the size-zone features of the per-voxel grey `levels`, given `neighbours`."""
    first, second = _find_equal_pairs(levels, neighbours)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(levels), len(levels)))
    count, zone = connected_components(graph, directed=False)
    grey = np.zeros(count, np.intp)
    grey[zone] = levels
    return _compute_item_features(_ZONES, grey, np.bincount(zone), np.zeros_like(grey), len(levels))


def compute_gldm_features(levels: Indices, neighbours: VoxelAdjacency) -> dict[str, float]:
    """Return the dependence features of the per-voxel grey `levels`, given `neighbours`."""
    sizes = 1 + np.bincount(
        np.concatenate(_find_equal_pairs(levels, neighbours)), minlength=len(levels)
    )
    return _compute_item_features(_DEPENDENCE, levels, sizes, np.zeros_like(levels), len(levels))


def compute_ngtdm_features(levels: Indices, neighbours: VoxelAdjacency) -> dict[str, float]:
    """Return the NGTDM features of the per-voxel grey `levels`, given `neighbours`."""
    voxels, count = len(levels), neighbours.count
    neighbour_sums = np.bincount(neighbours.first, levels[neighbours.second], voxels)
    neighbour_sums += np.bincount(neighbours.second, levels[neighbours.first], voxels)
    deviations = np.where(count > 0, np.abs(levels - neighbour_sums / np.maximum(count, 1)), 0)
    histogram = np.bincount(levels)
    grey = np.flatnonzero(histogram)
    probability, difference = histogram[grey] / voxels, np.bincount(levels, deviations)[grey]
    weighted = probability * difference
    gap, pair_sums = np.abs(grey[:, None] - grey), probability[:, None] + probability
    spread = probability @ gap**2 @ probability
    imbalance = np.abs(np.subtract.outer(grey * probability, grey * probability)).sum()
    return {
        "Busyness": _safe_divide(weighted.sum(), imbalance),
        "Coarseness": _safe_divide(1, weighted.sum(), default=1e6),
        "Complexity": (gap * (weighted[:, None] + weighted) / pair_sums).sum() / voxels,
        "Contrast": _safe_divide(spread * difference.sum() / voxels, len(grey) * (len(grey) - 1)),
        "Strength": _safe_divide((pair_sums * gap**2).sum(), difference.sum()),
    }


def _find_equal_pairs(levels: Indices, neighbours: VoxelAdjacency) -> tuple[Indices, Indices]:
    same = levels[neighbours.first] == levels[neighbours.second]
    return neighbours.first[same], neighbours.second[same]


def _safe_divide(numerator: float, denominator: float, default: float = 0) -> float:
    return numerator / denominator if denominator else default


def _compute_item_features(
    names: dict[str, str], grey: Indices, size: Indices, group: Indices, voxels: int
) -> dict[str, float]:
    """Compute the features in `names` per `group` (direction), and average over the groups."""
    groups = int(group[-1]) + 1
    present = np.bincount(size) > 0
    sizes, rank = np.flatnonzero(present).astype(float), np.cumsum(present)[size] - 1
    greys = np.arange(1.0, grey.max() + 1)
    shape = groups, len(greys), len(sizes)
    cells = (group * shape[1] + grey - 1) * shape[2] + rank
    counts = np.bincount(cells, minlength=groups * shape[1] * shape[2]).reshape(shape)
    items = counts.sum(axis=(1, 2))
    probability = counts / items[:, None, None]
    by_grey, by_size = probability.sum(axis=2), probability.sum(axis=1)

    def compute_variance(probabilities: Floats, values: Floats) -> Floats:
        return (probabilities * (values - (probabilities @ values)[:, None]) ** 2).sum(axis=1)

    powers = np.array([-2, 2])[:, None]
    low, high = greys**powers
    small, large = sizes**powers
    to_small, to_large = probability @ small, probability @ large
    grey_nonuniformity, size_nonuniformity = (by_grey**2).sum(axis=1), (by_size**2).sum(axis=1)
    used = probability[counts > 0]
    statistics = {
        "low": by_grey @ low,
        "high": by_grey @ high,
        "small": by_size @ small,
        "large": by_size @ large,
        "small low": to_small @ low,
        "small high": to_small @ high,
        "large low": to_large @ low,
        "large high": to_large @ high,
        "grey nonuniformity": grey_nonuniformity * items,
        "grey nonuniformity normalised": grey_nonuniformity,
        "grey variance": compute_variance(by_grey, greys),
        "size nonuniformity": size_nonuniformity * items,
        "size nonuniformity normalised": size_nonuniformity,
        "size variance": compute_variance(by_size, sizes),
        "per voxel": items / voxels,
        "entropy": np.full(groups, -(used @ np.log2(used)) / groups),
    }
    ordered = sorted(names)
    means = np.mean([statistics[names[name]] for name in ordered], axis=1).tolist()
    return dict(zip(ordered, means, strict=True))
