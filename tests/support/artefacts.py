"""Simulated CT artefacts. Each function changes `hu`, one slice on `grid`, in place."""

import numpy as np
from scipy import ndimage

MAX_HU = 3071


def compute_polar_coordinates(grid, centre_xy):
    """Return the distance in mm and the angle of each pixel of `grid` from `centre_xy`."""
    x, y = grid.x_mm[None] - centre_xy[0], grid.y_mm[:, None] - centre_xy[1]
    return np.hypot(x, y), np.arctan2(y, x)


def add_vein(hu, grid, centre_xy, enhancement_hu, radius_mm=8):
    """Enhance the soft tissue in a disc by `enhancement_hu`, a number or a slice. Noise is kept."""
    distance_mm, _ = compute_polar_coordinates(grid, centre_xy)
    lumen = (distance_mm < radius_mm) & (np.abs(hu) < 200)
    weight = ndimage.gaussian_filter(lumen.astype(float), 0.6 / grid.spacing_xy_mm[0])
    hu[:] = np.minimum(hu + weight * enhancement_hu, MAX_HU)


def add_undiluted_contrast(hu, grid, centre_xy, rng):
    """Fill a vein with unevenly mixed contrast of about 1800 HU."""
    texture = ndimage.gaussian_filter(rng.normal(size=hu.shape), 2.5 / grid.spacing_xy_mm[0])
    add_vein(hu, grid, centre_xy, np.maximum(1800 + 700 * texture / texture.std(), 300))


def add_streaks(hu, grid, centre_xy, rng, amplitude_hu=700):
    """Add a metal filling and its streaks, which have half of `amplitude_hu` at 40 mm."""
    distance_mm, angle = compute_polar_coordinates(grid, centre_xy)
    profile = np.interp(angle, np.linspace(0, np.pi, 61)[:-1], rng.normal(size=60), period=np.pi)
    streaks = amplitude_hu * profile / (1 + distance_mm / 40)
    hu[:] = np.where(distance_mm < 4, MAX_HU, np.clip(hu + streaks, -1024, MAX_HU))


def limit_field_of_view(hu, grid, centre_xy, diameter_mm):
    """Pad everything outside a circle. `hu` may also be a volume."""
    hu[..., compute_polar_coordinates(grid, centre_xy)[0] > diameter_mm / 2] = -1024
