"""Encode a file's data set in an uncompressed little-endian transfer syntax."""

import io
import warnings

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset

from lymphplanner.dicom.header import NATIVE_SYNTAXES, Header
from lymphplanner.dicom.pixels import LOSSY_SYNTAXES, PixelFile
from lymphplanner.dicom.sources import SourceReader
from lymphplanner.errors import InputError
from lymphplanner.memory import raise_if_out_of_memory

UNCOMPRESSED_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_WORD_BYTES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}


def transcode_file(header: Header, source: str, target: str, reader: SourceReader) -> bytes:
    """Return the data set of `header`, stored in the syntax `source`, in the syntax `target`.

    `target` is one of `UNCOMPRESSED_SYNTAXES`. Stored pixel values and UIDs are unchanged. Raises
    `InputError` if the file cannot be decoded or encoded.
    """
    stream = DicomBytesIO()
    stream.is_little_endian, stream.is_implicit_VR = True, target == uid.ImplicitVRLittleEndian
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset: Dataset = dcmread(io.BytesIO(reader.read_bytes(header.source)), force=True)
            if source == target:  # The file's VR encoding contradicts its TransferSyntaxUID.
                dataset = Dataset({element.tag: element for element in dataset})
            if source == uid.ExplicitVRBigEndian:
                _swap_binary_values(dataset)
            if "PixelData" in dataset and source not in UNCOMPRESSED_SYNTAXES:
                _replace_pixel_data(dataset, PixelFile(header, reader), len(header.frames))
            write_dataset(stream, dataset)
    except InputError:
        raise
    except Exception as error:  # pydicom raises assorted types for values that it cannot convert.
        raise_if_out_of_memory(error)
        cause = f"This file cannot be converted to {uid.UID(target).name}."
        raise InputError(cause, path=header.source.path) from error
    return stream.getvalue()


def _swap_binary_values(dataset: Dataset) -> None:
    """Swap the byte order of the values that pydicom leaves undecoded."""
    for element in dataset.iterall():
        if element.VR in _WORD_BYTES and element.value:
            words = np.frombuffer(element.value, f"u{_WORD_BYTES[element.VR]}")
            element.value = words.byteswap().tobytes()


def _replace_pixel_data(dataset: Dataset, file: PixelFile, frame_count: int) -> None:
    dtype = f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}"
    frames = (file.decode_stored_values(index).astype(dtype) for index in range(frame_count))
    pixels = b"".join(frame.tobytes() for frame in frames)
    dataset.add_new("PixelData", "OW", pixels + bytes(len(pixels) % 2))
    for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths"):
        dataset.pop(keyword, None)
    if file.syntax in LOSSY_SYNTAXES:
        dataset.LossyImageCompression = "01"
    icons = dataset.get("IconImageSequence") or ()
    if file.syntax not in NATIVE_SYNTAXES and any(
        "PixelData" in icon and icon["PixelData"].is_undefined_length for icon in icons
    ):
        del dataset.IconImageSequence  # An uncompressed syntax cannot hold a compressed icon.
