"""Corrupted and oversized inputs raise `InputError`, and never yield fewer slices."""

import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from pydicom import uid

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.inspection import inspect_path
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from tests.support.dicom import edit_dicom_file, run_tool, write_enhanced_copy

pytestmark = pytest.mark.filterwarnings("error")
ENCODINGS = ["dcmconv", "dcmconv -F +ti", "dcmconv +td", "dcmcrle", "dcmcjpeg", "dcmcjpls"]
ROUNDS = 150


def generate_corrupted_copies(data, count, max_offset=None):
    """Yield `count` copies of `data` with a few bytes changed, zeroed, deleted or inserted."""
    random = np.random.default_rng(0)
    for _ in range(count):
        offset, size = random.integers(max_offset or len(data)), random.choice([1, 1, 2, 4, 30])
        new = [random.bytes(size), bytes(size), b"\xff" * size, b"", random.bytes(2 * size)]
        yield data[:offset] + new[random.integers(len(new))] + data[offset + size :]


@pytest.fixture
def structure_set(tmp_path, ct_series, monkeypatch):
    monkeypatch.setattr("lymphplanner.dicom.rtstruct_writer.create_uid", lambda: "1.2.3")
    mask = Mask.from_array(ct_series.volume.grid, ct_series.volume.hu > 1990)
    write_rtstruct(tmp_path / "RS", ct_series, [Roi("A", mask), Roi("B", mask)])
    return tmp_path / "RS"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_truncated_slice_raises_error_with_file_name(ct_directory, ct_files, encoding):
    run_tool(*encoding.split(), ct_files[-1], ct_files[-1])
    data = ct_files[-1].read_bytes()
    for length in [0, 4, 128, 132, *range(1, 1200, 19), len(data) // 2, len(data) - 4]:
        ct_files[-1].write_bytes(data[:length])
        with pytest.raises(InputError, match=ct_files[-1].name):
            open_ct(ct_directory)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_corrupted_slice_raises_error_or_keeps_all_slices(
    ct_directory, ct_files, ct_image, encoding
):
    run_tool(*encoding.split(), ct_files[-1], ct_files[-1])
    rejected_count = 0
    for data in generate_corrupted_copies(ct_files[-1].read_bytes(), ROUNDS, max_offset=1400):
        ct_files[-1].write_bytes(data)
        try:
            ct = open_ct(ct_directory)
        except InputError:
            rejected_count += 1
        else:
            assert len(ct.volume.hu) == 6 and np.array_equal(ct.volume.hu[:4], ct_image.hu[:4])
    assert rejected_count > ROUNDS / 3


@pytest.mark.parametrize("fault", ["zeros", "dangling link"])
def test_unreadable_slice_is_detected_regardless_of_file_name(ct_directory, ct_files, fault):
    ct_files[-1].unlink()
    lost = ct_directory / "unlike-the-others.dcm"
    lost.write_bytes(bytes(3000)) if fault == "zeros" else lost.symlink_to(ct_files[-1])
    with pytest.raises(InputError, match=lost.name):
        open_ct(ct_directory)


def test_corrupted_enhanced_ct_or_zip_raises_only_input_error(tmp_path, ct_directory, ct_files):
    enhanced = write_enhanced_copy(ct_files, tmp_path / "enhanced" / "ct", range(6))
    archive = tmp_path / shutil.make_archive(tmp_path / "export", "zip", ct_directory)
    for path, max_offset in ((enhanced, 2200), (archive, None)):
        rejected_count = 0
        for data in generate_corrupted_copies(path.read_bytes(), ROUNDS, max_offset):
            path.write_bytes(data)
            try:
                assert len(open_ct(path).volume.hu) == 6
            except InputError:
                rejected_count += 1
        assert rejected_count > ROUNDS / 3


def test_truncated_structure_set_raises_input_error(structure_set, ct_series):
    data = structure_set.read_bytes()
    for length in range(0, data.index(b"\x06\x30\x80\x00"), 37):
        structure_set.write_bytes(data[:length])
        with pytest.raises(InputError, match="RS"):
            read_rtstruct(structure_set, ct_series)


@pytest.mark.parametrize("encoding", ["dcmconv", "dcmconv +te -e"])
def test_corrupted_structure_set_raises_only_input_error(structure_set, ct_series, encoding):
    run_tool(*encoding.split(), structure_set, structure_set)
    rejected_count = 0
    for data in generate_corrupted_copies(structure_set.read_bytes(), ROUNDS):
        structure_set.write_bytes(data)
        try:
            inspect_path(structure_set)
            read_rtstruct(structure_set, ct_series)
        except InputError:
            rejected_count += 1
    assert rejected_count > ROUNDS / 3


def set_oversized_matrix(path):
    edit_dicom_file(path, Rows=65535, Columns=65535)


def set_oversized_frame_count(path):
    edit_dicom_file(path, NumberOfFrames=2**31 - 1, SOPClassUID=uid.EnhancedCTImageStorage)


def set_oversized_jpeg_header(path):
    run_tool("dcmcjpeg", path, path)
    data = path.read_bytes()
    offset = data.index(b"\xff\xc3") + 5
    path.write_bytes(data[:offset] + b"\xf0\0\xf0\0" + data[offset + 4 :])


def write_deeply_nested_sequences(path):
    level = struct.pack("<HHLHHL", 0x0008, 0x1140, 0xFFFFFFFF, 0xFFFE, 0xE000, 0xFFFFFFFF)
    path.write_bytes(bytes(128) + b"DICM" + level * 100_000)


def append_oversized_deflate_stream(path):
    run_tool("dcmconv", "+td", path, path)
    data = path.read_bytes()
    start = 144 + struct.unpack_from("<L", data, 140)[0]
    compressor = zlib.compressobj(wbits=-15)
    head = compressor.compress(zlib.decompress(data[start:], -15)) + compressor.flush(
        zlib.Z_FULL_FLUSH
    )
    megabyte = compressor.compress(bytes(10**6)) + compressor.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(data[:start] + head + megabyte * 3000)


def write_oversized_zip_member(path):
    data = path.read_bytes()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ct", data)
        archive.getinfo("ct").file_size = 3 * 10**9


MEMORY_LIMITED_SCRIPT = """
import resource, sys
from lymphplanner.dicom.ct import open_ct
from lymphplanner.errors import InputError
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
for path in sys.argv[1:]:
    try:
        open_ct(path)
    except InputError as error:
        print("refused", error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Needs a limit on memory.")
def test_oversized_declarations_are_rejected_within_1_gb_of_memory(tmp_path, ct_files):
    corruptions = (
        set_oversized_matrix,
        set_oversized_frame_count,
        set_oversized_jpeg_header,
        write_deeply_nested_sequences,
        append_oversized_deflate_stream,
        write_oversized_zip_member,
    )
    paths = []
    for corrupt, file in zip(corruptions, ct_files, strict=True):
        (tmp_path / corrupt.__name__).mkdir()
        paths.append(file.rename(tmp_path / corrupt.__name__ / "ct"))
        corrupt(paths[-1])
    process = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *paths], capture_output=True, text=True
    )
    assert process.stderr == ""
    assert process.stdout.count("refused") == len(corruptions), process.stdout
