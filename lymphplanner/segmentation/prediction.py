"""Single-pass inference over a bounding box, and the class probabilities that it returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.resample import compute_field_of_view_mask, resample_ct
from lymphplanner.segmentation.bundle import Bundle

LpsBounds = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The minimum and maximum LPS coordinates of a bounding box, in mm."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """Probabilities on `grid` by class name; 0 outside the scan."""

    grid: Grid
    by_class: dict[str, NDArray[np.float32]]

    def sum_classes(self, names: Iterable[str]) -> NDArray[np.float32]:
        """Return the sum of the probabilities of the classes `names`; absent classes count as 0."""
        total = np.zeros(self.grid.shape_zyx, np.float32)
        for name in names:
            total += self.by_class.get(name, 0)
        return total

    @staticmethod
    def from_classes(
        grid: Grid, names: Iterable[str], values: Iterable[NDArray[np.float32]]
    ) -> Prediction:
        """Pair `names` with the probability arrays `values`, summing classes of the same name."""
        by_class: dict[str, NDArray[np.float32]] = {}
        for name, probability in zip(names, values, strict=True):
            by_class[name] = by_class[name] + probability if name in by_class else probability
        return Prediction(grid, by_class)


def predict_region(
    bundle: Bundle, volume: CtImage, box: LpsBounds, *, with_mirror: bool
) -> Prediction:
    """Run `bundle` on `volume` within the LPS bounds `box`.

    With `with_mirror`, average the logits with those of the left-right mirrored image.
    """
    manifest = bundle.manifest
    spacing, multiple = np.array(manifest.spacing_xyz_mm), np.array(manifest.size_multiple_xyz)
    size = np.ceil((box[1] - box[0] + 1e-6) / spacing / multiple) * multiple
    origin = (box[0] + box[1] - (size - 1) * spacing) / 2
    # Start on a slice, so that slices at the network's own spacing are not blurred.
    nearest_mm = volume.grid.z_mm[np.argmin(np.abs(volume.grid.z_mm - origin[2]))]
    origin[2] = nearest_mm + np.rint((origin[2] - nearest_mm) / spacing[2]) * spacing[2]
    grid = Grid.from_origin(origin, spacing, size)

    hu = resample_ct(volume, grid).hu
    probabilities = bundle.predict_probabilities(hu, with_mirror=with_mirror)
    scanned = compute_field_of_view_mask(volume.grid, grid)
    probabilities *= scanned
    slice_indices = np.flatnonzero(scanned.any(axis=(1, 2)))
    # Repeat the end planes once, so that a level does not fade out on the scan's last slice.
    for end, step in zip((*slice_indices[:1], *slice_indices[-1:]), (-1, 1), strict=False):
        if 0 <= end + step < len(scanned):
            probabilities[:, end + step] = probabilities[:, end]
    return Prediction.from_classes(grid, manifest.classes, probabilities)
