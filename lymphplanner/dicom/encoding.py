"""Encoding attributes in Implicit VR Little Endian, and text in DICOM's character sets."""

import struct
import warnings
from functools import lru_cache

from pydicom.charset import convert_encodings, decode_bytes, encode_string
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import TEXT_VR_DELIMS

UNDEFINED = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_TEXT_VRS = frozenset(b"LO LT PN SH ST UC UT".split())

type AttributeTree = dict[int, bytes | list[AttributeTree]]
"""Little-endian values by tag. A list contains the items of a sequence."""


@lru_cache(4096)
def get_dictionary_vr(tag: int) -> bytes:
    """Return the value representation of `tag`; UN for a private or unknown one."""
    try:
        return dictionary_VR(tag)[:2].encode()
    except KeyError:
        return b"UN"


def encode_tree(tree: AttributeTree) -> bytes:
    """Encode `tree` as a data set, with each value padded to an even length."""
    parts = []
    for tag in sorted(tree):
        value, vr = tree[tag], get_dictionary_vr(tag)
        if isinstance(value, bytes):
            padding = (b"\0" if vr == b"UI" else b" ") * (len(value) % 2)
            parts.append(_encode_element(tag, value + padding))
            continue
        items = b"".join(_encode_element(ITEM, encode_tree(item)) for item in value)
        if vr == b"SQ":
            parts.append(_encode_element(tag, items))
        else:  # In Implicit VR, only an undefined length identifies a private sequence.
            parts.append(_encode_element(tag, items, UNDEFINED) + _encode_element(SEQUENCE_END))
    return b"".join(parts)


def get_encodings(character_set: str) -> list[str]:
    """Return the Python codec names for the SpecificCharacterSet value `character_set`."""
    return convert_encodings([term.strip() for term in character_set.split("\\")])


def encode_text(text: str, character_set: str) -> bytes | None:
    """Encode `text` in the DICOM `character_set`; return None unless it round-trips."""
    if text.isascii():
        return text.encode()
    with warnings.catch_warnings(action="ignore"):
        try:
            encoded = encode_string(text, get_encodings(character_set))
        except UnicodeError:
            return None
    return encoded if character_set and _decode_text(encoded, character_set) == text else None


def convert_character_set(tree: AttributeTree, source: str, target: str) -> AttributeTree:
    """Return `tree` with its standard text attributes converted from `source` to `target`.

    In a value that `target` cannot represent, each non-ASCII character becomes `?`.
    """
    if source == target:
        return tree
    converted: AttributeTree = {}
    for tag, value in tree.items():
        if isinstance(value, list):
            converted[tag] = [convert_character_set(item, source, target) for item in value]
        elif get_dictionary_vr(tag) in _TEXT_VRS:
            text = _decode_text(value, source).rstrip("\0 ")
            converted[tag] = encode_text(text, target) or text.encode("ascii", "replace")
        else:
            converted[tag] = value
    return converted


def _decode_text(value: bytes, character_set: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        return decode_bytes(value, get_encodings(character_set), TEXT_VR_DELIMS)


def _encode_element(tag: int, value: bytes = b"", length: int | None = None) -> bytes:
    return struct.pack("<HHL", tag >> 16, tag & 0xFFFF, length or len(value)) + value
