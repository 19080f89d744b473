"""Model bundles: a directory with `manifest.json` and one payload file whose hash it lists."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.storage.documents import JsonFormat, attribute_errors_to, read_limited_bytes
from lymphplanner.storage.schema import Schema

MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True, eq=False)
class StoredBundle[S: Schema]:
    """A validated manifest and the payload that matches its hash."""

    directory: Path
    manifest: S
    manifest_sha256: str
    """SHA-256 of the manifest file's bytes."""
    payload: bytes


@dataclass(frozen=True, kw_only=True)
class BundleFormat[S: Schema]:
    """The manifest format, payload file name and payload size limit of one type of bundle."""

    manifest_format: JsonFormat[S]
    payload_name: str
    max_payload_bytes: int
    get_payload_sha256: Callable[[S], str]

    def read_bundle(self, path: Path | str) -> StoredBundle[S]:
        """Read the bundle at `path`, which is its directory or one of its two files.

        Raises `InputError` if a file is unreadable, too large or invalid, or the hash differs.
        """
        directory, json_format = Path(path), self.manifest_format
        if directory.name in (MANIFEST_FILE, self.payload_name):
            directory = directory.parent
        with attribute_errors_to(directory, json_format.advice):
            manifest_bytes = read_limited_bytes(
                directory / MANIFEST_FILE, json_format.max_bytes, json_format.noun
            )
            manifest = json_format.parse_bytes(manifest_bytes)
            payload = read_limited_bytes(
                directory / self.payload_name, self.max_payload_bytes, json_format.noun
            )
            if hashlib.sha256(payload).hexdigest() != self.get_payload_sha256(manifest):
                raise InputError(
                    f"{self.payload_name} is not the file that the manifest describes: its bytes "
                    f"do not match the hash in {MANIFEST_FILE}.",
                    advice="Copy the bundle again.",
                )
        manifest_sha256 = hashlib.sha256(manifest_bytes).hexdigest()
        return StoredBundle(directory, manifest, manifest_sha256, payload)

    def write_bundle(self, directory: Path, manifest: S, payload: bytes) -> None:
        """Write both files into the existing `directory`, normally one from `atomic_files`."""
        (directory / self.payload_name).write_bytes(payload)
        (directory / MANIFEST_FILE).write_bytes(self.manifest_format.encode_document(manifest))

    def decode_arrays(self, payload: bytes) -> dict[str, NDArray[Any]]:
        """Read the arrays of an `.npz` payload. Raises `InputError` if invalid or too large."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(payload), allow_pickle=False) as archive:
                assert archive.zip is not None
                if sum(each.file_size for each in archive.zip.infolist()) > self.max_payload_bytes:
                    limit_mb = self.max_payload_bytes // 10**6
                    raise InputError(f"{self.payload_name} unpacks to more than {limit_mb} MB.")
                return dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self.payload_name} is damaged.") from error


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Return `arrays` as a compressed `.npz` payload."""
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()
