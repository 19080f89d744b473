"""Validation of a new model on the demo patient: each class must lie where its name says."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.image_files import read_ct_image
from lymphplanner.imaging.mask import Mask
from lymphplanner.locations import get_resource_path
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import Bundle
from lymphplanner.segmentation.class_names import (
    format_class_name,
    get_class_side,
    rename_to_side,
    split_class_name,
)
from lymphplanner.segmentation.label_fusion import fuse_labels, is_standalone, predict_neck
from lymphplanner.segmentation.pipeline import segment
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.segmentation.result import Segmentation

TOLERANCE_MM = 6
"""Distance tolerance: above the variation between contouring styles, below a mislabelled level."""
_MIN_PRECISION, _MIN_SIDE_FRACTION, _MIN_VOLUME_CC, _SAMPLE_COUNT = 1 / 3, 0.8, 0.3, 2000


@cache
def segment_demo_ct() -> tuple[CtImage, Segmentation]:
    """Return the demo CT and the bundled model's segmentation of it; cached."""
    volume = read_ct_image(get_resource_path("resources", "demo-neck.nrrd"))
    return volume, segment(volume)


@dataclass(frozen=True, eq=False)
class DemoValidation:
    """The result of running a model on the demo patient. Each tuple holds class names."""

    bundle: Bundle
    prediction: Prediction
    agreement: float
    """Mean Dice with the bundled model at a tolerance of `TOLERANCE_MM`, ignoring laterality."""
    absent: tuple[str, ...]
    misplaced: tuple[str, ...]
    on_correct_side: tuple[str, ...]
    swapped: tuple[str, ...]
    on_both_sides: tuple[str, ...]

    @property
    def is_mirrored(self) -> bool:
        return bool(self.swapped) and not self.on_correct_side and not self.on_both_sides

    def check_labels(self) -> list[str]:
        """Return notes for the user; raise `InputError` if classes are absent, misplaced or
        swapped.
        """
        count = sum(bool(split_class_name(name)) for name in self.prediction.by_class)
        if 2 * len(self.absent) > count:
            raise self._make_error(f"it draws nothing for {len(self.absent)} of its {count} labels")
        if self.misplaced:
            raise self._make_error(
                f"the labels for {_format_classes(self.misplaced)} lie elsewhere"
            )
        # A model trained with mirroring also assigns some classes entirely to the wrong side.
        if self.swapped and not self.on_both_sides:
            raise self._make_error(
                f"the labels for {_format_classes(self.swapped)} lie on the other side"
            )
        notes = [
            f"On the demo patient, {len(self.on_correct_side)} labels lie on the side they name."
        ]
        if self.on_both_sides:
            mixed = f"it mixes up the sides of {_format_classes(self.on_both_sides + self.swapped)}"
            if is_standalone(self.bundle):
                raise self._make_error(mixed)
            notes.append(f"But {mixed}. The bundled network tells their sides apart.")
        if self.absent:
            notes.append(f"It drew nothing there for {_format_classes(self.absent)}.")
        return notes

    def measure_volumes_cc(self) -> dict[str, float]:
        """Return each post-processed level's volume in cc, averaged over both sides, by ROI
        name.
        """
        levels = fuse_labels(self.bundle, *segment_demo_ct(), self.prediction).levels
        return {
            level.roi_name: round((mask.volume_cc + levels[level.mirrored_level].volume_cc) / 2, 1)
            for level, mask in levels.items()
            if mask.volume_cc >= _MIN_VOLUME_CC
        }

    def _make_error(self, finding: str) -> InputError:
        return InputError(
            f"The network fails on the demo patient: {finding}.",
            path=self.bundle.directory,
            advice="Check which level and side each of its labels stands for. If they are right, "
            "--no-check on the command line skips this.",
        )


def validate_on_demo(bundle: Bundle, progress: Progress = ignore_progress) -> DemoValidation:
    """Run `bundle` on the demo patient, and compare each class with the bundled model's result."""
    progress(0.0, "Drawing the demo patient with the bundled network")
    volume, guide = segment_demo_ct()
    return compare_with_guide(bundle, predict_neck(bundle, volume, guide, progress), guide)


def compare_with_guide(
    bundle: Bundle, prediction: Prediction, guide: Segmentation
) -> DemoValidation:
    """Compare the position and side of each class in `prediction` with the bundled result
    `guide`.
    """
    known: dict[str, Mask] = {level.roi_name: mask for level, mask in guide.levels.items()}
    known |= {organ.roi_name: mask for organ, mask in guide.organs.items()}
    midline_mm = np.mean([guide.levels[Level("II", side)].centroid_lps[0] for side in Side])
    absent, misplaced, agreements = [], [], []
    correct_side_fractions: dict[str, float] = {}
    for name, probability in prediction.by_class.items():
        if not split_class_name(name):
            continue
        mask = Mask.from_array(prediction.grid, probability > 0.5)
        if mask.volume_cc < _MIN_VOLUME_CC:
            absent.append(name)
            agreements.append(0.0)
            continue
        points = _get_voxel_positions(mask)
        if side := get_class_side(name):
            correct_side_fractions[name] = float(
                np.mean((points[:, 0] > midline_mm) == (side is Side.LEFT))
            )
        parts = [known[part] for part in rename_to_side(Side.LEFT, name) if part in known]
        if expected := [_get_voxel_positions(part) for part in parts if not part.is_empty]:
            predicted, reference = (
                _fold_at_midline(p, midline_mm) for p in (points, np.concatenate(expected))
            )
            precision, recall = (
                _compute_fraction_within_tolerance(predicted, reference),
                _compute_fraction_within_tolerance(reference, predicted),
            )
            agreements.append(2 * precision * recall / max(precision + recall, 1e-9))
            if precision < _MIN_PRECISION:
                misplaced.append(name)
    return DemoValidation(
        bundle,
        prediction,
        float(np.mean(agreements or [0])),
        tuple(absent),
        tuple(misplaced),
        tuple(
            name
            for name, fraction in correct_side_fractions.items()
            if fraction >= _MIN_SIDE_FRACTION
        ),
        tuple(
            name
            for name, fraction in correct_side_fractions.items()
            if fraction <= 1 - _MIN_SIDE_FRACTION
        ),
        tuple(
            name
            for name, fraction in correct_side_fractions.items()
            if 1 - _MIN_SIDE_FRACTION < fraction < _MIN_SIDE_FRACTION
        ),
    )


def _get_voxel_positions(mask: Mask) -> NDArray[np.float64]:
    return mask.grid.to_lps(np.argwhere(mask.voxels) + [axis.start for axis in mask.box])


def _fold_at_midline(points: NDArray[np.float64], midline_mm: Any) -> NDArray[np.float64]:
    """Reflect `points` onto one side of `midline_mm`; the demo patient is symmetric."""
    return np.column_stack([np.abs(points[:, 0] - midline_mm), points[:, 1:]])


def _compute_fraction_within_tolerance(
    points: NDArray[np.float64], others: NDArray[np.float64]
) -> float:
    sample = np.random.default_rng(0).choice(points, _SAMPLE_COUNT)
    distances = KDTree(others).query(sample, distance_upper_bound=TOLERANCE_MM)[0]
    return float(np.mean(np.isfinite(distances)))


def _format_classes(classes: tuple[str, ...]) -> str:
    return ", ".join(map(format_class_name, classes))
