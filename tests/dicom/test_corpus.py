"""Files from scanners and planning systems, compared with values from independent tools."""

import hashlib
import shutil

import numpy as np
import pydicom
import pytest

from lymphplanner.dicom.ct import open_ct, read_series
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.header import read_header
from lymphplanner.dicom.inspection import inspect_path
from lymphplanner.dicom.pixels import PixelFile
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.dicom.thumbnails import render_thumbnail
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from tests.support.dicom import (
    list_verifier_errors,
    make_mask_from_points,
    make_noise_ct,
    rasterise_with_plastimatch,
    run_tool,
)


def make_full_grid_roi(ct):
    return Roi("All", Mask.from_array(ct.volume.grid, np.ones(ct.volume.grid.shape_zyx, bool)))


def iterate_ct_facts(expected):
    for case, facts in expected.items():
        yield from ((case, item) for item in facts["ct_series"] if "CT" in item["sop_class"])


def hash_pixels(stored):
    return hashlib.sha1(stored.astype("<i4").tobytes()).hexdigest()[:12]


def test_stored_pixels_match_reference_in_every_transfer_syntax(
    corpus_directory, expected_values, tmp_path
):
    digests, expected_digests = {}, {}
    for case, facts in iterate_ct_facts(expected_values):
        path = corpus_directory / case / facts["first_file"]
        with SourceReader() as opener:
            header = read_header(Source(str(path), path.stat().st_size), opener)
            file = PixelFile(header, opener)
        stored = np.array([file.decode_stored_values(frame.index) for frame in header.frames])
        digests[path], expected_digests[path] = hash_pixels(stored), facts["first_file_stored_sha1"]
        if file.syntax == pydicom.uid.JPEGExtended12Bit:
            # Lossy JPEG leaves rounding to the decoder, so this one is compared with dcmtk's.
            run_tool("dcmdjpeg", path, tmp_path / "plain")
            expected_digests[path] = hash_pixels(pydicom.dcmread(tmp_path / "plain").pixel_array)
    assert len(expected_digests) > 20 and digests == expected_digests


def test_ct_geometry_and_values_match_reference_or_series_is_rejected(
    corpus_directory, expected_values, tmp_path
):
    for case, facts in iterate_ct_facts(expected_values):
        path = corpus_directory / case / facts["first_file"]
        if case == "ct_ffs_syntaxes":
            path = shutil.copy(path, tmp_path / "alone")
        (entry,) = find_series(path).series
        causes = {
            "localiser": "LOCALIZER" in facts["image_type"],
            "perfusion": "PERFUSION" in facts["image_type"],
            "same position": 0 in facts.get("gaps_along_normal", []),
            "tilted": facts.get("shear_deg", 0) > 0,
        }
        assert render_thumbnail(entry).shape == (128, 128)
        if cause := next((cause for cause, applies in causes.items() if applies), None):
            assert cause in entry.error_message
            continue
        ct = read_series(entry)
        grid = ct.volume.grid
        assert grid.shape_zyx == (facts["files"], facts["rows"], facts["columns"])
        assert grid.spacing_xy_mm[::-1] == pytest.approx(facts["pixel_spacing"])
        assert grid.to_lps((0, 0, 0)) == pytest.approx(facts["lowest_position"], abs=1e-3)
        assert np.diff(grid.z_mm) == pytest.approx(facts["gaps_along_normal"], abs=1e-3)
        first = pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID
        hu = ct.volume.hu[[item.sop_instance_uid for item in ct.slices].index(first)]
        low, high = facts["first_file_rescaled_min_max"]
        assert (hu.min(), hu.max()) == pytest.approx((max(low, -1024), high), abs=0.5)
        is_lossy = facts["image_type"][0].strip() == "DERIVED"
        assert any("with loss" in warning for warning in ct.warnings) == is_lossy


def test_roi_names_types_and_volumes_match_reference(corpus_directory, expected_values):
    cases = [(case, item) for case, facts in expected_values.items() for item in facts["rtstruct"]]
    assert len(cases) == 6
    for case, facts in cases:
        (found,) = inspect_path(corpus_directory / case)["structure_sets"]
        for actual, reference in zip(found["rois"], facts["rois"], strict=True):
            assert all(
                actual[key] == reference[key] for key in ("name", "number", "type", "contours")
            )
            # The reference figures are rounded to two decimals.
            volume_cc = reference["polygon_volume_cc"] or 0
            assert actual["volume_cc"] == pytest.approx(volume_cc, rel=1e-4, abs=0.00501)


def test_patient_name_bytes_round_trip_in_every_character_set(
    corpus_directory, expected_values, tmp_path
):
    for file, name in expected_values["charsets"]["names"].items():
        sample = pydicom.dcmread(corpus_directory / "charsets" / file)
        raw = sample.get_item("PatientName").value
        character_set = {"SpecificCharacterSet": sample.SpecificCharacterSet}
        (path,) = write_ct_series(
            tmp_path / file,
            make_noise_ct([0]),
            patient_name="#" * len(raw),
            attributes=character_set,
        )
        path.write_bytes(path.read_bytes().replace(b"#" * len(raw), raw))
        ct = open_ct(path)
        write_rtstruct(path.with_name("RS"), ct, [make_full_grid_roi(ct)])
        written = pydicom.dcmread(path.with_name("RS"))
        assert written.get_item("PatientName").value == raw
        assert ct.patient.name == str(written.PatientName) == name


def test_dicomdir_scans_its_directory_despite_stale_paths(corpus_directory, tmp_path):
    disc = shutil.copytree(corpus_directory / "dicomdir_pcir", tmp_path / "disc")
    (disc / "77654033").rename(disc / "renamed")
    series = find_series(disc / "DICOMDIR").series
    assert [entry.slice_count for entry in series if entry.is_usable] == [5, 4]
    assert len({entry.patient.id for entry in series}) == 2 and len(series) == 13
    with pytest.raises(InputError, match="2 CT series"):
        open_ct(disc)


def test_export_rejects_ct_without_frame_of_reference(corpus_directory, tmp_path):
    ct = open_ct(corpus_directory / "ct_uneven_ge")
    assert len(ct.gaps_z_mm) == 1
    with pytest.raises(InputError, match="no frame of reference"):
        write_rtstruct(tmp_path / "RS", ct, [make_full_grid_roi(ct)])


def test_clinical_rtstruct_export_matches_plastimatch_rasterisation(neck_ct, tmp_path):
    directory = neck_ct("0522c0002")
    ct = open_ct(directory)
    assert [reason for _, reason in find_series(directory).skipped] == [
        "This is not used: RT Plan."
    ]
    read = read_rtstruct(directory, ct)
    rois = [Roi(f"R{k}", roi.mask) for k, roi in enumerate(read) if 5 < roi.mask.volume_cc < 900]
    volumes = [roi["volume_cc"] for roi in inspect_path(directory)["structure_sets"][0]["rois"]]
    assert [roi.mask.volume_cc for roi in read] == pytest.approx(volumes, rel=0.02, abs=0.3)
    write_rtstruct(tmp_path / "RS", ct, rois[:3])
    assert list_verifier_errors(tmp_path / "RS") == []
    reference = rasterise_with_plastimatch(
        tmp_path / "RS", next(directory.rglob("CT*.dcm")).parent, tmp_path
    )
    assert len(reference) == 3
    for roi in rois[:3]:
        assert make_mask_from_points(ct.volume.grid, reference[roi.name]).has_same_voxels(roi.mask)


def test_two_clinical_series_require_series_uid(neck_ct):
    directory = neck_ct("HN-CHUM-001")
    with pytest.raises(InputError, match="2 CT series"):
        open_ct(directory)
    planning, pet = find_series(directory).series
    assert (planning.slice_count, pet.slice_count) == (194, 90)
    assert (len(planning.stack.gaps_z_mm), len(pet.stack.gaps_z_mm)) == (0, 1)
