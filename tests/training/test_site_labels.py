"""Label maps from merged and missing contours, and the split by patient."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.datasets.reading import Contours
from lymphplanner.datasets.scans import Scan
from lymphplanner.training.classes import CLASS_INDEX, IGNORE_INDEX
from lymphplanner.training.site.split import split_by_patient
from tests.support.box_phantom import MIDLINE_MM
from tests.support.case_fixtures import neck_phantom

torch = pytest.importorskip("torch", reason="needs the train extra")

from lymphplanner.training.site.labels import find_contoured_classes, make_labelled_scan  # noqa: E402

__all__ = ["neck_phantom"]


@pytest.mark.parametrize(
    ("position_mm", "expected"),
    [
        ((52, -10, 90), "LN_Neck_II_L"),  # Merged, and beyond the guide's level.
        ((52, -10, 55), "LN_Neck_III_L"),
        ((29, -10, 90), "background"),  # The guide's level, but not the user's.
        ((-38, -10, 90), None),  # Contoured in this dataset, but not in this scan.
        ((-51, -10, 90), None),
        ((38, -10, 33), "LN_Neck_IVA_L"),  # Never contoured, so the guide's.
        ((21, -33, 84), "Glnd_Submand_L"),
        ((0, -48, 40), None),  # nnU-Net's ignore label.
        ((0, 40, 60), "background"),
        ((38, -10, 140), None),  # Beyond the scan.
    ],
)
def test_each_voxel_gets_its_class(labelled_scan, position_mm, expected):
    point_lps = torch.tensor(position_mm) + torch.tensor([MIDLINE_MM, 0, 0.0])
    label = labelled_scan.sample_at(point_lps.view(1, 1, 1, 3)).labels
    assert label.item() == CLASS_INDEX.get(expected, IGNORE_INDEX)


@pytest.fixture(scope="module")
def labelled_scan(neck_phantom):
    masks = {parse_region("L-II+III"): neck_phantom.make_box((33, 55), (-24, 6), (45, 105))}
    contours = Contours(masks, ignored=neck_phantom.make_box((-9, 9), (-57, -40), (30, 50)))
    class_names = find_contoured_classes(masks)
    return make_labelled_scan(
        neck_phantom.volume, contours, neck_phantom.segmentation, class_names, (2, 2, 3)
    )


@given(
    st.lists(st.tuples(st.sampled_from("abcdefgh"), st.booleans())),
    st.floats(0.01, 0.99),
    st.integers(0, 9),
)
def test_no_patient_is_in_two_groups_of_the_split(extra_scans, fraction, seed):
    scans = [
        Scan("", k, "", None, (), test) for k, test in [("y", False), ("z", False), *extra_scans]
    ]
    split = split_by_patient(scans, fraction, seed)
    groups = split.training, split.held_out, split.test
    patients = [{scan.patient for scan in group} for group in groups]
    assert sum(map(len, patients)) == len({scan.patient for scan in scans})
    assert sum(map(len, groups)) == len(scans) and split.training and split.held_out
    assert not any(scan.is_test for scan in split.training + split.held_out)
    assert set(split_by_patient(scans[::-1], fraction, seed).held_out) == set(split.held_out)
