"""The secondary image that the viewer shows, resampled to the planning CT in the background."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QObject, Signal

from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Unit
from lymphplanner.planning.undo.changes import Change
from lymphplanner.progress import Progress
from lymphplanner.ui.images.display_settings import DisplaySettings, FusionMode
from lymphplanner.ui.latest_job import LatestJobRunner
from lymphplanner.ui.session import Session
from lymphplanner.ui.viewer.state import ViewState

if TYPE_CHECKING:
    from lymphplanner.planning.secondary_image import ImageRegistration
    from lymphplanner.registration.transforms import Transform

_PREVIEW_VOXEL_MM = 3.0
_MAX_CACHED_IMAGES = 3


@dataclass(frozen=True)
class _ResampledImage:
    image: Image
    transform: Transform
    min_voxel_mm: float


class Fusion(QObject):
    """Keeps the overlay of `view_state` in step with the case. It never changes the case."""

    changed = Signal()

    def __init__(self, session: Session, view_state: ViewState) -> None:
        super().__init__(view_state)
        self._session, self._view_state = session, view_state
        self.name: str | None = None
        """The selected image."""
        self._settings: dict[Image, DisplaySettings] = {}
        self._resampled: dict[Image, _ResampledImage] = {}
        self._requested: tuple[Image, Transform, float] | None = None
        self._runner = LatestJobRunner(session.jobs, session.jobs.failed.emit)
        session.opened.connect(self._clear_images)
        session.subscribe_to_changes(self, Change.IMAGES, self._update_overlay)

    @property
    def image(self) -> Image | None:
        """The selected image, on its own grid; None if there is none or it was not found."""
        images = self._session.case.state.secondary_images if self._session.case else {}
        loaded = images[self.name].loaded if self.name and self.name in images else None
        return loaded.image if loaded else None

    @property
    def registration(self) -> ImageRegistration | None:
        case = self._session.case
        return case.images.get_registration(self.name) if case and self.name else None

    @property
    def settings(self) -> DisplaySettings | None:
        if (image := self.image) is None:
            return None
        if image not in self._settings:
            self._settings[image] = DisplaySettings.from_image(image)
        return self._settings[image]

    def select_image(self, name: str | None) -> None:
        self.name = name
        self._update_overlay()

    def update_settings(self, **values: Any) -> None:
        """Replace the `DisplaySettings` fields in `values` for the selected image."""
        if (image := self.image) and (settings := self.settings):
            self._settings[image] = replace(settings, **values)
            self._update_overlay()

    def _clear_images(self) -> None:
        self.name, self._settings, self._resampled, self._requested = None, {}, {}, None
        self._runner.cancel_request()

    def _update_overlay(self) -> None:
        names = self._session.case.images.names if self._session.case else []
        if self.name not in names:
            self.name = next(reversed(names), None)
        image, registration, settings = self.image, self.registration, self.settings
        layers = []
        if image and registration and settings and settings.mode is not FusionMode.OFF:
            # Only a shared frame of reference has no quality, and it needs no resampling.
            shown = self._get_resampled(image, registration) if registration.quality else image
            warning = "" if registration.is_accepted else "Registration not accepted"
            if registration.is_poor:
                warning = f"Poor registration{'' if registration.is_accepted else ', not accepted'}"
            layers = [settings.make_layer(shown, self.name or "", warning)] if shown else []
        self._view_state.set_overlay_layers("fusion", layers)
        self.changed.emit()

    def _get_resampled(self, image: Image, registration: ImageRegistration) -> Image | None:
        """Return `image` in the CT's coordinates: a coarse preview first, then in full detail."""
        transform, cached = registration.transform, self._resampled.get(image)
        if cached is None or cached.transform is not transform:
            self._request_resampling(image, transform, _PREVIEW_VOXEL_MM)
            # While the user adjusts, the previous result stays, so that the view does not flicker.
            return cached.image if cached and not registration.is_accepted else None
        if cached.min_voxel_mm:
            self._request_resampling(image, transform, 0)
        return cached.image

    def _request_resampling(self, image: Image, transform: Transform, min_voxel_mm: float) -> None:
        def store_result(result: Image) -> None:
            self._requested = None
            self._resampled[image] = _ResampledImage(result, transform, min_voxel_mm)
            if len(self._resampled) > _MAX_CACHED_IMAGES:
                del self._resampled[next(iter(self._resampled))]
            self._update_overlay()

        if self._requested != (request := (image, transform, min_voxel_mm)):
            self._requested, grid = request, self._session.open_case.grid
            self._runner.submit_job(partial(_resample_for_display, *request, grid), store_result)


def _resample_for_display(
    image: Image, transform: Transform, min_voxel_mm: float, ct_grid: Grid, _: Progress
) -> Image:
    """Resample `image` where it overlaps `ct_grid`, no finer than its detail or `min_voxel_mm`."""
    from lymphplanner.registration.interpolation import compute_box_corners
    from lymphplanner.registration.resampling import resample_image

    corners = transform.rigid.invert_points(compute_box_corners(image.grid.corners_lps))
    box = ct_grid.find_box_between(corners.min(axis=0), corners.max(axis=0))
    is_empty = any(axis.stop <= axis.start for axis in box)
    grid = ct_grid.crop_to_box((slice(1), slice(1), slice(1)) if is_empty else box)
    pixel_mm = max(min(*grid.spacing_xy_mm, 1), min(image.grid.spacing_xy_mm) / 2, min_voxel_mm)
    size_x, size_y = (np.multiply(grid.size_xy, grid.spacing_xy_mm) // pixel_mm + 1).astype(int)
    z_mm = grid.slice_positions_mm[:: max(1, round(min_voxel_mm / grid.spacing_zyx_mm[0]))]
    grid = Grid(grid.origin_xy_mm, (pixel_mm, pixel_mm), (int(size_x), int(size_y)), z_mm)
    result = resample_image(image, transform, grid)
    if image.unit is Unit.HU:
        return Image(grid, result.values.astype(np.int16), image.modality, image.unit)
    return result
