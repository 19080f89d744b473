import json
import os
import shutil
import zipfile

import numpy as np
import pytest

from lymphplanner.cli.main import main
from lymphplanner.dicom import limits
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.phantom import write_phantom
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.errors import InputError
from tests.support.dicom import edit_dicom_file, make_noise_ct


def make_zip(directory):
    return directory.parent / shutil.make_archive(directory.parent / "export", "zip", directory)


def test_files_are_identified_by_content_regardless_of_path(tmp_path, ct_files, ct_image):
    root = tmp_path / "Müller 山田 [1]"
    for path, name in zip(
        ct_files, ["a.DCM", "b.IMA", "c", ".d", "e/é/f.txt", "g.1.2"], strict=True
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        path.rename(root / name)
    unrelated_files = {
        "notes.dcm": b"text",
        "Thumbs.db": bytes(900),
        ".keep": b"",
        "._a.DCM": b"\0\5\x16\7",
    }
    for name, content in unrelated_files.items():
        (root / name).write_bytes(content)
    assert np.array_equal(open_ct(root).volume.hu, ct_image.hu)
    assert {path.name for path, _ in find_series(root).skipped} == {
        "notes.dcm",
        "Thumbs.db",
        ".keep",
    }


@pytest.mark.skipif(os.name != "posix", reason="Needs links and pipes.")
def test_symlink_loop_or_fifo_does_not_block(ct_directory, ct_files):
    (ct_directory / "loop").symlink_to(ct_directory)
    os.mkfifo(ct_directory / "pipe")
    assert find_series(ct_directory).series[0].slice_count == 6


def test_two_candidate_series_require_series_uid(ct_directory, ct_files):
    other = make_noise_ct(range(3))
    write_ct_series(ct_directory / "b", other, attributes={"SeriesInstanceUID": "1.2.3"})
    with pytest.raises(InputError, match=r"(?s)2 CT series.*1\.2\.3"):
        open_ct(ct_directory)
    assert np.array_equal(open_ct(ct_directory, "1.2.3").volume.hu, other.hu)
    with pytest.raises(InputError, match="no series 9"):
        open_ct(ct_directory, "9")


def test_corrupted_series_remains_a_candidate(ct_directory, ct_files, ct_image):
    write_ct_series(ct_directory / "b", ct_image)
    ct_files[0].write_bytes(ct_files[0].read_bytes()[:-10])
    with pytest.raises(InputError, match=r"(?s)2 CT series.*truncated"):
        open_ct(ct_directory)


def test_single_slice_and_coronal_series_are_not_candidates(ct_directory, ct_files, ct_image):
    write_ct_series(ct_directory / "timing", make_noise_ct([0]))
    write_ct_series(
        ct_directory / "c", ct_image, attributes={"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}
    )
    assert np.array_equal(open_ct(ct_directory).volume.hu, ct_image.hu)


def test_slice_path_opens_its_series(ct_directory, ct_files, ct_image):
    write_ct_series(ct_directory / "b", make_noise_ct(seed=1))[0].rename(ct_directory / "other")
    assert np.array_equal(open_ct(ct_files[3]).volume.hu, ct_image.hu)


def test_zip_is_read_without_extraction(tmp_path, ct_directory):
    phantom = write_phantom(ct_directory, spacing_xy_mm=(4, 4))
    with zipfile.ZipFile(tmp_path / "scan", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in ct_directory.iterdir():
            archive.writestr(f"../up/{path.name}", path.read_bytes())
    ct = open_ct(tmp_path / "scan")
    assert np.array_equal(ct.volume.hu, phantom.volume.hu)
    (entry,) = find_series(tmp_path / "scan").structure_sets
    assert read_rtstruct(entry, ct).rois[1].mask.has_same_voxels(phantom.get_roi("Letter_L").mask)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ct", "scan"]


def test_missing_ct_error_describes_the_input(tmp_path, ct_directory, ct_files):
    with pytest.raises(InputError, match="no such file"):
        open_ct(tmp_path / "nowhere")
    archive = make_zip(ct_directory)
    shutil.rmtree(ct_directory)
    with pytest.raises(InputError, match=r"no CT here.*export\.zip"):
        open_ct(tmp_path)
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(InputError, match="zip is damaged"):
        open_ct(archive)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_FILES", "more than 5 files"),
        ("MAX_SLICES", "more than 5 slices"),
        ("MAX_MATRIX", "more than 5 rows"),
        ("MAX_UNPACKED_BYTES", "unpacks to more"),
    ],
)
def test_limits_are_enforced(ct_directory, ct_files, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match=cause):
        open_ct(make_zip(ct_directory))


def test_inspect_prints_json_and_text(ct_directory, capsys):
    phantom = write_phantom(ct_directory, spacing_xy_mm=(2, 2))
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(ct_directory), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert [(s["slices"], s["usable"], s["problem"]) for s in result["series"]] == [
        (40, True, None)
    ]
    volumes = {roi["name"]: roi["volume_cc"] for roi in result["structure_sets"][0]["rois"]}
    assert volumes == pytest.approx({r.name: r.mask.volume_cc for r in phantom.rois}, rel=0.002)
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(ct_directory / "RS.dcm")])
    assert f"{volumes['Specks_R']:.2f} cc" in capsys.readouterr().out


def test_inspect_strips_control_characters_and_fails_on_empty_directory(tmp_path, ct_files, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["inspect", str(edit_dicom_file(ct_files[0], SeriesDescription="a\x07\nb").parent)])
    assert "a  b" in capsys.readouterr().out
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match="1"):
        main(["inspect", str(tmp_path / "empty")])
    assert "no DICOM series" in capsys.readouterr().err
