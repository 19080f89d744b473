"""Reading RTDOSE and RTPLAN."""

import shutil

import numpy as np
import pydicom
import pytest

from lymphplanner import InputError, compute_dvh, open_ct, read_rtdose, read_rtstruct
from tests.support.box_phantom import BoxPhantom
from tests.support.review import PLAN_UID, make_item, write_dose, write_plan

UNEVEN_MM = np.cumsum([0, *[2, 5, 3] * 10])


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    return BoxPhantom(tmp_path_factory.mktemp("dose") / "ct")


def compute_linear_dose(points_lps):
    return 50 + points_lps @ (0.1, -0.2, 0.15)


def write_beam_dose(directory, ct, number):
    group = make_item(ReferencedBeamSequence=[make_item(ReferencedBeamNumber=number)])
    plan = make_item(ReferencedSOPInstanceUID=PLAN_UID, ReferencedFractionGroupSequence=[group])
    path = directory / f"beam{number}.dcm"
    return write_dose(path, ct, DoseSummationType="BEAM", ReferencedRTPlanSequence=[plan])


@pytest.mark.parametrize(
    ("origin_lps", "orientation", "offset_sign", "is_absolute"),
    [
        ((-60, -70, 10), (1, 0, 0, 0, 1, 0), 1, False),
        ((-60, -70, 110), (1, 0, 0, 0, 1, 0), -1, False),
        ((-60, -70, 10), (1, 0, 0, 0, 1, 0), 1, True),
        ((-60, -70, 110), (1, 0, 0, 0, 1, 0), -1, True),
        ((70, 70, 10), (-1, 0, 0, 0, -1, 0), 1, False),
        ((70, -70, 110), (-1, 0, 0, 0, 1, 0), 1, False),
        ((-60, 70, 10), (1, 0, 0, 0, -1, 0), -1, False),
        ((-60, 70, 10), (0, -1, 0, 1, 0, 0), 1, False),
    ],
)
def test_geometry_is_read_in_every_orientation(
    phantom, tmp_path, origin_lps, orientation, offset_sign, is_absolute
):
    offsets_mm = offset_sign * UNEVEN_MM
    geometry = {
        "origin_lps": origin_lps,
        "orientation": orientation,
        "offsets_mm": offsets_mm.tolist(),
    }
    stored_mm = (offsets_mm + origin_lps[2] * is_absolute).tolist()
    path = write_dose(
        tmp_path / "RD", phantom.ct, compute_linear_dose, geometry, GridFrameOffsetVector=stored_mm
    )
    image = read_rtdose(path, phantom.ct).image
    points_lps = image.grid.to_lps(np.moveaxis(np.indices(image.grid.shape_zyx), 0, -1))
    assert np.allclose(image.values, compute_linear_dose(points_lps), atol=1e-3)
    sphere = phantom.make_sphere(25, -10, 60, 15)
    dvh = compute_dvh(image, sphere)
    assert dvh.mean_gy == pytest.approx(compute_linear_dose(sphere.centroid_lps), abs=0.01)
    assert dvh.outside_fraction == 0


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, "frame of reference is not the CT's"),
        ({"PatientID": "other"}, "another patient"),
        ({"DoseUnits": "RELATIVE"}, "DoseUnits is RELATIVE"),
        ({"DoseType": "ERROR"}, "DoseType is ERROR"),
        ({"DoseSummationType": "BEAM"}, "DoseSummationType is BEAM"),
        ({"DoseSummationType": "FRACTION_SESSION"}, "is FRACTION_SESSION"),
        ({"DoseGridScaling": None}, "DoseGridScaling"),
        ({"DoseGridScaling": 0.01}, "5700 Gy"),
        ({"GridFrameOffsetVector": [0, 3]}, "45 distinct values"),
        ({"GridFrameOffsetVector": list(range(7, 52))}, "neither 0 nor"),
        ({"ImageOrientationPatient": [0.99, 0.14, 0, -0.14, 0.99, 0]}, "not axial"),
        ({"PixelSpacing": None}, "PixelSpacing"),
        ({"NumberOfFrames": 1}, "no volume"),
        ({"NumberOfFrames": 100_000}, "more than 270,000,000 voxels"),
        ({"PixelData": b"\0" * 64}, "truncated"),
    ],
)
def test_unusable_dose_is_refused_by_name(phantom, tmp_path, attributes, message):
    path = write_dose(tmp_path / "RD.dcm", phantom.ct, **attributes)
    with pytest.raises(InputError, match=message) as raised:
        read_rtdose(path, phantom.ct)
    assert raised.value.path == path


def test_all_beams_are_summed_and_a_missing_one_is_refused(phantom, tmp_path):
    write_plan(tmp_path / "RP.dcm", (70, 56))
    write_beam_dose(tmp_path, phantom.ct, 1)
    with pytest.raises(InputError, match=r"numbers are \[1\], and the plan has \[1, 2\]"):
        read_rtdose(tmp_path, phantom.ct)
    shutil.copy(write_beam_dose(tmp_path, phantom.ct, 2), tmp_path / "duplicate.dcm")
    dose = read_rtdose(tmp_path, phantom.ct)
    assert np.allclose(dose.image.values, 114)
    assert dose.warnings == ("The dose is the sum of the plan's 2 beams.",)
    assert (dose.plan.prescriptions_gy, dose.plan.fraction_counts) == ((70, 56), (35,))
    write_dose(tmp_path / "plan.dcm", phantom.ct)
    assert np.allclose(read_rtdose(tmp_path, phantom.ct).image.values, 57)
    write_dose(tmp_path / "other.dcm", phantom.ct)
    with pytest.raises(InputError, match="There are 2 doses"):
        read_rtdose(tmp_path, phantom.ct)


def test_only_the_referenced_plan_is_used(phantom, tmp_path):
    path = write_dose(tmp_path / "RD.dcm", phantom.ct)
    other_path = write_plan(tmp_path / "other.dcm", instance_uid="1.9")
    assert read_rtdose(path, phantom.ct).plan is None
    with pytest.raises(InputError, match="not the RTPLAN that the dose references"):
        read_rtdose(path, phantom.ct, other_path)
    write_plan(tmp_path / "RP.dcm")
    assert read_rtdose(path, phantom.ct).plan.label == "Neck"
    with pytest.raises(InputError, match="no RTDOSE"):
        read_rtdose(other_path, phantom.ct)


def test_dose_without_file_meta_is_read(phantom, tmp_path):
    dataset = pydicom.dcmread(path := write_dose(tmp_path / "RD.dcm", phantom.ct))
    dataset.preamble = None
    del dataset.file_meta
    dataset.save_as(path, implicit_vr=True, little_endian=True)
    assert np.allclose(read_rtdose(path, phantom.ct).image.values, 57)


PLASTIMATCH_MEAN_AND_D95_GY = {
    "CTV56": (69.08, 60.99),
    "GTV": (73.14, 71.3),
    "PAROTID_LT": (26.78, 14.09),
    "PAROTID_RT": (32.23, 21.92),
    "PTV70": (72.93, 70.57),
    "SPINAL_CORD": (21.67, 0.57),
}
"""For 0522c0002, from `benchmarks.review_dvh.run_plastimatch`."""


def test_real_plan_agrees_with_plastimatch(shared_data, neck_ct, tmp_path):
    shutil.unpack_archive(shared_data / "clinical/0522c0002-dose.tar.bz2", tmp_path, filter="data")
    ct = open_ct(directory := neck_ct("0522c0002"))
    image = read_rtdose(tmp_path, ct).image
    masks = {roi.name: roi.mask for roi in read_rtstruct(directory, ct)}
    for name, expected_gy in PLASTIMATCH_MEAN_AND_D95_GY.items():
        dvh = compute_dvh(image, masks[name])
        assert (dvh.mean_gy, dvh.compute_dose_gy(95)) == pytest.approx(expected_gy, abs=0.7)
