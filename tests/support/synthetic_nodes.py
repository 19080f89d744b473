"""Synthetic nodes, feature tables and dissection cohorts with known ground truth."""

import numpy as np
from scipy import ndimage

from lymphplanner.imaging import image_files
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.classifier import Classifier, Combination, Manifest, PhaseNetwork
from lymphplanner.nodes.evaluation import IntervalEstimate, Performance
from lymphplanner.nodes.feature_table import SINGLE, FeatureTable, NodeMetadata, PhaseColumns
from lymphplanner.nodes.radiomics.settings import FeatureSettings
from lymphplanner.nodes.staging.cohort import Dissections

PREVALENCE = {1: 0.05, 2: 0.18, 3: 0.35, 4: 0.49}


def make_ellipsoid(grid, centre_lps, radii_xyz_mm, turn_degrees=0):
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape_zyx), 0, -1)) - centre_lps
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    turned = points @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return Mask.from_array(grid, np.linalg.norm(turned / radii_xyz_mm, axis=-1) <= 1)


def simulate_ct(grid, parts, noise_hu=8, seed=0):
    """Return a noisy CT on `grid` with a fat background and the (mask, HU) pairs in `parts`."""
    hu = np.full(grid.shape_zyx, -90.0)
    for mask, value in parts:
        hu[mask.to_array()] = value
    hu = ndimage.gaussian_filter(hu, (0.3, 0.7, 0.7))
    hu += np.random.default_rng(seed).normal(0, noise_hu, hu.shape)
    return CtImage(grid, np.rint(hu).astype(np.int16))


def load_golden_node(data):
    stored = np.load(data / "radiomics" / "golden" / "synthetic_node.npz")
    grid = Grid.from_origin((0, 0, 0), stored["spacing_xyz"], stored["image"].shape[::-1])
    return CtImage(grid, stored["image"]), Mask.from_array(grid, stored["mask"] > 0)


def simulate_dissections(patients, alpha=1.41, beta=5.08, seed=0, min_examined=1):
    """Return a beta-binomial cohort of size `patients`, and the mask of true nodal disease."""
    rng = np.random.default_rng(seed)
    examined = min_examined + rng.negative_binomial(2, 2 / 14, patients)
    t_category = rng.integers(1, 5, patients)
    diseased = rng.random(patients) < np.array([0, *PREVALENCE.values()])[t_category]
    positive = rng.binomial(examined, rng.beta(alpha, beta, patients)) * diseased
    return Dissections(examined, positive, t_category), diseased


def simulate_feature_table(patients=120, effect=1.2, phases=(SINGLE,), features=60, seed=0):
    """Return a three-centre table with two nodes per patient.

    In each of `phases`, the first five features differ between classes by `effect` standard
    deviations.
    """
    rng = np.random.default_rng(seed)
    label = rng.random(2 * patients) < 0.35
    names = (
        *(f"original_glcm_F{number}" for number in range(features - 1)),
        "original_shape_VoxelVolume",
    )
    signal = effect * np.outer(label, np.arange(features) < 5)
    columns = {
        phase: PhaseColumns(names, rng.normal(size=signal.shape) + signal) for phase in phases
    }
    nodes = tuple(
        NodeMetadata(
            f"n{row % 2}",
            f"P{row // 2}",
            "AAAAABBBCC"[row // 2 % 10],
            ("II", "III")[row % 2],
            label=bool(label[row]),
            row=row + 2,
        )
        for row in range(len(label))
    )
    return FeatureTable(nodes, columns, None)


def make_mean_hu_classifier(phases=(SINGLE,), neck=True, auc_low=0.8) -> Classifier:
    """Return a classifier with fixed weights whose log odds are (mean HU - 60) / 10."""
    shift = [(np.eye(1), np.array([5.0])), *[(np.eye(1), np.zeros(1))] * 3]
    network = PhaseNetwork(
        ("original_firstorder_Mean",),
        np.array([60.0]),
        np.array([10.0]),
        (*shift, (np.eye(1), np.array([-5.0]))),
    )
    figures = (
        IntervalEstimate(0.9, auc_low, 0.95),
        IntervalEstimate(1, 0.9, 1),
        IntervalEstimate(0.8, 0.7, 0.9),
    )
    held_out = Performance(38, 98, *figures, 0.1)
    groups = dict.fromkeys([tuple(phases), *((phase,) for phase in phases)])
    combinations = tuple(
        Combination(dict.fromkeys(group, 1 / len(group)), 0, 0.5, held_out) for group in groups
    )
    features = dict.fromkeys(phases, network.features)
    manifest = Manifest("bright", "By hand.", neck, FeatureSettings(), combinations, features)
    return Classifier(manifest, dict.fromkeys(phases, network))


def write_image(path, grid, values):
    image_files.write_image(path, Image(grid, values))
    return path
