"""Commands that edit the structures of a case."""

from dataclasses import replace

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.phantom import make_phantom
from lymphplanner.errors import InputError
from lymphplanner.planning.structures.structure import Origin

parse_level = Level.parse
II, III = "LN_Neck_II_L", "LN_Neck_III_L"


def test_edit_clears_review_and_reset_restores_origin(segmented_case, neck_phantom):
    segmented_case.set_reviewed([II, III])
    before = segmented_case.structures[III].mask
    segmented_case.replace_masks(
        {II: segmented_case.structures[II].mask | neck_phantom.make_sphere(50, 0, 90, 6)}
    )
    assert (segmented_case.structures[II].origin, segmented_case.structures[II].reviewed) == (
        Origin.EDITED,
        False,
    )
    assert segmented_case.structures[III].reviewed and segmented_case.structures[III].mask is before
    segmented_case.reset_structure(II)
    assert segmented_case.structures[II].origin is Origin.PREDICTED


def test_masks_on_another_grid_are_rejected(segmented_case, neck_phantom):
    foreign = make_phantom().rois[0]
    with pytest.raises(InputError, match="another CT"):
        segmented_case.editor.accept_segmentation(
            replace(neck_phantom.segmentation, levels={parse_level("L-II"): foreign.mask})
        )
    with pytest.raises(InputError, match="another CT"):
        segmented_case.import_structures([foreign])


@pytest.mark.parametrize("name", ["", "a name", "x" * 17, "Knötchen", "ln_neck_ii_l", "parotid_l"])
def test_add_structure_rejects_invalid_and_reserved_names(segmented_case, name):
    with pytest.raises(InputError):
        segmented_case.add_structure(name)
