"""Round trip of a small CT through each supported transfer syntax."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid

_LOSSLESS_JPEG = partial(imagecodecs.jpeg_encode, lossless=True, bitspersample=12)
_JPEG_2000 = partial(imagecodecs.jpeg2k_encode, codecformat="j2k", bitspersample=12)
_HIGH_THROUGHPUT = partial(imagecodecs.htj2k_encode, reversible=True)
_ENCODERS: dict[str, Callable[[NDArray[Any]], Any]] = {
    uid.JPEGBaseline8Bit: partial(imagecodecs.jpeg_encode, level=100),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg_encode, level=100, bitspersample=12),
    uid.JPEGLossless: partial(_LOSSLESS_JPEG, predictor=6),
    uid.JPEGLosslessSV1: partial(_LOSSLESS_JPEG, predictor=1),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: partial(imagecodecs.jpegls_encode, level=2),
    uid.JPEG2000Lossless: partial(_JPEG_2000, reversible=True),
    uid.JPEG2000: partial(_JPEG_2000, reversible=False),
    uid.HTJ2KLossless: _HIGH_THROUGHPUT,
    uid.HTJ2KLosslessRPCL: _HIGH_THROUGHPUT,
    uid.HTJ2K: _HIGH_THROUGHPUT,
}
LOSSY_TOLERANCES = dict.fromkeys(
    (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000), 3
)
"""The tolerance of each lossy transfer syntax, in stored values. All others must be exact."""


def measure_round_trip_error(syntax: str, directory: Path) -> float:
    """Write a CT in `syntax` to `directory`, read it, and return the maximum error in stored
    values.
    """
    bits, slope = (8, 16) if syntax == uid.JPEGBaseline8Bit else (12, 1)
    z, y, x = np.mgrid[:3, :48, :64]
    noise = np.random.default_rng(0).integers(40, size=x.shape)
    stored = (500 * z + 11 * y + 35 * x + noise) // slope
    volume = CtImage(Grid.from_origin((0, 0, 0), (1, 1, 3), (64, 48, 3)), stored.astype(np.int16))
    layout = {
        "BitsAllocated": 8 if bits == 8 else 16,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "RescaleSlope": slope,
        "RescaleIntercept": -1024,
    }
    files = write_ct_series(directory, volume, attributes=layout)
    for path, pixels in zip(
        files, stored.astype(np.uint8 if bits == 8 else np.uint16), strict=True
    ):
        _transcode_file(path, pixels, uid.UID(syntax))
    return float(np.abs((open_ct(directory).volume.hu + 1024) / slope - stored).max())


def _transcode_file(path: Path, pixels: NDArray[Any], syntax: uid.UID) -> None:
    image = dcmread(path)
    if syntax == uid.RLELossless:
        image.compress(syntax, pixels, encoding_plugin="pydicom")
    elif syntax in _ENCODERS:
        image.add_new("PixelData", "OB", encapsulate([bytes(_ENCODERS[syntax](pixels))]))
        image["PixelData"].is_undefined_length = True
    elif not syntax.is_little_endian:
        image.PixelData = pixels.byteswap().tobytes()
    image.file_meta.TransferSyntaxUID = syntax
    implicit, little = syntax.is_implicit_VR, syntax.is_little_endian
    dcmwrite(path, image, implicit_vr=implicit, little_endian=little, force_encoding=True)
