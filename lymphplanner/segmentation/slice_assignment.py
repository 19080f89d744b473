"""Assignment of axial slices to the levels of a stack."""

import numpy as np
from numpy.typing import NDArray


def assign_slices_to_levels(mass: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return a non-decreasing level index per slice that maximises the summed probability mass.

    `mass[slice, level]` is a level's mass on a slice; both axes run from caudal to cranial.
    """
    best = np.zeros(mass.shape)
    previous_best = np.zeros(mass.shape[1])
    for slice_index, slice_mass in enumerate(mass):
        best[slice_index] = previous_best + slice_mass
        previous_best = np.maximum.accumulate(best[slice_index])
    level_indices = np.zeros(len(mass), np.intp)
    highest = mass.shape[1] - 1
    for slice_index in reversed(range(len(mass))):
        highest = level_indices[slice_index] = int(np.argmax(best[slice_index, : highest + 1]))
    return level_indices
