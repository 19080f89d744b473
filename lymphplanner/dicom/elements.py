"""A strict, lazy index of a DICOM file's data elements (PS3.5 section 7).

pydicom takes several times as long per header, and reads a truncated file without an error. This
parser only records each value's offset and checks its bounds; pydicom supplies the data dictionary
and the character sets.
"""

import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from struct import Struct
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.datadict import keyword_dict, keyword_for_tag
from pydicom.values import convert_PN, convert_single_string

from lymphplanner.dicom import limits
from lymphplanner.dicom.encoding import (
    ITEM,
    ITEM_END,
    SEQUENCE_END,
    UNDEFINED,
    AttributeTree,
    get_dictionary_vr,
    get_encodings,
)
from lymphplanner.errors import InputError

RECOPY_ADVICE = "Copy or export the scan again."
TAGS = keyword_dict
_PIXEL_DATA = TAGS["PixelData"]
_LONG_VRS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_VRS = _LONG_VRS | set(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_SEQUENCE_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"
_NUMBER_PATTERN = re.compile(rb"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?\s*")
_WORD_SIZES = {
    vr: size
    for size, vrs in ((2, b"AT OW SS US"), (4, b"FL OF OL SL UL"), (8, b"FD OD OV SV UV"))
    for vr in vrs.split()
}
_UNPACKERS = {
    order: tuple(Struct(order + layout).unpack_from for layout in ("HHL", "HH2sH", "L"))
    for order in "<>"
}


class InvalidDicomError(InputError):
    """The file's encoding does not conform to DICOM."""


class TruncatedError(InvalidDicomError):
    def __init__(self, detail: str = "it ends within an attribute") -> None:
        super().__init__(f"This file is truncated or damaged: {detail}.")


class Elements:
    """One data set or sequence item. Values are decoded on access, by keyword."""

    __slots__ = ("_order", "_spans", "data")

    def __init__(self, data: bytes, order: str = "<") -> None:
        self.data = data
        self._order = order
        self._spans: dict[int, tuple[int, int, bytes]] = {}

    @classmethod
    def from_implicit_vr(cls, data: bytes) -> Self:
        """Index the data set `data`. Raises `InvalidDicomError`."""
        elements = cls(data)
        elements.index_elements(0, len(data), True, range(0), 0, [limits.MAX_ELEMENTS])
        return elements

    def __contains__(self, keyword: str) -> bool:
        return TAGS[keyword] in self._spans

    def get_span(self, keyword: str) -> tuple[int, int]:
        """Return the offset in `data` and the length of the value of `keyword`; zeros if absent."""
        return self._spans.get(TAGS[keyword], (0, 0, b""))[:2]

    def get_bytes(self, keyword: str) -> bytes:
        """Return the undecoded value of `keyword`; empty if absent."""
        start, length, _ = self._spans.get(TAGS[keyword], (0, 0, b""))
        return self.data[start : start + length]

    def get_code(self, keyword: str) -> str:
        """Return the value of `keyword` as ASCII (a UID, date or defined term); empty if absent."""
        return _decode_code(self.get_bytes(keyword)[:256])

    def get_text(self, keyword: str, character_set: str) -> str:
        """Return the value of `keyword`, decoded in `character_set`; empty if absent."""
        return _decode_text(
            self.get_bytes(keyword)[:1024], character_set, keyword.endswith("PatientName")
        )

    def get_numbers(self, keyword: str) -> tuple[float, ...]:
        """Return the DS or IS values of `keyword`; empty if absent, malformed or not finite."""
        return _parse_short_numbers(self.get_bytes(keyword)[:256])

    def get_number(self, keyword: str) -> float | None:
        return next(iter(self.get_numbers(keyword)), None)

    def get_short(self, keyword: str, *, signed: bool = False) -> int | None:
        """Return the 16-bit value of `keyword` (SS if `signed`, else US), or None if absent."""
        value = self.get_bytes(keyword)[:2]
        order = "little" if self._order == "<" else "big"
        return int.from_bytes(value, order, signed=signed) if value else None  # type: ignore[arg-type]

    def iterate_items(self, keyword: str) -> Iterator[Elements]:
        start, length, vr = self._spans.get(TAGS[keyword], (0, 0, b""))
        return iter(self._parse_sequence(start, start + length, vr, 1, [limits.MAX_ELEMENTS])[0])

    def get_first_item(self, keyword: str) -> Elements:
        """Return the first item of the sequence `keyword`, or an empty item."""
        return next(self.iterate_items(keyword), Elements(b""))

    def to_tree(self, *, omit: Iterable[str] = (), depth: int = 1) -> AttributeTree:
        """Return all attributes but the keywords in `omit` and group lengths, in little endian."""
        tree: AttributeTree = {}
        for tag in self._spans.keys() - map(TAGS.__getitem__, omit):
            start, length, vr = self._spans[tag]
            value = self.data[start : start + length]
            is_untyped_sequence = vr in (b"", b"UN") and (
                get_dictionary_vr(tag) == b"SQ" or _is_delimited_sequence(value)
            )
            if vr == b"SQ" or is_untyped_sequence:
                budget = [limits.MAX_ELEMENTS]
                items, _ = self._parse_sequence(start, start + length, vr, depth, budget)
                tree[tag] = [item.to_tree(depth=depth + 1) for item in items]
            elif self._order == ">" and (size := _WORD_SIZES.get(vr)) and tag & 0xFFFF:
                tree[tag] = np.frombuffer(value, f"u{size}", length // size).byteswap().tobytes()
            elif tag & 0xFFFF:
                tree[tag] = value
        return tree

    def index_elements(
        self, offset: int, end: int, implicit: bool, stop: range, depth: int, budget: list[int]
    ) -> int:
        """Index the elements from `offset`, and return the offset at which parsing stopped.

        Parsing stops at `end`, an item delimiter, PixelData or a tag in `stop`. `budget[0]` is the
        number of elements still allowed, and is decremented. Raises `InvalidDicomError`.
        """
        data, spans, vr, count = self.data, self._spans, b"", 0
        unpack_implicit, unpack_explicit, unpack_length = _UNPACKERS[self._order]
        allowed = budget[0]
        while offset + 8 <= end:
            if implicit:
                group, element, length = unpack_implicit(data, offset)
            else:
                group, element, vr, length = unpack_explicit(data, offset)
            tag = group << 16 | element
            if tag in stop:
                break
            offset += 8
            if tag == ITEM_END and depth:
                break
            if vr in _LONG_VRS:
                if offset + 4 > end:
                    raise TruncatedError
                (length,) = unpack_length(data, offset)
                offset += 4
            elif not implicit and vr not in _VRS:
                (length,) = unpack_length(
                    data, offset - 4
                )  # Some writers mix in implicit VR elements.
                vr = b""
            if tag == _PIXEL_DATA and not depth:
                spans[tag] = offset, length, vr
                return offset
            if length == UNDEFINED:
                length = (
                    self._parse_sequence(offset, end, vr, depth + 1, budget, keep=False)[1] - offset
                )
            count += 1
            if offset + length > end or not (tag or length) or count > allowed:
                raise _make_overrun_error(tag, length, end - offset, too_many=count > allowed)
            spans[tag] = offset, length, vr
            offset += length
        else:
            if offset < end and data[offset:end].strip(b"\0"):
                raise TruncatedError
        budget[0] -= count
        return offset

    def _parse_sequence(
        self, offset: int, end: int, vr: bytes, depth: int, budget: list[int], keep: bool = True
    ) -> tuple[list[Elements], int]:
        """Return the items and the offset after them. If `keep` is false, only find that offset."""
        if depth > limits.MAX_NESTING:
            raise InvalidDicomError(f"Sequences are nested more than {limits.MAX_NESTING} deep.")
        order = "<" if vr == b"UN" else self._order
        items: list[Elements] = []
        while offset + 8 <= end:
            group, element, length = _UNPACKERS[order][0](self.data, offset)
            tag, offset = group << 16 | element, offset + 8
            if tag == SEQUENCE_END:
                return items, offset
            budget[0] -= 1
            if tag != ITEM or budget[0] < 0 or (length != UNDEFINED and offset + length > end):
                raise _make_overrun_error(tag, length, end - offset, too_many=budget[0] < 0)
            item = Elements(self.data, order)
            if length == UNDEFINED:
                offset = item.index_elements(offset, end, vr != b"SQ", range(0), depth, budget)
            else:
                if keep:
                    item.index_elements(
                        offset, offset + length, vr != b"SQ", range(0), depth, budget
                    )
                offset += length
            if keep:
                items.append(item)
        if offset < end or not keep:
            raise TruncatedError
        return items, offset


def has_dicom_signature(data: bytes) -> bool:
    """Return whether `data` has the DICM prefix, or starts with a group 0002 or 0008 element."""
    if data[128:132] == b"DICM" or data[:4] == b"DICM":
        return True
    if len(data) < 8 or data[:2] not in (b"\x02\0", b"\x08\0") or data[2] > 0x18 or data[3]:
        return False
    return data[4:6] in _VRS or data[5:8] == b"\0\0\0"


class DicomFile:
    """A file's meta information and data set, up to the first parse error.

    Indexing ends at PixelData, or at the first tag in `stop`. `parse_error` stores any error, so
    that the preceding elements can still identify the series of a corrupted file.
    """

    def __init__(self, data: bytes, *, stop: range = range(0), max_bytes: int) -> None:
        self.meta = self.body = Elements(data)
        self.syntax = ""
        self.data_set_offset = 0
        """The offset in the file of the first byte after the meta information."""
        self.is_implicit = False
        self.parse_error: InvalidDicomError | None = None
        self.end = 0
        try:
            self._parse_file(data, stop, max_bytes)
        except InvalidDicomError as error:
            self.parse_error = error.with_traceback(None)

    @property
    def sop_class(self) -> str:
        return self.body.get_code("SOPClassUID") or self.meta.get_code("MediaStorageSOPClassUID")

    def _parse_file(self, data: bytes, stop: range, max_bytes: int) -> None:
        offset = 132 if data[128:132] == b"DICM" else 4 if data[:4] == b"DICM" else 0
        offset = self.meta.index_elements(
            offset, len(data), False, range(0x00030000, 1 << 32), 0, [100]
        )
        self.data_set_offset = offset
        self.syntax = self.meta.get_code("TransferSyntaxUID")
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            try:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[offset:], max_bytes)
            except zlib.error as error:
                raise TruncatedError("its deflated data set cannot be inflated") from error
            offset = 0
        # The first element indicates the VR encoding more reliably than TransferSyntaxUID.
        self.is_implicit = implicit = data[offset + 4 : offset + 6] not in _VRS
        self.syntax = self.syntax or (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
        self.body = Elements(data, ">" if self.syntax == uid.ExplicitVRBigEndian else "<")
        self.end = self.body.index_elements(
            offset, len(data), implicit, stop, 0, [limits.MAX_ELEMENTS]
        )


def parse_numbers(value: bytes) -> NDArray[np.float64]:
    """Parse the DS or IS `value`, which may have decimal commas, NUL padding or a last backslash.

    Raises:
        ValueError: An entry is not a finite number. The message quotes it.
    """
    text = value.replace(b"\0", b" ").strip(b" \\").replace(b",", b".")
    entries = text.split(b"\\") if text else []
    try:
        numbers = np.fromiter(map(float, entries), float, len(entries))
        if b"_" not in text and np.isfinite(numbers).all():
            return numbers
    except ValueError:
        pass
    invalid = next((entry for entry in entries if not _NUMBER_PATTERN.fullmatch(entry)), text)
    raise ValueError(f"{_decode_code(invalid[:24])!r} is not a finite number")


def _is_delimited_sequence(value: bytes) -> bool:
    return value[:4] in (b"\xfe\xff\0\xe0", _SEQUENCE_DELIMITER[:4]) and value.endswith(
        _SEQUENCE_DELIMITER
    )


def _make_overrun_error(
    tag: int, length: int, remaining: int, *, too_many: bool
) -> InvalidDicomError:
    if too_many:
        return InvalidDicomError(f"This file has more than {limits.MAX_ELEMENTS:,} attributes.")
    name = f"({tag >> 16:04X},{tag & 0xFFFF:04X}) {keyword_for_tag(tag)}".strip()
    if length != UNDEFINED and length > remaining:
        return TruncatedError(f"{name} declares {length:,} bytes, and {remaining:,} remain")
    return TruncatedError(f"the tag {name} is not valid at its position")


@lru_cache(1024)
def _decode_code(value: bytes) -> str:
    return _replace_control_characters(value.strip(b"\0 ").decode("ascii", "replace"))


@lru_cache(1024)
def _parse_short_numbers(value: bytes) -> tuple[float, ...]:
    try:
        return tuple(parse_numbers(value).tolist())
    except ValueError:
        return ()


@lru_cache(1024)
def _decode_text(value: bytes, character_set: str, is_name: bool) -> str:
    with warnings.catch_warnings(action="ignore"):
        try:
            text = (convert_PN if is_name else convert_single_string)(
                value, get_encodings(character_set)
            )
            return _replace_control_characters(str(text)).strip()
        except LookupError, ValueError:
            raise InvalidDicomError(f"Unknown SpecificCharacterSet {character_set!r}.") from None


def _replace_control_characters(text: str) -> str:
    """Replace the control characters in `text`, so that none reaches a terminal or a label."""
    return text if text.isprintable() else "".join(c if c >= " " else " " for c in text)
