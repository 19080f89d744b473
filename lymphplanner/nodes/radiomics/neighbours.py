"""The 26-connected adjacency of a mask's voxels, computed once for all derived images."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from lymphplanner.nodes.radiomics.first_order import Indices

_DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]
"""One of each pair of opposites among the 26."""


@dataclass(frozen=True, eq=False)
class VoxelAdjacency:
    """Adjacent voxel pairs, indexed in C order. Directions without any pair are omitted."""

    lines: Indices
    """`[direction, position]`: all the voxels, in order along that direction's lines."""
    continues: NDArray[np.bool_]
    """`[direction, position]`: whether the voxel is adjacent to its predecessor."""
    first: Indices
    second: Indices
    direction: Indices
    """With `first` and `second`, one entry for each adjacent pair."""
    count: Indices
    """Each voxel's number of neighbours."""

    @staticmethod
    def from_mask(mask: NDArray[np.bool_]) -> VoxelAdjacency:
        padded = np.pad(mask, 1)
        _, rows, columns = padded.shape
        flat_indices = np.flatnonzero(padded)
        strides = np.array(_DIRECTIONS) @ (rows * columns, columns, 1)
        lines = np.argsort(flat_indices % strides[:, None], axis=1, kind="stable")
        continues = np.zeros(lines.shape, bool)
        continues[:, 1:] = np.diff(flat_indices[lines], axis=1) == strides[:, None]
        used = continues.any(axis=1)
        lines, continues = lines[used], continues[used]
        direction, position = np.nonzero(continues)
        first, second = lines[direction, position - 1], lines[direction, position]
        count = np.bincount(np.concatenate([first, second]), minlength=len(flat_indices))
        return VoxelAdjacency(lines, continues, first, second, direction, count)
