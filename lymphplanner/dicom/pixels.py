"""Decoding a file's pixel data to Hounsfield units."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import config, uid

from lymphplanner.dicom import limits
from lymphplanner.dicom.elements import (
    RECOPY_ADVICE,
    DicomFile,
    InvalidDicomError,
    TruncatedError,
)
from lymphplanner.dicom.encoding import ITEM, SEQUENCE_END
from lymphplanner.dicom.header import NATIVE_SYNTAXES, Frame, Header
from lymphplanner.dicom.sources import SourceReader
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import AIR_HU, LOWEST_HU

_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
SYNTAXES = tuple(
    sorted(
        (*NATIVE_SYNTAXES, uid.RLELossless, *_JPEG, *_JPEG_LS, *_JPEG_2000),
        key=lambda syntax: syntax in (*LOSSY_SYNTAXES, uid.JPEG2000, uid.HTJ2K),
    )
)
"""The supported transfer syntaxes, with the potentially lossy ones last."""


class PixelFile:
    """One image file, loaded into memory. Frame decoding is thread-safe."""

    def __init__(self, header: Header, opener: SourceReader) -> None:
        self._header = header
        self._shape = header.rows, header.columns
        with self._add_path_to_errors():
            needed = 4 * header.rows * header.columns * len(header.frames)
            allowed = min(needed + limits.MAX_SLICE_BYTES, limits.MAX_FILE_BYTES)
            if header.source.size > allowed:
                raise InputError(
                    f"The file is larger than the {allowed:,} bytes that its frames allow."
                )
            file = DicomFile(opener.read_bytes(header.source), max_bytes=allowed)
            if len(file.body.data) >= allowed:
                raise InputError(
                    f"The file inflates beyond the {allowed:,} bytes that its frames allow."
                )
            if file.parse_error:
                raise file.parse_error
            self.body, self.syntax = file.body, file.syntax
            if self.body.get_code("SOPInstanceUID") != header.sop_uid:
                raise InputError("This file has changed since the folder was searched.")
            self._read_format()
            self._frames = (
                self._split_native_frames()
                if self.syntax in NATIVE_SYNTAXES
                else self._split_encapsulated_frames()
            )

    @property
    def is_lossy(self) -> bool:
        return self.syntax in LOSSY_SYNTAXES or self.body.get_code("LossyImageCompression") == "01"

    def decode_stored_values(self, index: int) -> NDArray[Any]:
        """Return the stored values of frame `index`, signed according to PixelRepresentation."""
        with self._add_path_to_errors():
            if self.syntax in NATIVE_SYNTAXES:
                values = np.frombuffer(self._frames[index][0], self._dtype).reshape(self._shape)
                bits = self._bits
            else:
                values, bits = self._decompress_frame(b"".join(self._frames[index]))
        size = values.dtype.itemsize
        values = values.view(f"{values.dtype.byteorder}{self._dtype.kind}{size}")
        unused = 8 * size - bits
        return (values << unused) >> unused if unused > 0 else values

    def decode_hu(self, frame: Frame) -> NDArray[np.float32]:
        """Return `frame` in HU, rounded and clipped to int16, with pixel padding set to air."""
        stored = self.decode_stored_values(frame.index)
        slope, intercept = frame.slope or 1.0, frame.intercept or 0.0
        hu = stored.astype(np.float32)
        if slope != 1:
            hu *= slope
        hu += intercept
        if slope % 1 or intercept % 1:
            np.rint(hu, out=hu)
        np.clip(hu, LOWEST_HU, np.iinfo(np.int16).max, out=hu)
        if any(value * slope + intercept > AIR_HU for value in self._padding):
            padded = (stored >= min(self._padding)) & (stored <= max(self._padding))
            hu[_find_border_component(padded)] = AIR_HU
        return hu

    def _read_format(self) -> None:
        body = self.body
        if self.syntax not in SYNTAXES:
            name = uid.UID(self.syntax, config.IGNORE).name
            advice = "Export the scan uncompressed."
            raise InputError(f"This compression is not supported: {name}.", advice=advice)
        allocated, signed = (
            body.get_short("BitsAllocated") or 0,
            body.get_short("PixelRepresentation"),
        )
        self._bits = body.get_short("BitsStored") or allocated
        high_bit = body.get_short("HighBit")
        if (
            allocated not in (8, 16, 32)
            or signed not in (0, 1)
            or not 8 <= self._bits <= allocated
            or high_bit not in (None, self._bits - 1)
            or body.get_short("SamplesPerPixel") not in (None, 1)
        ):
            raise InvalidDicomError(
                f"Unsupported pixel format: BitsAllocated={allocated}, BitsStored={self._bits}, "
                f"HighBit={high_bit}, PixelRepresentation={signed}, "
                f"SamplesPerPixel={body.get_short('SamplesPerPixel')}."
            )
        order = ">" if self.syntax == uid.ExplicitVRBigEndian else "<"
        self._dtype = np.dtype(f"{order}{'i' if signed else 'u'}{allocated // 8}")
        keywords = "PixelPaddingValue", "PixelPaddingRangeLimit"
        values = [body.get_short(keyword, signed=bool(signed)) for keyword in keywords]
        self._padding = [value for value in values if value is not None]

    def _split_native_frames(self) -> list[list[memoryview]]:
        start, length = self.body.get_span("PixelData")
        size = self._shape[0] * self._shape[1] * self._dtype.itemsize
        count = len(self._header.frames)
        if start + length > len(self.body.data):
            raise TruncatedError
        if not 0 <= length - size * count < max(2, self._shape[0]):
            raise InvalidDicomError(
                f"The {length:,} bytes of PixelData do not match Rows={self._shape[0]}, "
                f"Columns={self._shape[1]} and BitsAllocated={8 * self._dtype.itemsize}."
            )
        data = memoryview(self.body.data)
        return [[data[start + k * size : start + (k + 1) * size]] for k in range(count)]

    def _split_encapsulated_frames(self) -> list[list[memoryview]]:
        data, offset = memoryview(self.body.data), self.body.get_span("PixelData")[0]
        fragments: list[memoryview] = []
        while True:
            if offset + 8 > len(data):
                raise TruncatedError
            group, element, length = struct.unpack_from("<HHL", data, offset)
            if group << 16 | element == SEQUENCE_END:
                break
            if group << 16 | element != ITEM or len(fragments) > limits.MAX_ELEMENTS:
                raise TruncatedError
            fragments.append(data[offset + 8 : offset + 8 + length])
            offset += 8 + length
        del fragments[:1]  # The offset table, which may be empty.
        count = len(self._header.frames)
        frames: list[list[memoryview]] = []
        for fragment in fragments:
            starts_frame = count > 1 and bytes(fragment[:3]) in (b"\xff\xd8\xff", b"\xff\x4f\xff")
            if starts_frame or not frames or len(fragments) == count:
                frames.append([])
            frames[-1].append(fragment)
        if len(frames) != count:
            raise TruncatedError(f"PixelData has {len(frames)} frames; NumberOfFrames is {count}")
        return frames

    def _decompress_frame(self, data: bytes) -> tuple[NDArray[Any], int]:
        """Decompress `data`; return the frame and its number of significant bits."""
        import imagecodecs

        try:
            if self.syntax == uid.RLELossless:
                byte_count = np.zeros(self._shape, self._dtype).nbytes
                decoded = imagecodecs.dicomrle_decode(data, self._dtype, out=byte_count)
                return np.frombuffer(decoded, self._dtype).reshape(self._shape), self._bits
            # Codecs allocate the size that the stream declares, and pad a truncated stream.
            shape, bits = (_parse_j2k_format if self.syntax in _JPEG_2000 else _parse_jpeg_format)(
                data
            )
            if shape != (*self._shape, 1) or b"\xff\xd9" not in data[-16:]:
                raise ValueError(f"The stream is truncated, or its shape {shape} is wrong.")
            if self.syntax in _JPEG_2000:
                return imagecodecs.jpeg2k_decode(data).reshape(self._shape), bits
            decode = imagecodecs.jpeg8_decode if self.syntax in _JPEG else imagecodecs.jpegls_decode
            return decode(data).reshape(self._shape), min(bits, self._bits)
        except (RuntimeError, ValueError, struct.error) as error:
            raise InvalidDicomError("This file's compressed pixels are damaged.") from error

    @contextmanager
    def _add_path_to_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            advice = error.advice or RECOPY_ADVICE
            raise InputError(error.cause, path=self._header.source.path, advice=advice) from error


def _parse_jpeg_format(data: bytes) -> tuple[tuple[int, int, int], int]:
    """Return (rows, columns, components) and bits from the frame header (T.81 B.2.2, T.87
    C.2.2).
    """
    offset = 2
    while True:
        marker, length = struct.unpack_from(">HH", data, offset)
        if marker in (0xFFC0, 0xFFC1, 0xFFC2, 0xFFC3, 0xFFF7):
            bits, rows, columns, components = struct.unpack_from(">BHHB", data, offset + 4)
            return (rows, columns, components), bits
        offset += 1 if marker == 0xFFFF else 2 + length


def _parse_j2k_format(data: bytes) -> tuple[tuple[int, int, int], int]:
    """Return (rows, columns, components) and bits from the SIZ segment (T.800 A.5.1)."""
    offset = data.index(b"\xff\x4f\xff\x51") + 8
    right, bottom, left, top, width, height, _, _, components, depth = struct.unpack_from(
        ">8LHB", data, offset
    )
    if width * height < min(64, right * bottom):
        raise ValueError(f"The tile size {width} x {height} is too small.")
    return (bottom - top, right - left, components), (depth & 0x7F) + 1


def _find_border_component(padded: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the part of `padded` connected to the border; tissue can have the same value."""
    if not padded.any():
        return padded
    from lymphplanner.imaging.components import label_components

    labels, _ = label_components(np.pad(padded, 1, constant_values=True))
    return labels[1:-1, 1:-1] == labels[0, 0]
