"""Findings and roles inferred from the GTVs."""

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.dicom.roi import Roi
from lymphplanner.errors import InputError
from lymphplanner.imaging.components import find_connected_components
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.planning.case import Case
from lymphplanner.planning.clinical import Burden, Clinical
from lymphplanner.planning.structures.naming import infer_role
from lymphplanner.planning.structures.structure import Role
from tests.support.case_queries import join_check_messages


@pytest.mark.parametrize(
    ("x_mm", "side", "crosses"),
    [(-14, "right", False), (14, "left", False), (6, "left", True), (0, "central", True)],
)
def test_laterality_is_inferred_from_the_anatomical_midline(
    segmented_case, neck_phantom, x_mm, side, crosses
):
    segmented_case.add_structure(
        "GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(x_mm, -20, 90, 11)
    )
    proposal = segmented_case.proposal()
    assert (proposal.laterality.value, proposal.crosses_midline) == (side, crosses)
    assert proposal.positive is None and segmented_case.clinical.tumour is None


def test_positive_levels_are_inferred_per_connected_component(segmented_case, neck_phantom):
    spanning, tiny = (
        neck_phantom.make_sphere(38, -9, 75, 14),
        neck_phantom.make_sphere(-13, -4, 100, 3),
    )
    beside, grazing = (
        neck_phantom.make_sphere(-53, -9, 34, 4),
        neck_phantom.make_sphere(-38, -9, 82, 8),
    )
    segmented_case.add_structure("GTVn", Role.NODAL_GTV, spanning | tiny | beside | grazing)
    assert set(map(str, segmented_case.proposal().positive)) == {
        "L-II",
        "L-III",
        "R-VIIa",
        "R-IVa",
        "R-II",
    }


def test_role_is_inferred_only_from_unambiguous_names():
    for role, names in {
        Role.NODAL_GTV: ("GTVn", "gtv_N1", "GTV LN L", "GTV-nodes"),
        Role.PRIMARY_GTV: ("GTVp", "GTV primary", "GTV_T"),
        Role.OTHER: ("GTV", "GTV70", "GTV total", "GTV neck", "CTV56", "GTVp+n", "GTVn+5mm"),
    }.items():
        assert {name: infer_role(name) for name in names} == dict.fromkeys(names, role)


@pytest.fixture
def combined_case(segmented_case, neck_phantom):
    """One imported `GTV`: a right primary, two right nodes and one left node."""
    spheres = (-14, -22, 54, 11), (-38, -9, 90, 9), (-38, -9, 60, 7), (38, -9, 60, 5)
    gtv = Mask.from_union(neck_phantom.grid, (neck_phantom.make_sphere(*s) for s in spheres))
    segmented_case.import_structures([Roi("GTV", gtv), Roi("Parotid-GTV", apply_margin(gtv, 9))])
    return segmented_case


def test_combined_gtv_is_proposed_without_changing_the_case(combined_case):
    proposal = combined_case.proposal()
    assert [(x.name, x.role, set(map(str, x.levels))) for x in proposal.lesions] == [
        ("GTV#1", Role.PRIMARY_GTV, set()),
        ("GTV#2", Role.NODAL_GTV, {"R-II"}),
        ("GTV#3", Role.NODAL_GTV, {"R-III"}),
        ("GTV#4", Role.NODAL_GTV, {"L-III"}),
    ]
    assert [x.largest_mm for x in proposal.lesions] == pytest.approx([22, 18, 14, 10], abs=2.1)
    assert proposal.is_pending(combined_case.clinical)
    assert not combined_case.snapshot().get_masks(Role.NODAL_GTV)


def test_confirmation_fills_in_the_case_as_one_undo_record(combined_case):
    names_before = list(combined_case.structures)
    combined_case.confirm_proposal(Site.parse("supraglottis"), 3)
    clinical = combined_case.clinical
    assert clinical.tumour == Tumour(Site.parse("supraglottis"), 3, Laterality.RIGHT, False)
    assert set(map(str, clinical.positive_levels)) == {"R-II", "R-III", "L-III"}
    assert clinical.burdens == {Side.RIGHT: Burden(True, 19), Side.LEFT: Burden(False, 12)}
    assert "N2c" in combined_case.proposal().n_category
    assert not combined_case.proposal().is_pending(clinical)
    components = [combined_case.structures[f"GTV#{number}"] for number in range(1, 5)]
    assert len({component.colour_rgb for component in components}) == 4
    combined_case.undo()
    assert list(combined_case.structures) == names_before and combined_case.clinical == Clinical()


def test_guessed_role_can_be_corrected(combined_case):
    with pytest.raises(InputError, match="GTV#9"):
        combined_case.confirm_proposal(roles={"GTV#9": Role.OTHER})
    combined_case.confirm_proposal(Site.parse("supraglottis"), 3, {"GTV#4": Role.OTHER})
    assert set(map(str, combined_case.clinical.positive_levels)) == {"R-II", "R-III"}
    assert combined_case.structures["GTV#4"].role is Role.OTHER
    assert not combined_case.proposal().is_pending(combined_case.clinical)
    assert "of GTV#4 are used as neither" in join_check_messages(combined_case)


def test_confirmation_never_reduces_stated_findings(combined_case):
    combined_case.set_tumour(Tumour(Site.parse("supraglottis"), 3, Laterality.RIGHT, True))
    combined_case.set_positive("R-II,L-IVa")
    combined_case.set_burden(Side.RIGHT, Burden(False, 5, True))
    combined_case.confirm_proposal()
    clinical = combined_case.clinical
    assert clinical.tumour.crosses_midline and Level.parse("L-IVa") in clinical.positive_levels
    # The size of the node in L-IVa is unknown, so that side's burden stays unstated.
    assert clinical.burdens == {Side.RIGHT: Burden(True, 19, True)}


def test_node_contacts_are_measured(neck_phantom, default_policy, tmp_path):
    """In a neck of fat, one muscle lies lateral to the left node and medial to the right one."""
    spheres = (10, -33, 84, 5), (38, -9, 60, 7), (-38, -9, 60, 7)
    nodes = [neck_phantom.make_sphere(*sphere) for sphere in spheres]
    hu = np.where(neck_phantom.volume.hu == 40, -100, neck_phantom.volume.hu).astype(np.int16)
    muscles = (neck_phantom.make_box(x, (-24, 6), (0, 132)) for x in ((40, 52), (-36, -24)))
    hu[Mask.from_union(neck_phantom.grid, (*muscles, *nodes)).to_array()] = 55
    case = Case(neck_phantom.write_series(tmp_path, CtImage(neck_phantom.grid, hu)), default_policy)
    case.editor.accept_segmentation(neck_phantom.segmentation)
    for index, node in enumerate(nodes):
        case.add_structure(f"N{index}", Role.NODAL_GTV, node)
    contacts = {lesion.name: lesion.contacts for lesion in case.proposal().lesions}
    assert contacts == {"N0": ("Glnd_Submand_L",), "N1": ("muscle",), "N2": ()}


def test_renamed_component_keeps_its_position(combined_case, tmp_path):
    combined_case.confirm_proposal(Site.parse("supraglottis"), 3)
    combined_case.rename_structure("GTV#2", "A_node")
    with pytest.raises(InputError, match="taken"):
        combined_case.rename_structure("GTV#3", "a_node")
    combined_case.save(tmp_path / "a.lymphcase")
    expected = ["GTV", "GTV#1", "A_node", "GTV#3", "GTV#4", "Parotid-GTV"]
    assert list(Case.open(tmp_path / "a.lymphcase").structures)[-6:] == expected
    combined_case.undo()
    assert list(combined_case.structures)[-4] == "GTV#2"


def test_node_that_touches_the_primary_is_separated(segmented_case, neck_phantom):
    primary, node = (neck_phantom.make_sphere(*s) for s in ((-15, -20, 60, 14), (-37, -12, 60, 11)))
    segmented_case.import_structures([Roi("GTV", primary | node)])
    assert len(find_connected_components(primary | node)) == 1
    segmented_case.confirm_proposal(Site.parse("supraglottis"), 3)
    assert segmented_case.clinical.positive_levels == {Level.parse("R-III")}
    first, second = (segmented_case.structures[f"GTV#{number}"] for number in (1, 2))
    assert (first.role, second.role) == (Role.PRIMARY_GTV, Role.NODAL_GTV)
    assert compute_dice(first.mask, primary) > 0.9 and compute_dice(second.mask, node) > 0.9
    assert (first.mask | second.mask).has_same_voxels(primary | node)


def test_primary_that_fills_a_level_is_reported(segmented_case, neck_phantom):
    gtv = neck_phantom.make_box((0, 36), (-26, 0), (48, 72))
    segmented_case.import_structures([Roi("GTV", gtv)])
    assert "of GTV lie in L-III" in " ".join(segmented_case.proposal().notes)
    segmented_case.confirm_proposal(Site.parse("supraglottis"), 3)
    assert "of GTV lie in L-III" in join_check_messages(segmented_case)


def test_union_and_outdated_outlines_get_no_role(segmented_case, neck_phantom):
    primary, node = (neck_phantom.make_sphere(*s) for s in ((-15, -20, 60, 11), (-37, -12, 60, 9)))
    union, outdated = apply_margin(primary | node, 4), neck_phantom.make_sphere(38, -9, 90, 8)
    names, masks = ("GTVt", "GTVn", "GTV", "GTVn old"), (primary, node, union, outdated)
    segmented_case.import_structures(map(Roi, names, masks, strict=True))
    segmented_case.confirm_proposal(Site.parse("supraglottis"), 3)
    assert [lesion.name for lesion in segmented_case.proposal().lesions] == ["GTVt", "GTVn"]
    assert "of GTVn old are used as neither" in join_check_messages(segmented_case)
