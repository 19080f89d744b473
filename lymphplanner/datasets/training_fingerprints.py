"""Fingerprints of a model's training CTs, so that an evaluation can identify them."""

from collections.abc import Iterable
from pathlib import Path

FINGERPRINTS_FILE = "trained-on.txt"
_HEADER = "format 1: a fingerprint of each training CT"


def write_training_fingerprints(bundle_directory: Path, fingerprints: Iterable[str]) -> None:
    """Write `fingerprints` to `FINGERPRINTS_FILE` in `bundle_directory`."""
    text = "\n".join([_HEADER, *sorted(fingerprints), ""])
    (bundle_directory / FINGERPRINTS_FILE).write_text(text, encoding="ascii")


def read_training_fingerprints(bundle_directory: Path) -> frozenset[str]:
    """Return the fingerprints in `bundle_directory`; empty unless `train` wrote the bundle."""
    path = bundle_directory / FINGERPRINTS_FILE
    text = path.read_text(encoding="ascii", errors="replace") if path.is_file() else ""
    return frozenset(text.splitlines()[1:])
