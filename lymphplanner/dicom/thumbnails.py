"""A preview image of a series, for the series chooser."""

import numpy as np
from numpy.typing import NDArray

from lymphplanner.dicom.discovery import SeriesEntry
from lymphplanner.dicom.limits import MAX_MATRIX
from lymphplanner.dicom.pixels import PixelFile
from lymphplanner.dicom.sources import SourceReader
from lymphplanner.errors import InputError


def render_thumbnail(entry: SeriesEntry, size: int = 128) -> NDArray[np.uint8] | None:
    """Return a greyscale image of the middle slice of `entry`, or None if it is unreadable.

    The result has `size` x `size` pixels and keeps the aspect ratio. A usable series is shown with
    the patient's left on the right and anterior at the top.
    """
    images = [(header, frame) for header in entry.headers for frame in header.frames]
    if not images:
        return None
    header, frame = images[len(images) // 2]
    if not 0 < min(header.rows, header.columns) <= max(header.rows, header.columns) <= MAX_MATRIX:
        return None
    try:
        with SourceReader() as opener, np.errstate(all="ignore"):
            hu = np.nan_to_num(PixelFile(header, opener).decode_hu(frame))
    except InputError:
        return None
    hu = entry.stack.reorient_slice(hu) if entry.stack else hu
    spacing_mm = np.array(entry.stack.grid.spacing_xy_mm[::-1] if entry.stack else (1.0, 1.0))
    extent_mm = spacing_mm * hu.shape
    height, width = np.maximum(1, np.rint(size * extent_mm / extent_mm.max())).astype(int)
    rows, columns = (
        ((np.arange(count) + 0.5) * total / count).astype(int)
        for count, total in zip((height, width), hu.shape, strict=True)
    )
    preview = np.zeros((size, size), np.uint8)
    top, left = (size - height) // 2, (size - width) // 2
    grey = np.interp(hu[np.ix_(rows, columns)], (-300, 400), (0, 255))
    preview[top : top + height, left : left + width] = grey
    return preview
