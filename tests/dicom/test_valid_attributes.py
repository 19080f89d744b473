"""A CT opens with any standard or private attribute, and the parser agrees with pydicom."""

import io

import numpy as np
import pydicom
import pytest
from pydicom import DataElement, Dataset, uid
from pydicom.datadict import DicomDictionary
from pydicom.filereader import read_dataset

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.elements import DicomFile, parse_numbers
from lymphplanner.dicom.encoding import encode_tree
from lymphplanner.dicom.inspection import inspect_path
from tests.support.dicom import edit_dicom_file, make_item

SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
VALUES = {
    **dict.fromkeys(("AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UR", "UT"), "ABC"),
    **dict.fromkeys(("AT", "FD", "FL", "SL", "SS", "SV", "UL", "US", "UV"), 1),
    **dict.fromkeys(("OB", "OD", "OF", "OL", "OV", "OW", "UN"), b"\1" * 8),
    **dict.fromkeys(("DA", "DT"), "20200101"),
    "AS": "050Y",
    "DS": "1",
    "IS": "1",
    "TM": "120000",
    "UI": "1.2.3",
}
STANDARD_VRS = {
    tag: entry[0][:2]
    for tag, entry in DicomDictionary.items()
    if 0x0002 < tag >> 16 < 0xFFFE and entry[0] != "NONE" and tag & 0xFFFF
}


def make_element(tag, vr, random):
    """Return an element that is sometimes empty; a sequence has either kind of length."""
    is_empty, has_undefined_length, has_undefined_items = random.random(3) < (0.1, 0.5, 0.5)
    if vr != "SQ":
        return DataElement(tag, vr, None if is_empty else VALUES[vr])
    item = make_item(CodeValue="1", IsocenterPosition=[1, 2, 3], ContentSequence=[Dataset()])
    item.is_undefined_length_sequence_item = has_undefined_items
    items = [] if is_empty else [item]
    return DataElement(tag, vr, items, is_undefined_length=has_undefined_length)


def add_attributes(path, tags, syntax, random):
    dataset = pydicom.dcmread(path)
    for tag in tags:
        if tag not in dataset:
            dataset.add(make_element(tag, STANDARD_VRS[tag], random))
    for group in (0x0009, 0x3007, 0x300F, 0x3249, 0x7FDF, 0x7FE1):
        dataset.add_new(group << 16 | 0x10, "LO", "VENDOR")
        for element, vr in enumerate((*VALUES, "SQ", "SQ", "SQ"), start=0x1000):
            dataset.add(make_element(group << 16 | element, vr, random))
    if syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = np.frombuffer(dataset.PixelData, "<u2").byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(
        path,
        dataset,
        implicit_vr=syntax.is_implicit_VR,
        little_endian=syntax.is_little_endian,
        force_encoding=True,
    )


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_ct_opens_with_every_attribute_of_the_dictionary(ct_directory, ct_files, ct_image, syntax):
    random = np.random.default_rng(SYNTAXES.index(syntax))
    # Pixel padding has a meaning that would change the expected values.
    tags = [tag for tag in STANDARD_VRS if tag not in (0x00280120, 0x00280121)]
    parts = np.array_split(random.permutation(tags), len(ct_files))
    for path, part in zip(ct_files, parts, strict=True):
        add_attributes(path, part.tolist(), syntax, random)
        parsed = DicomFile(path.read_bytes(), max_bytes=10**8).body.to_tree(omit=["PixelData"])
        reference = pydicom.dcmread(path)
        reencoded = read_dataset(io.BytesIO(encode_tree(parsed)), True, True)
        assert list(reencoded.keys()) == [tag for tag in reference.keys() if tag < 0x7FE00010]  # noqa: SIM118
        for tag in part.tolist():
            if tag in reencoded and len(DicomDictionary[tag][0]) == 2:
                assert reencoded[tag].value == reference[tag].value, reference[tag]
    assert np.array_equal(open_ct(ct_directory).volume.hu, ct_image.hu)


def test_ct_with_isocenter_position_is_usable(ct_directory, ct_files):
    for path in ct_files:
        edit_dicom_file(path, IsocenterPosition=[0, 0, 0])
    [series] = inspect_path(ct_directory)["series"]
    assert (series["usable"], series["slices"]) == (True, 6)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"PixelSpacing": [0, 1]}, "PixelSpacing=0\\1"),
        ({"PixelSpacing": [1, 1]}, "PixelSpacing=1\\1 against PixelSpacing=2\\1.25"),
        ({"ImagePositionPatient": None}, "ImagePositionPatient is absent"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "ImageOrientationPatient=1\\0\\0\\1"),
        ({"RescaleType": "Z_EFF"}, "RescaleType=Z_EFF"),
        ({"PixelData": None}, "no PixelData"),
    ],
)
def test_refusal_names_the_attribute_and_value(ct_directory, ct_files, attributes, message):
    edit_dicom_file(ct_files[0], **attributes)
    assert message in find_series(ct_directory).series[0].error_message


def test_numbers_are_parsed_with_the_quirks_of_writers():
    assert parse_numbers(b" 1,5\\+2E1\0\\-.5\\ ").tolist() == [1.5, 20, -0.5]
    for entry in ("nan", "1_0", "", "1.2.3"):
        with pytest.raises(ValueError, match=f"'{entry}' is not a finite number"):
            parse_numbers(f"1\\{entry}\\2".encode())
