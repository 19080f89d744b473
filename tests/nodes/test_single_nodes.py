import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.nodes.criteria import Verdict, evaluate_size_criteria
from lymphplanner.nodes.feature_table import SINGLE
from lymphplanner.nodes.measurement import Measurement, measure_node
from lymphplanner.nodes.outlining import outline_node
from lymphplanner.planning import classifier_findings, node_commands
from lymphplanner.planning.case import Case
from lymphplanner.planning.structures.structure import Role
from lymphplanner.registration.node_phases import propagate_node
from lymphplanner.segmentation import pipeline
from tests.support.synthetic_nodes import (
    make_ellipsoid,
    make_mean_hu_classifier,
    simulate_ct,
    write_image,
)

GRID = Grid.from_centre((0, 0, 0), (0.9, 0.8, 2), (90, 100, 40))
NODE = make_ellipsoid(GRID, (3, -2, 1), (8, 5, 9), 30)
MUSCLE = make_ellipsoid(GRID, (-5, 12, 0), (26, 13, 200), 30)
L_II, L_III = Level.parse("L-II"), Level.parse("L-III")


def to_voxel_index(point):
    return tuple(np.rint(GRID.to_index(point)).astype(int).tolist())


@pytest.mark.parametrize("seed_lps", [(3, -2, 1), (6, 0, 4), (0, -4, -2)])
def test_outline_excludes_adjacent_isodense_muscle(seed_lps):
    assert 0 < (NODE & MUSCLE).volume_cc < 0.1 * NODE.volume_cc
    assert (
        compute_dice(
            outline_node(simulate_ct(GRID, [(MUSCLE, 50), (NODE, 45)]), to_voxel_index(seed_lps)),
            NODE,
        )
        > 0.85
    )


def test_higher_looseness_includes_rim_of_necrotic_node():
    core = make_ellipsoid(GRID, (3, -2, 1), (5, 3, 6), 30)
    ct = simulate_ct(GRID, [(NODE, 85), (core, 20)])
    assert compute_dice(outline_node(ct, to_voxel_index((3, -2, 1))), NODE) < 0.6
    assert compute_dice(outline_node(ct, to_voxel_index((3, -2, 1)), looseness=4), NODE) > 0.85


def test_invalid_seed_raises_input_error():
    with pytest.raises(InputError, match="fat"):
        outline_node(simulate_ct(GRID, []), (20, 50, 45))
    with pytest.raises(InputError, match="outside"):
        outline_node(simulate_ct(GRID, []), (-1, 50, 45))
    with pytest.raises(InputError, match="No border"):
        outline_node(CtImage(GRID, np.full(GRID.shape_zyx, 50, np.int16)), (20, 50, 45))


@pytest.mark.parametrize("rotation", [0, 30, 75])
def test_measurements_match_ellipsoid_dimensions(rotation):
    node = make_ellipsoid(GRID, (3, -2, 1), (9, 5.5, 12), rotation)
    actual = measure_node(CtImage(GRID, np.where(node.to_array(), 64, 0).astype("int16")), node)
    assert (actual.short_axis_mm, actual.long_axis_mm) == pytest.approx(
        (11, 18), abs=max(GRID.spacing_xy_mm)
    )
    assert actual.height_mm == pytest.approx(24, abs=2)
    assert actual.volume_cc == pytest.approx(4 / 3 * np.pi * 9 * 5.5 * 12 / 1000, rel=0.03)
    assert (actual.mean_hu, actual.sd_hu) == (64, 0)


def make_measurement(short_mm, long_mm=None, z=0):
    return Measurement(short_mm, long_mm or short_mm, short_mm, 1, 50, 5, (0, 0, z))


@pytest.mark.parametrize(
    ("levels", "short_mm", "verdict"),
    [
        ("", 10, "not met"),
        ("", 10.1, "met"),
        ("L-II", 11, "not met"),
        ("L-II", 13, "borderline"),
        ("L-II", 16, "met"),
        ("L-II L-III", 11, "met"),
        ("R-VIIa", 6, "borderline"),
        ("R-VIIa", 9, "met"),
    ],
)
def test_short_axis_threshold_depends_on_level(levels, short_mm, verdict):
    actual = evaluate_size_criteria(
        make_measurement(short_mm), [Level.parse(name) for name in levels.split()]
    )
    assert actual[0].verdict.value == verdict


def test_shape_and_group_criteria_apply_thresholds():
    assert evaluate_size_criteria(make_measurement(7, 10))[1].verdict is Verdict.MET
    assert evaluate_size_criteria(make_measurement(7, 16))[1].verdict is Verdict.NOT_MET
    chain = [make_measurement(7, z=z) for z in (0, 15, 30, 45)]
    assert evaluate_size_criteria(chain[0], (), chain)[2].verdict is Verdict.MET
    for last in (make_measurement(7, z=60), make_measurement(4, z=40)):
        assert (
            evaluate_size_criteria(chain[0], (), [*chain[:3], last])[2].verdict is Verdict.NOT_MET
        )


def simulate_anatomy(seed):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=GRID.shape_zyx), (2, 5, 5)
    )
    hu = simulate_ct(GRID, [(NODE, 70)]).hu
    return CtImage(GRID, np.where((field > 0) & (hu < -60), 50, hu).astype("int16"))


@pytest.mark.parametrize("table_shift_mm", [0, 400])
def test_registration_recovers_rotation_and_translation(table_shift_mm):
    rotation, shift = Rotation.from_euler("z", 4, degrees=True), np.array([3, -2, 4])
    arterial = simulate_anatomy(0)
    points = GRID.to_lps(np.moveaxis(np.indices(GRID.shape_zyx), 0, -1)).reshape(-1, 3)
    index = GRID.to_index(rotation.apply(points - shift, inverse=True)).T
    hu = ndimage.map_coordinates(arterial.hu, index, order=1, mode="nearest")
    shifted_grid = replace(GRID, slice_positions_mm=tuple(GRID.z_mm + table_shift_mm))
    venous = CtImage(shifted_grid, np.where(hu > 55, hu + 30, hu).reshape(GRID.shape_zyx))
    centre = rotation.apply([3, -2, 1]) + shift + (0, 0, table_shift_mm)
    propagated = propagate_node(NODE, arterial, venous)
    assert compute_dice(propagated, make_ellipsoid(shifted_grid, centre, (8, 5, 9), 34)) > 0.9
    assert propagated.volume_cc == pytest.approx(NODE.volume_cc, rel=0.02)


def test_registration_rejects_unrelated_image():
    with pytest.raises(InputError, match="do not match"):
        propagate_node(NODE, simulate_anatomy(0), simulate_anatomy(1))


@pytest.fixture
def image_files(tmp_path):
    second = make_ellipsoid(GRID, (-20, -20, 10), (4, 4, 5))
    ct = simulate_ct(GRID, [(NODE, 80), (second, 30)])
    labels = NODE.to_array() * np.uint8(3) + second.to_array() * np.uint8(7)
    return write_image(tmp_path / "ct.nii", GRID, ct.hu), write_image(
        tmp_path / "m.nii", GRID, labels
    )


def test_cli_outlines_and_measures_without_neck(run_cli, image_files, tmp_path):
    mask = tmp_path / "node.nii.gz"
    assert run_cli("nodes outline --at 3,-2,1", image_files[0], "-o", mask)[0] == 0
    status, out, error = run_cli("nodes measure --json", image_files[0], mask)
    [node] = json.loads(out)["nodes"]
    assert status == 0 and "no neck" in error and node["levels"] == []
    assert (node["short_axis_mm"], node["long_axis_mm"]) == pytest.approx((10, 16), abs=1)


def test_two_phases_double_feature_columns(run_cli, image_files, tmp_path):
    image, mask = image_files
    labels = NODE.to_array() * np.uint8(3)
    venous = write_image(tmp_path / "v.nii", GRID, simulate_ct(GRID, [(NODE, 130)]).hu)
    options = "--venous", venous, "-o", tmp_path / "f.csv", "--overwrite"
    assert run_cli("nodes features", image, mask, *options, "--venous-mask", mask)[0] == 0
    rows = list(csv.DictReader((tmp_path / "f.csv").read_text().splitlines()))
    assert [row["node"] for row in rows] == ["3", "7"] and len(rows[0]) == 2 + 2 * 1409
    means = [float(rows[0][f"{p}_original_firstorder_Median"]) for p in ("arterial", "venous")]
    assert means == pytest.approx([80, 130], abs=15)
    one = write_image(tmp_path / "one.nii", GRID, labels)
    status, _, error = run_cli("nodes features", image, mask, *options, "--venous-mask", one)
    assert status == 1 and "Nothing here matches node 7" in error


def test_cropped_mask_is_aligned_and_shifted_mask_rejected(run_cli, image_files, tmp_path):
    part, voxels = GRID.crop_to_box(NODE.box), NODE.voxels.astype("uint8")
    cropped = write_image(tmp_path / "c.nrrd", part, voxels)
    out = run_cli("nodes measure --no-levels --json", image_files[0], cropped)[1]
    assert json.loads(out)["nodes"][0]["centre_lps"] == pytest.approx(NODE.centroid_lps, abs=1e-3)
    moved = replace(part, origin_xy_mm=(part.origin_xy_mm[0] + 0.4, part.origin_xy_mm[1]))
    shifted = write_image(tmp_path / "s.nrrd", moved, voxels)
    assert "labels differ: they start at" in run_cli("nodes measure", image_files[0], shifted)[2]
    assert "image first" in run_cli("nodes measure", image_files[1], image_files[0])[2]


def test_each_gtv_component_gets_side_and_level(run_cli, neck_phantom, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment", lambda *_: neck_phantom.segmentation)
    nodes = neck_phantom.make_sphere(38, -9, 90, 9) | neck_phantom.make_sphere(-38, -9, 60, 6)
    rois = [Roi(n, nodes, (255, 0, 0), RoiKind.GTV) for n in ("GTVn", "Other")]
    write_rtstruct(tmp_path / "RS.dcm", neck_phantom.ct, rois)
    actual = json.loads(
        run_cli("nodes measure --json", neck_phantom.directory, tmp_path / "RS.dcm")[1]
    )
    assert [(node["node"], node["levels"]) for node in actual["nodes"]] == [
        ("GTVn #1", ["L-II"]),
        ("GTVn #2", ["R-III"]),
    ]


def add_outlined_node(case, neck, z=60, y=-9):
    name = node_commands.add_node(case, neck.make_sphere(38, y, z, 6))
    return node_commands.describe_structure(case.snapshot(), name)[0]


def test_mark_positive_sets_gtv_role_in_one_undo_step(tonsil_case, neck_phantom):
    facts = add_outlined_node(tonsil_case, neck_phantom)
    assert not tonsil_case.structures["Node1"].exported
    node_commands.mark_positive(tonsil_case, facts)
    assert tonsil_case.clinical.positive_levels == {
        L_II,
        L_III,
    } and tonsil_case.snapshot().positive_levels_without_gtv == {L_II}
    tonsil_case.undo()
    assert (
        tonsil_case.clinical.positive_levels == {L_II}
        and tonsil_case.structures["Node1"].role is Role.OTHER
    )


def test_classifier_finding_scales_odds_by_likelihood_ratio(tonsil_case, neck_phantom, tmp_path):
    def compute_odds(case=tonsil_case):
        risk = case.suggestion.assessment.level(L_III).risk
        return risk / (1 - risk)

    classifier, before = make_mean_hu_classifier(), compute_odds()
    bright, dark = (classifier.score({SINGLE: {"original_firstorder_Mean": hu}}) for hu in (80, 40))
    first, second = (
        add_outlined_node(tonsil_case, neck_phantom, y=-17),
        add_outlined_node(tonsil_case, neck_phantom, y=-1),
    )
    classifier_findings.add_finding(tonsil_case, classifier, dark, first)
    assert compute_odds() / before == pytest.approx((1 / 40) / 0.794, rel=0.1)
    classifier_findings.add_finding(tonsil_case, classifier, bright, first)
    classifier_findings.add_finding(tonsil_case, classifier, dark, second)
    assert compute_odds() / before == pytest.approx((39 / 40) / 0.206, rel=0.1)
    assert L_III not in tonsil_case.clinical.positive_levels
    tonsil_case.save(tmp_path / "case.lpcase")
    assert compute_odds(Case.open(tmp_path / "case.lpcase")) == compute_odds()
    classifier_findings.withdraw_findings(tonsil_case)
    assert compute_odds() == before


@pytest.mark.parametrize(
    ("options", "hu", "cause"),
    [({"neck": False}, 80, "neck"), ({"auc_low": 0.45}, 80, "chance"), ({}, 200, "unlike")],
)
def test_unreliable_classifier_finding_raises_input_error(
    tonsil_case, neck_phantom, options, hu, cause
):
    classifier = make_mean_hu_classifier(**options)
    score = classifier.score({SINGLE: {"original_firstorder_Mean": hu}})
    with pytest.raises(InputError, match=cause):
        classifier_findings.add_finding(
            tonsil_case, classifier, score, add_outlined_node(tonsil_case, neck_phantom)
        )
