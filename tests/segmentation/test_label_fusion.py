"""Networks that merge or lack levels, or mix up the sides, on the demo patient."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import resize

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.segmentation.bundle import load_builtin_bundle
from lymphplanner.segmentation.class_names import mirror_class_name
from lymphplanner.segmentation.label_fusion import fuse_labels, predict_neck
from lymphplanner.segmentation.model_validation import compare_with_guide, segment_demo_ct
from lymphplanner.segmentation.nnunet_resampling import SplineInterpolator, make_covering_grid
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.segmentation.result import QualityIssue
from lymphplanner.segmentation.sliding_window import compute_patch_starts
from lymphplanner.training.nnunet.conversion import (
    UnvalidatedBundle,
    replace_orientation,
    validate_and_orient,
)
from tests.support import model_variants

LEFT, RIGHT = (f"LN_Neck_II_{s}+LN_Neck_III_{s}+LN_Neck_VA_{s}" for s in "LR")


@pytest.fixture(scope="module")
def merged_bundle():
    return model_variants.make_merged_bundle(model_variants.LNCTVSEG)


@pytest.fixture(scope="module")
def merged_prediction(merged_bundle):
    return predict_neck(merged_bundle, *segment_demo_ct())


@pytest.fixture(scope="module")
def fused_segmentation(merged_bundle, merged_prediction):
    return fuse_labels(merged_bundle, *segment_demo_ct(), merged_prediction)


def rename_classes(prediction, rename):
    by_class = prediction.by_class
    return Prediction.from_classes(prediction.grid, map(rename, by_class), by_class.values())


def test_merged_volumes_are_split_at_the_bundled_borders(fused_segmentation):
    guide = segment_demo_ct()[1].levels
    assert tuple(fused_segmentation.levels) == tuple(sorted(PREDICTED_LEVELS))
    for name in ("II", "III", "Va", "IVa", "Vb"):
        for level in (Level.parse(f"{side}-{name}") for side in "LR"):
            assert compute_dice(fused_segmentation.levels[level], guide[level]) > 0.7, level
    masks = list(fused_segmentation.levels.values())
    union = Mask.from_union(masks[0].grid, masks)
    assert union.volume_cc == pytest.approx(sum(mask.volume_cc for mask in masks))


def test_missing_levels_come_from_the_bundled_model_and_are_flagged(
    merged_bundle, fused_segmentation
):
    borrowed = {
        str(flag.level) for flag in fused_segmentation.flags if flag.issue is QualityIssue.BORROWED
    }
    paired = {f"{side}-{name}" for side in "LR" for name in ("IVb", "VIIa", "VIIb")}
    assert borrowed == {"Ia", "VIa", "VIb", *paired}
    level = Level.parse("VIa")
    assert compute_dice(fused_segmentation.levels[level], segment_demo_ct()[1].levels[level]) > 0.9
    assert fused_segmentation.model_info.sha256 == merged_bundle.manifest.sha256
    assert "draws Ia" in fused_segmentation.model_info.trained_on
    assert (
        load_builtin_bundle("levels").manifest.sha256[:12]
        in fused_segmentation.model_info.trained_on
    )


def test_the_contour_follows_the_model_and_the_side_follows_the_anatomy(
    merged_bundle, merged_prediction, fused_segmentation
):
    """One side only, moved back, and under the other side's name."""
    moved = np.roll(merged_prediction.by_class[LEFT], 3, axis=1)
    levels = fuse_labels(
        merged_bundle,
        *segment_demo_ct(),
        Prediction(merged_prediction.grid, {RIGHT: moved, LEFT: 0 * moved}),
    ).levels
    left = Level.parse("L-III")
    assert levels[left.mirrored_level].is_empty
    shift_mm = 3 * merged_prediction.grid.spacing_xy_mm[1]
    after, before = (
        Mask.from_union(each[left].grid, (each[Level.parse(f"L-{n}")] for n in ("II", "III", "Va")))
        for each in (levels, fused_segmentation.levels)
    )
    assert after.centroid_lps[1] - before.centroid_lps[1] == pytest.approx(shift_mm, abs=2)


def test_a_class_for_both_sides_is_halved_and_level_viii_is_kept():
    volume, guide = segment_demo_ct()
    bundle = model_variants.make_merged_bundle(["B-II", "B-III"])
    classes = [
        own.replace("Parotid", "LN_Neck_VIII") if own.startswith("Parotid") else merged
        for own, merged in zip(
            load_builtin_bundle("levels").manifest.classes, bundle.manifest.classes, strict=True
        )
    ]
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"classes": classes}))
    levels = fuse_labels(bundle, volume, guide, predict_neck(bundle, volume, guide)).levels
    for level in map(Level.parse, ("L-II", "R-III")):
        assert compute_dice(levels[level], guide.levels[level]) > 0.8
    parotid = next(mask for organ, mask in guide.organs.items() if organ.roi_name == "Parotid_L")
    assert compute_dice(levels[Level.parse("L-VIII")], parotid) > 0.7


def _swap_upper_and_lower(name):
    lower = "LN_Neck_IVA_L+LN_Neck_VB_L+LN_Neck_VC_L"
    return {LEFT: lower, lower: LEFT}.get(name, name)


@pytest.mark.parametrize(
    ("rename", "cause"),
    [(mirror_class_name, "lie on the other side"), (_swap_upper_and_lower, "lie elsewhere")],
)
def test_misnamed_labels_fail_on_the_demo_patient(merged_bundle, merged_prediction, rename, cause):
    guide = segment_demo_ct()[1]
    assert (
        "6 labels lie on the side they name"
        in compare_with_guide(merged_bundle, merged_prediction, guide).check_labels()[0]
    )
    with pytest.raises(InputError, match=cause):
        compare_with_guide(
            merged_bundle, rename_classes(merged_prediction, rename), guide
        ).check_labels()


def test_a_model_that_confuses_sides_passes_with_a_note(merged_bundle, merged_prediction):
    """As after training on mirror images: one label takes both sides, and others the wrong one."""
    guessed = rename_classes(
        merged_prediction, lambda n: LEFT if n in (LEFT, RIGHT) else mirror_class_name(n)
    )
    assert (
        "mixes up the sides of L-II+"
        in compare_with_guide(merged_bundle, guessed, segment_demo_ct()[1]).check_labels()[1]
    )


def test_an_empty_prediction_fails_validation(merged_bundle, merged_prediction):
    nothing = Prediction(
        merged_prediction.grid, {k: 0 * p for k, p in merged_prediction.by_class.items()}
    )
    with pytest.raises(InputError, match="draws nothing for 6 of its 6"):
        compare_with_guide(merged_bundle, nothing, segment_demo_ct()[1]).check_labels()


def test_the_orientation_of_the_training_images_is_found():
    bundle = model_variants.make_merged_bundle(model_variants.LNCTVSEG, flipped_axes=(1,))
    found, notes = validate_and_orient(
        UnvalidatedBundle(replace_orientation(bundle, "LPS"), False, ()), None, lambda *_: None
    )
    assert found.manifest.window.orientation == "LAS"
    assert "stored as LAS" in notes[0]
    assert found.manifest.typical_cc["LN_Neck_II_L"] > 10


def test_a_presets_sides_are_exchanged_but_a_users_are_refused(merged_bundle):
    mirrored = model_variants.make_merged_bundle(
        model_variants.LNCTVSEG, rename=lambda name: {LEFT: RIGHT, RIGHT: LEFT}.get(name, name)
    )
    found, notes = validate_and_orient(UnvalidatedBundle(mirrored, True, ()), None, lambda *_: None)
    assert found.manifest.classes == merged_bundle.manifest.classes
    assert "were exchanged" in notes[1]
    with pytest.raises(InputError, match="on the other side"):
        validate_and_orient(UnvalidatedBundle(mirrored, False, ()), None, lambda *_: None)


@given(st.integers(2, 200), st.integers(0, 500))
def test_patches_cover_everything_and_overlap_by_half(patch, more):
    starts = compute_patch_starts(patch + more, patch)
    assert (starts[0], starts[-1]) == (0, more)
    assert np.all(np.diff(starts) <= np.ceil(patch / 2))


@given(st.tuples(*[st.floats(0.7, 4)] * 3), st.sampled_from([1, 3]))
def test_a_cropped_resampling_matches_scikit_image(spacing_mm, order):
    grid = Grid.from_origin((5, -3, 40), (1.1, 1.3, 2.5), (17, 14, 9))
    values = np.random.default_rng(0).normal(size=grid.shape_zyx)
    lattice = make_covering_grid(grid, spacing_mm)
    whole = resize(values, lattice.shape_zyx, order, "edge", anti_aliasing=False, clip=False)
    part = slice(1, None), slice(0, 3), slice(2, None)
    spline = SplineInterpolator(grid, lattice.crop_to_box(part), order, None, [False] * 3)
    np.testing.assert_allclose(spline.interpolate_values(values, -9, 9), whole[part], atol=1e-4)
