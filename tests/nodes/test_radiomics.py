import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.radiomics import shape
from lymphplanner.nodes.radiomics.extraction import extract_array_features, extract_features
from lymphplanner.nodes.radiomics.settings import FeatureSettings
from tests.support.synthetic_nodes import load_golden_node, make_ellipsoid, simulate_ct, write_image

GRID = Grid.from_centre((0, 0, 0), (0.8, 0.8, 2), (64, 60, 24))
NODE = make_ellipsoid(GRID, (0, 0, 0), (6, 4, 7))
CT = simulate_ct(GRID, [(NODE, 70)])


def read_csv_rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.parametrize(
    ("column", "options"), [("hu_bincount32", ""), ("hu_binwidth25", "--bin-width 25")]
)
def test_all_1409_features_match_pyradiomics(shared_data, run_cli, tmp_path, column, options):
    volume, node = load_golden_node(shared_data)
    image = write_image(tmp_path / "ct.nii.gz", volume.grid, volume.hu)
    mask = write_image(tmp_path / "mask.nrrd", volume.grid, node.to_array().astype("uint8"))
    assert run_cli(f"nodes features {options}", image, mask, "-o", tmp_path / "f.csv")[0] == 0
    [actual] = read_csv_rows(tmp_path / "f.csv")
    golden = read_csv_rows(shared_data / "radiomics/golden/pyradiomics_3.1.0_1409.csv")
    expected = {row["feature"]: float(row[column]) for row in golden}
    assert len(expected) == 1409 and list(actual) == ["node", "settings", *expected]
    values = {name: float(actual[name]) for name in expected}
    assert values == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_features_match_ibsi_reference_values(shared_data):
    directory = shared_data / "radiomics"
    phantom = json.loads((directory / "ibsi/phantom.json").read_text())
    mask_array = np.array(phantom["mask"]) > 0
    image = np.array(phantom["image"], float)
    actual = extract_array_features(image, mask_array, (2, 2, 2), FeatureSettings(bin_width=1))
    table = {
        row["tag"]: row["value"] for row in read_csv_rows(directory / "ibsi/reference_values.csv")
    }
    compared = 0
    for row in read_csv_rows(directory / "golden/pyradiomics_to_ibsi.csv"):
        name, value = row["pyradiomics"], actual[f"original_{row['pyradiomics']}"]
        assert value == pytest.approx(float(row["pyradiomics_on_phantom"]), rel=1e-6), name
        if row["ibsi_tag"]:
            # The two documented differences.
            value -= 3 * name.endswith("Kurtosis")
            value /= np.sqrt(1 - 1 / mask_array.sum()) if name.endswith("AxisLength") else 1
            assert float(f"{value:.3g}") == float(table[row["ibsi_tag"]]), name
            compared += 1
    assert compared == 102


def test_features_ignore_distant_voxels_and_clip_intensities():
    def extract_with_voxel(index, value):
        hu = CT.hu.copy()
        hu[index] = value
        return extract_features(CtImage(GRID, hu), NODE)

    assert extract_with_voxel((0, 0, 0), 2000) == extract_features(CT, NODE)
    assert extract_with_voxel((12, 30, 48), 2000) == extract_with_voxel((12, 30, 48), 900)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5]), st.sampled_from([0, 1, 300]))
def test_features_are_finite_for_degenerate_masks(seed, slice_count, contrast):
    rng = np.random.default_rng(seed)
    mask_array = rng.random((slice_count, 5, 6)) < 0.6
    mask_array[0, :2, :2] = True
    actual = extract_array_features(
        contrast * rng.normal(size=mask_array.shape), mask_array, (3, 1, 0.7)
    )
    assert len(actual) == 1409 and np.isfinite(list(actual.values())).all()


def test_convex_hull_diameters_match_brute_force(monkeypatch):
    mask_array = make_ellipsoid(GRID, (0, 0, 0), (14, 9, 8), 30).voxels
    monkeypatch.setattr(shape, "_FEW_POINTS", 30)
    by_hull = shape.compute_shape_features(mask_array, (2, 0.8, 0.8))
    monkeypatch.setattr(shape, "_FEW_POINTS", 10**6)
    assert by_hull == pytest.approx(shape.compute_shape_features(mask_array, (2, 0.8, 0.8)))


def test_z_score_uses_full_slice_statistics():
    actual = extract_features(CT, NODE, FeatureSettings(z_score=True))
    standard = (CT.hu - CT.hu.mean(axis=(1, 2), keepdims=True)) / CT.hu.std((1, 2), keepdims=True)
    assert actual["original_firstorder_Mean"] == pytest.approx(standard[NODE.to_array()].mean())
    assert actual["original_firstorder_Entropy"] > 3
    with pytest.raises(InputError, match="one grey level"):
        FeatureSettings(bin_width=25, z_score=True)


def test_resampling_preserves_node_volume():
    true_mm3 = 4 / 3 * np.pi * 6 * 4 * 7
    isotropic = extract_features(CT, NODE, FeatureSettings(voxel_mm=1))
    assert isotropic["original_shape_VoxelVolume"] == pytest.approx(true_mm3, rel=0.1)
    uneven = replace(GRID, slice_positions_mm=(*range(-21, 0, 3), *range(20)))
    node = make_ellipsoid(uneven, (0, 0, 0), (6, 4, 7))
    actual = extract_features(simulate_ct(uneven, [(node, 70)]), node)
    assert actual["original_shape_VoxelVolume"] == pytest.approx(true_mm3, rel=0.15)


@pytest.mark.parametrize(("voxels", "cause"), [(0, "empty"), (1, "one voxel"), (5, "one line")])
def test_mask_without_texture_raises_input_error(run_cli, tmp_path, voxels, cause):
    mask_array = np.zeros(GRID.shape_zyx, bool)
    mask_array[12, 30, 30 : 30 + voxels] = True
    with pytest.raises(InputError, match=cause):
        extract_features(CT, Mask.from_array(GRID, mask_array))
    image = write_image(tmp_path / "ct.nii", GRID, CT.hu)
    mask = write_image(tmp_path / "mask.nii", GRID, mask_array.astype("uint8"))
    status, _, error = run_cli("nodes features", image, mask, "-o", tmp_path / "f.csv")
    assert status == 1 and cause in error and "mask.nii" in error
    assert not (tmp_path / "f.csv").exists()
