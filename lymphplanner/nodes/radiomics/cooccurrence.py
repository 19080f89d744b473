"""The 24 features of the grey-level co-occurrence matrices, averaged over the directions."""

import numpy as np

from lymphplanner.nodes.radiomics.filters import Floats
from lymphplanner.nodes.radiomics.first_order import Indices, compute_entropy
from lymphplanner.nodes.radiomics.neighbours import VoxelAdjacency


def compute_glcm_features(levels: Indices, neighbours: VoxelAdjacency) -> dict[str, float]:
    """Return the GLCM features of the per-voxel grey `levels` over the pairs in `neighbours`."""
    grey, rank = np.unique(levels, return_inverse=True)
    directions, size, max_level = len(neighbours.lines), len(grey), int(grey[-1])
    pair_cells = (neighbours.direction * size + rank[neighbours.first]) * size
    flat = np.bincount(pair_cells + rank[neighbours.second], minlength=directions * size**2)
    counts = flat.reshape(directions, size, size)
    joint = (counts + counts.transpose(0, 2, 1)) / (2 * counts.sum(axis=(1, 2), keepdims=True))
    cells = joint.reshape(directions, -1)

    def compute_distribution(bin_of_cell: Indices, length: int) -> Floats:
        bins = np.arange(directions)[:, None] * length + bin_of_cell.ravel()
        sums = np.bincount(bins.ravel(), cells.ravel(), directions * length)
        return np.asarray(sums, float).reshape(-1, length)

    difference, total = np.arange(max_level), np.arange(2 * max_level + 1)
    by_difference = compute_distribution(np.abs(grey[:, None] - grey), len(difference))
    by_total = compute_distribution(grey[:, None] + grey, len(total))
    marginal = joint.sum(axis=2)
    mean, mean_difference = marginal @ grey, by_difference @ difference
    centred = grey - mean[:, None]
    variance = (marginal * centred**2).sum(axis=1)
    covariance = np.einsum("di,dij,dj->d", centred, joint, centred)
    centred_sum = total - 2 * mean[:, None]
    tendency = by_total * centred_sum**2
    marginal_entropy, joint_entropy = compute_entropy(marginal), compute_entropy(cells)
    information = 2 * marginal_entropy - joint_entropy
    information[information < 1e-12] = 0
    varies = variance > 1e-12

    per_direction = {
        "Autocorrelation": covariance + mean**2,
        "ClusterProminence": (tendency * centred_sum**2).sum(axis=1),
        "ClusterShade": (tendency * centred_sum).sum(axis=1),
        "ClusterTendency": tendency.sum(axis=1),
        "Contrast": by_difference @ difference**2,
        "Correlation": np.divide(covariance, variance, out=np.ones(directions), where=varies),
        "DifferenceAverage": mean_difference,
        "DifferenceEntropy": compute_entropy(by_difference),
        "DifferenceVariance": (by_difference * (difference - mean_difference[:, None]) ** 2).sum(
            axis=1
        ),
        "Id": by_difference @ (1 / (1 + difference)),
        "Idm": by_difference @ (1 / (1 + difference**2)),
        "Idmn": by_difference @ (1 / (1 + (difference / max_level) ** 2)),
        "Idn": by_difference @ (1 / (1 + difference / max_level)),
        "Imc1": np.divide(-information, marginal_entropy, out=np.zeros(directions), where=varies),
        "Imc2": np.sqrt(-np.expm1(-2 * information)),
        "InverseVariance": by_difference[:, 1:] @ (1 / difference[1:] ** 2),
        "JointAverage": mean,
        "JointEnergy": (cells**2).sum(axis=1),
        "JointEntropy": joint_entropy,
        "MCC": _compute_mcc(joint, marginal),
        "MaximumProbability": cells.max(axis=1),
        "SumAverage": 2 * mean,
        "SumEntropy": compute_entropy(by_total),
        "SumSquares": variance,
    }
    means = np.mean(list(per_direction.values()), axis=1).tolist()
    return dict(zip(per_direction, means, strict=True))


def _compute_mcc(joint: Floats, marginal: Floats) -> Floats:
    """Return the MCC per direction, from a symmetric matrix whose square is similar to Haralick's
    Q.
    """
    if joint.shape[1] == 1:
        return np.ones(len(joint))
    scale = np.divide(1, np.sqrt(marginal), out=np.zeros_like(marginal), where=marginal > 0)
    eigenvalues = np.linalg.eigvalsh(joint * scale[:, :, None] * scale[:, None, :])
    return np.sort(np.abs(eigenvalues), axis=1)[:, -2]
