"""The demo CT is identical in every release, so cases saved on it keep opening."""

import hashlib

RELEASED_SHA256 = "e81263963f21a939e1715a41ce089ef78cf1125226f1ef196f21e4933230f93d"
"""SHA-256 of the files that release 0.1.0 writes, concatenated in name order."""


def test_demo_files_are_byte_identical_to_the_first_release(demo_directory):
    content = b"".join(path.read_bytes() for path in sorted(demo_directory.glob("*.dcm")))
    assert hashlib.sha256(content).hexdigest() == RELEASED_SHA256
