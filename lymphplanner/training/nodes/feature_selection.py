"""The paper's three feature-selection methods. Matrices are indexed `[node, feature]`."""

import numpy as np
from scipy.stats import mannwhitneyu, rankdata

from lymphplanner.nodes.evaluation import Booleans, Floats, Indices

MIN_ICC = 0.75
SIGNIFICANCE = 0.05
MIN_FEATURE_COUNT = 3
DUPLICATE_CORRELATION = 0.95
"""A feature whose rank correlation with a selected one exceeds this counts as a duplicate."""


def compute_icc(first: Floats, second: Floats) -> Floats:
    """Return each feature's ICC(2,1), absolute agreement (Shrout and Fleiss), between two
    readers.
    """
    count = len(first)
    between_nodes = 2 * ((first + second) / 2).var(axis=0, ddof=1)
    between_readers = count * (first - second).mean(axis=0) ** 2 / 2
    error = (first - second).var(axis=0, ddof=1) / 2
    total = between_nodes + error + 2 * (between_readers - error) / count
    return np.divide(between_nodes - error, total, out=np.zeros_like(total), where=total > 0)


def select_significant_features(values: Floats, label: Booleans) -> Indices:
    """Return the indices of features that separate `label` by the Mann-Whitney U test.

    At least the `MIN_FEATURE_COUNT` with the lowest p-values are returned.
    """
    p_values = mannwhitneyu(values[label], values[~label], method="asymptotic").pvalue
    count = max(int((p_values < SIGNIFICANCE).sum()), MIN_FEATURE_COUNT)
    return np.sort(np.argsort(p_values, kind="stable")[:count])


def select_mrmr_features(values: Floats, label: Booleans, count: int) -> Indices:
    """Return the indices of `count` features by rank mRMR: F statistic over summed correlation."""
    ranks = rankdata(np.column_stack([label, values]), axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0) / np.sqrt(len(ranks))
    target, features = ranks[:, 0], ranks[:, 1:]
    explained = (target @ features) ** 2
    relevance, redundancy = explained / (1 + 1e-9 - explained), np.full(values.shape[1], 1e-3)
    selected: list[int] = []
    for _ in range(min(count, values.shape[1])):
        scores = relevance / redundancy
        scores[selected] = -1
        selected.append(int(scores.argmax()))
        correlation = np.abs(features[:, selected[-1]] @ features)
        redundancy += correlation
        relevance[correlation > DUPLICATE_CORRELATION] = 0
    return np.array(selected)
