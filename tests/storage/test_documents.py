"""Versioned documents: headers, migrations, strictness and canonical hashes."""

import hashlib
import json
from enum import Enum
from pathlib import Path
from typing import Annotated

import pytest

from lymphplanner.errors import InputError
from lymphplanner.storage.documents import JsonFormat, TomlFormat
from lymphplanner.storage.schema import Schema, hash_canonical_json, map_enum_codes


class Shape(Enum):
    SPHERE = 1
    CUBE = 2


class Marker(Schema, frozen=True):
    size_mm: float
    shape: Annotated[Shape, map_enum_codes({"ball": Shape.SPHERE, "box": Shape.CUBE})]
    label: str = ""


def convert_size_to_mm(content):
    content["size_mm"] = 10 * content.pop("size_cm")


def add_default_shape(content):
    content["shape"] = "ball"


OPTIONS = {
    "schema": Marker,
    "noun": "marker",
    "migrations": (convert_size_to_mm, add_default_shape),
}
JSON_FORMAT, TOML_FORMAT = JsonFormat(tag="marker", **OPTIONS), TomlFormat(**OPTIONS)
MARKER = Marker(size_mm=20, shape=Shape.SPHERE)
CONTENT = {"format": "marker", "version": 3, "size_mm": 20, "shape": "ball", "label": ""}


def test_enum_is_stored_as_its_code():
    assert json.loads(JSON_FORMAT.encode_document(MARKER)) == CONTENT


def test_enum_member_without_a_code_is_rejected():
    with pytest.raises(TypeError, match="CUBE"):
        map_enum_codes({"ball": Shape.SPHERE})


@pytest.mark.parametrize("label", ["山田", "caf\udce9"])
def test_text_round_trips_even_from_a_path_that_is_not_utf8(label):
    marker = Marker(size_mm=1, shape=Shape.CUBE, label=label)
    assert JSON_FORMAT.parse_bytes(JSON_FORMAT.encode_document(marker)) == marker


@pytest.mark.parametrize(
    "text",
    [
        "version = 1\nsize_cm = 2",
        "version = 2\nsize_mm = 20",
        "version = 3\nsize_mm = 20\nshape = 'ball'",
    ],
)
def test_migrations_run_from_the_stored_version(text):
    assert TOML_FORMAT.parse_text(text, Path("marker.toml")) == MARKER


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 4}, "format 4.*newer LymphPlanner"),
        ({"version": "3"}, "must start with `version = 3`"),
        ({"version": 0}, "must start with `version = 3`"),
        ({"version": 1}, "Missing key 'size_cm'"),
        ({"version": 1, "size_cm": None}, "does not follow format 1"),
        ({"format": "other"}, "not a marker"),
        ({"colour": "red"}, "colour: Unknown key"),
        ({"shape": 1}, "shape: Unknown value 1. Use one of 'ball', 'box'"),
        ({"size_mm": float("nan")}, "size_mm: Input should be a finite number"),
        ({"label": "x" * 1_000_000}, "larger than 1 MB"),
    ],
)
def test_invalid_document_is_refused_with_its_path(tmp_path, changes, message):
    path = tmp_path / "marker.json"
    path.write_text(json.dumps(CONTENT | changes))
    with pytest.raises(InputError, match=message) as caught:
        JSON_FORMAT.read_file(path)
    assert caught.value.path == path


def test_updating_text_of_an_older_version_writes_the_current_version():
    new_marker = Marker(size_mm=20, shape=Shape.CUBE)
    text = TOML_FORMAT.update_text("version = 1\nsize_cm = 2", MARKER, new_marker)
    assert TOML_FORMAT.parse_text(text, Path("marker.toml")) == new_marker


def test_hash_is_of_sorted_compact_json():
    expected_json = b'[{"label":"","shape":"ball","size_mm":20.0}]'
    assert hash_canonical_json([MARKER]) == hashlib.sha256(expected_json).hexdigest()
