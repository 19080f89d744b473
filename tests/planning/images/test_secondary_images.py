"""Secondary images in a case: adding, registering, accepting, measuring and saving."""

import shutil

import numpy as np
import pytest

from lymphplanner import Case, InputError, Level, Role, load_image, write_report
from lymphplanner.dicom.loaded_image import LoadedImage
from lymphplanner.planning.registration_objects import write_transform
from lymphplanner.planning.secondary_image import ImageRegistration, RegistrationMethod
from lymphplanner.planning.summary import build_plan_summary
from lymphplanner.planning.undo.changes import Change
from lymphplanner.registration.transforms import (
    DeformableTransform,
    DisplacementField,
    RigidTransform,
)
from lymphplanner.risk.findings import Modality, Status
from tests.support.box_phantom import MIDLINE_MM
from tests.support.pdf import read_pdf_pages
from tests.support.secondary_images import (
    NODE_LPS,
    NODE_SIGMA_MM,
    OFFSET_MM,
    write_pet,
    write_pet_ct,
)

LEFT_II, RIGHT_II, LEFT_III = map(Level.parse, ("L-II", "R-II", "L-III"))


@pytest.fixture(scope="module")
def pet_ct_directory(tmp_path_factory, neck_phantom):
    return write_pet_ct(tmp_path_factory.mktemp("pet-ct"), neck_phantom)


@pytest.fixture
def add_pet(segmented_case, tmp_path):
    """Add a PET in the planning CT's frame of reference."""

    def add_image(**options):
        frame_uid = segmented_case.ct.frame_of_reference_uid
        directory = write_pet(tmp_path / "pet", FrameOfReferenceUID=frame_uid, **options)
        return segmented_case.images.add_image(load_image(directory))

    return add_image


@pytest.fixture
def pet_ct_case(tonsil_case, pet_ct_directory):
    """The PET is added before its own CT, which is then moved into place by hand."""
    images = tonsil_case.images
    images.add_image(load_image(pet_ct_directory / "pet"))
    images.adjust_registration("PET", (30, 0, 0))
    images.add_image(load_image(pet_ct_directory / "ct"))
    assert images.get_registration("PET") is None
    shift_mm = images.adjust_registration("PET", (0, 0, 0)).transform.translation_mm
    images.adjust_registration("PET", shift_mm - OFFSET_MM)
    return tonsil_case


def test_adding_and_removing_is_undoable_and_notifies(segmented_case, add_pet):
    notifications = []
    segmented_case.subscribe(notifications.append)
    segmented_case.images.remove_image(add_pet())
    assert segmented_case.images.names == []
    segmented_case.undo()
    assert segmented_case.images.names == ["PET"] and notifications == [Change.IMAGES] * 3


def test_other_patient_and_duplicates_are_refused(segmented_case, add_pet, tmp_path):
    add_pet()
    other = write_pet(tmp_path / "other", slice_count=3, PatientID="OTHER")
    for path, message in (
        (other, "another patient"),
        (tmp_path / "pet", "already"),
        (segmented_case.ct.source, "already"),
    ):
        with pytest.raises(InputError, match=message):
            segmented_case.images.add_image(load_image(path))
    assert segmented_case.images.names == ["PET"]


def test_hot_spot_is_proposed_and_outlined_at_the_analytic_volume(segmented_case, add_pet):
    analysis = segmented_case.images.get_pet(add_pet()).analyse_uptake()
    [spot] = analysis.hot_spots
    assert analysis.levels[LEFT_II].suv_max == spot.suv_max == pytest.approx(9)
    assert analysis.levels[RIGHT_II].suv_max == pytest.approx(1)
    assert analysis.proposed_levels == {LEFT_II} and segmented_case.clinical.findings is None
    radius_mm = NODE_SIGMA_MM * np.sqrt(2 * np.log(8 / (0.4 * 9 - 1)))
    assert spot.mask.volume_cc == pytest.approx(4 / 3 * np.pi * radius_mm**3 / 1000, rel=0.08)
    np.testing.assert_allclose(spot.mask.centroid_lps, NODE_LPS, atol=0.5)
    name = segmented_case.images.add_draft_gtv(spot)
    gtv = segmented_case.structures[name]
    assert (gtv.name, gtv.role, gtv.reviewed) == ("GTVn_PT1", Role.NODAL_GTV, False)


def test_outline_stops_at_a_hotter_neighbour(segmented_case, add_pet):
    neighbour = np.subtract(NODE_LPS, (0, 0, 21))
    pet = segmented_case.images.get_pet(add_pet(peaks=((NODE_LPS, 12), (neighbour, 7))))
    spot = pet.outline_hot_spot(neighbour)
    assert spot.suv_max == pytest.approx(7, abs=0.1)
    assert spot.mask.compute_bounds_lps()[1][2] < NODE_LPS[2] - 6
    with pytest.raises(InputError, match="no local maximum"):
        pet.outline_hot_spot((500, 0, 0))


def test_uptake_beside_a_level_or_on_a_hotter_lesion_is_not_proposed(segmented_case, add_pet):
    beside_level, hotter = (MIDLINE_MM - 52, -10, 60), np.add(NODE_LPS, (18, 0, 0))
    peaks = (beside_level, 4), (NODE_LPS, 8), (hotter, 9), (np.add(NODE_LPS, (9, 0, 0)), 2.2)
    analysis = segmented_case.images.get_pet(add_pet(peaks=peaks)).analyse_uptake(min_suv=3.8)
    assert [spot.doubt for spot in analysis.hot_spots] == ["joined to hotter uptake", ""]
    assert not analysis.proposed_levels


def test_registration_is_read_from_a_reg_file(pet_ct_case, tmp_path):
    transform = RigidTransform.from_parameters((0, 0, 2), OFFSET_MM)
    fixed = LoadedImage.from_ct_series(pet_ct_case.ct)
    moving = pet_ct_case.state.secondary_images["CT"].loaded
    write_transform(tmp_path / "REG.dcm", fixed, moving, transform)
    registration = pet_ct_case.images.import_registration("PET", tmp_path / "REG.dcm")
    np.testing.assert_allclose(registration.transform.matrix, transform.matrix, atol=1e-4)
    assert not registration.is_poor and not registration.is_accepted


def test_primary_gtv_is_no_hot_spot(segmented_case, add_pet, neck_phantom):
    primary = neck_phantom.make_sphere(NODE_LPS[0] - MIDLINE_MM, *NODE_LPS[1:], 8)
    segmented_case.add_structure("GTVp", Role.PRIMARY_GTV, primary)
    assert not segmented_case.images.get_pet(add_pet()).analyse_uptake().hot_spots


def test_confirming_leaves_other_modalities_and_uncovered_levels(tonsil_case, add_pet):
    tonsil_case.images.confirm_pet_findings(add_pet(slice_count=28), "L-III")
    get_status = tonsil_case.clinical.findings.get_status
    assert get_status(LEFT_III, Modality.PET) is get_status(LEFT_II, Modality.CT) is Status.POSITIVE
    assert get_status(Level.parse("R-III"), Modality.PET) is Status.NEGATIVE
    assert get_status(LEFT_II, Modality.PET) is Status.NOT_ASSESSED


def test_pet_without_suv_gives_no_findings(segmented_case, add_pet):
    with pytest.raises(InputError, match="PatientWeight"):
        segmented_case.images.get_pet(add_pet(PatientWeight=0))


def test_pet_follows_its_ct_and_is_unused_until_accepted(pet_ct_case):
    images = pet_ct_case.images
    assert images.get_registration("PET") is images.get_registration("CT")
    with pytest.raises(InputError, match="accept"):
        images.confirm_pet_findings("PET", "L-II")
    images.accept_registration("PET")
    images.remove_image("CT")
    [spot] = images.get_pet("PET").analyse_uptake().hot_spots
    np.testing.assert_allclose(spot.peak_lps, NODE_LPS, atol=0.01)


def test_pet_of_the_planning_ct_follows_no_other_ct(
    segmented_case, add_pet, neck_phantom, tmp_path
):
    add_pet()
    contrast = neck_phantom.write_series(tmp_path / "ct", attributes={"SeriesInstanceUID": "1.2.3"})
    name = segmented_case.images.add_image(LoadedImage.from_ct_series(contrast))
    assert segmented_case.images.get_registration(name).is_accepted
    segmented_case.images.adjust_registration(name, (5, 0, 0))
    assert segmented_case.images.get_registration("PET").method is RegistrationMethod.SHARED_FRAME


def test_adjusting_clears_acceptance_and_a_poor_result_needs_a_reason(pet_ct_case, tmp_path):
    images = pet_ct_case.images
    images.accept_registration("CT")
    registration = images.adjust_registration("CT", (25, 0, 0))
    assert registration.is_poor and not registration.is_accepted
    with pytest.raises(InputError, match="poor"):
        images.accept_registration("CT", " ")
    images.accept_registration("CT", "Only the larynx matters")
    assert build_plan_summary(pet_ct_case)["images"]["PET"]["registration"]["quality"]["is_poor"]
    write_report(tmp_path / "report.pdf", pet_ct_case)
    text = " ".join(" ".join(read_pdf_pages(tmp_path / "report.pdf")).split())
    assert "(Only the larynx matters). Poor" in text


def test_deformable_registration_is_saved_exactly(pet_ct_case, tmp_path):
    manual = pet_ct_case.images.get_registration("CT")
    grid = pet_ct_case.grid.crop_to_box((slice(3), slice(4), slice(5)))
    vectors_mm = np.random.default_rng(0).normal(size=(3, 3, 4, 5)).astype(np.float32)
    transform = DeformableTransform(manual.transform, DisplacementField(grid, vectors_mm))
    registration = ImageRegistration(RegistrationMethod.DEFORMABLE, transform, manual.quality)
    pet_ct_case.images.set_registration("CT", registration)
    pet_ct_case.save(tmp_path / "a.lymphcase")
    restored = Case.open(tmp_path / "a.lymphcase").images.get_registration("PET")
    assert restored.quality == manual.quality and not restored.is_accepted
    points = grid.to_lps([[0.5, 1.5, 2.5], [2, 3, 4]])
    assert np.array_equal(
        restored.transform.transform_points(points), transform.transform_points(points)
    )


def test_images_are_found_after_a_move_and_kept_while_missing(segmented_case, add_pet, tmp_path):
    add_pet()
    (tmp_path / "old").mkdir()
    shutil.move(tmp_path / "pet", tmp_path / "old" / "pet")
    segmented_case.save(tmp_path / "old" / "a.lymphcase")
    path = (tmp_path / "old").rename(tmp_path / "new") / "a.lymphcase"
    case = Case.open(path)
    assert not case.warnings and not case.is_modified and case.images.get_pet("PET")
    elsewhere = shutil.move(path.parent / "pet", tmp_path / "elsewhere")
    Case.open(path).save(path)
    case = Case.open(path)
    assert "PET: The image was not found" in case.warnings[0]
    with pytest.raises(InputError, match="not the image"):
        case.images.restore_image("PET", load_image(write_pet(tmp_path / "other", slice_count=3)))
    case.images.restore_image("PET", load_image(elsewhere))
    assert case.images.get_pet("PET").measure_levels()[LEFT_II].suv_max == pytest.approx(9)
