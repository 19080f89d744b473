"""Label fusion: complete a model's merged or missing levels from the bundled model's result."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from lymphplanner.anatomy.level_stacks import LEVEL_STACKS
from lymphplanner.anatomy.levels import MANUAL_LEVEL_NAMES, PREDICTED_LEVELS, Level, Side
from lymphplanner.anatomy.organs import PAROTID, SUBMANDIBULAR
from lymphplanner.imaging.components import keep_large_components
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_array
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.artefact_flags import flag_scan_artefacts
from lymphplanner.segmentation.bundle import Bundle, Manifest, load_builtin_bundle
from lymphplanner.segmentation.class_names import (
    list_levels,
    list_organs,
    list_roi_names,
    split_class_name,
)
from lymphplanner.segmentation.postprocessing import (
    crop_levels,
    postprocess_levels,
    postprocess_organs,
)
from lymphplanner.segmentation.prediction import Prediction, predict_region
from lymphplanner.segmentation.quality_control import compute_certainties, flag_levels
from lymphplanner.segmentation.result import QualityFlag, QualityIssue, Segmentation
from lymphplanner.segmentation.sliding_window import predict_in_patches
from lymphplanner.segmentation.splitting import split_classes

NECK_MARGIN_MM = 15
_FACE_MARGIN_MM = 45
"""The margin for a model that predicts levels IX and X, which the bundled model lacks."""
_MIN_COMPONENT_FRACTION, _MIN_REMAINING_FRACTION = 0.25, 0.1


def is_standalone(bundle: Bundle) -> bool:
    """Return whether `bundle` runs in one pass and has a separate class for every standard
    level.
    """
    manifest = bundle.manifest
    return manifest.window is None and all(k.roi_name in manifest.classes for k in PREDICTED_LEVELS)


def predict_neck(
    bundle: Bundle, volume: CtImage, guide: Segmentation, progress: Progress = ignore_progress
) -> Prediction:
    """Run `bundle` on `volume`, within a margin around the structures of the bundled result
    `guide`.
    """
    classes = bundle.manifest.classes
    organs = [
        mask for organ, mask in guide.organs.items() if organ.roi_name in list_roi_names(classes)
    ]
    neck = Mask.from_union(volume.grid, [*guide.levels.values(), *organs])
    has_manual_levels = any(level.name in MANUAL_LEVEL_NAMES for level in list_levels(classes))
    if has_manual_levels:
        neck |= guide.organs[PAROTID[Side.LEFT]] | guide.organs[PAROTID[Side.RIGHT]]
    has_facial_levels = any(level.name in ("IX", "Xa", "Xb") for level in list_levels(classes))
    box = neck.compute_bounds_lps(_FACE_MARGIN_MM if has_facial_levels else NECK_MARGIN_MM)
    if bundle.manifest.window:
        return predict_in_patches(bundle, volume, box, progress)
    progress(0.0, "Drawing the levels")
    return predict_region(bundle, volume, box, with_mirror=False)


def fuse_labels(
    bundle: Bundle, volume: CtImage, guide: Segmentation, prediction: Prediction
) -> Segmentation:
    """Post-process the `prediction` of `bundle`, and take the structures that it lacks from
    `guide`.
    """
    manifest, grid = bundle.manifest, volume.grid
    prediction = split_classes(prediction, guide.levels)
    predicted = _postprocess_predicted_levels(prediction, volume, list_levels(manifest.classes))
    occupied = Mask.from_union(grid, predicted.values())
    fallback = {
        k: _fit_fallback_level(k, guide.levels, predicted, occupied)
        for k in PREDICTED_LEVELS
        if k not in predicted
    }
    levels = dict(sorted({**predicted, **fallback}.items()))
    organs = dict(guide.organs) | dict.fromkeys(
        list_organs(manifest.classes), Mask.make_empty(grid)
    )
    organs |= postprocess_organs(prediction, grid)

    certainty = dict.fromkeys(fallback, 1.0) | compute_certainties(prediction, predicted)
    typical_cc = load_builtin_bundle("levels").manifest.typical_cc | manifest.typical_cc
    covered = {k for k, mask in fallback.items() if mask.is_empty and not guide.levels[k].is_empty}
    guided = {*fallback, *_list_merged_levels(manifest)}
    flags = [
        *flag_scan_artefacts(levels, volume),
        *(flag for flag in guide.flags if flag.issue is QualityIssue.CROPPED),
        *(flag for flag in flag_levels(levels, certainty, typical_cc) if flag.level not in covered),
        *(f for f in guide.flags if f.level in guided and f.issue is QualityIssue.UNCERTAIN),
        *_flag_truncated_levels(predicted, prediction.grid),
    ]
    for level, mask in fallback.items():
        if level in covered:
            message = f"{level} is left empty: this network draws its neighbours over it."
            flags.append(QualityFlag(level, QualityIssue.MISSING, message))
        elif not mask.is_empty:
            flags.append(
                QualityFlag(level, QualityIssue.BORROWED, f"{level} is from the bundled network.")
            )
    trained_on = manifest.trained_on
    if help_text := describe_bundled_contribution(manifest):
        trained_on += f" {help_text} No clinician drew the training levels of the bundled network"
        trained_on += f" ({guide.model_info.sha256[:12]})."
    flags = sorted(dict.fromkeys(flags), key=lambda flag: flag.level)
    return Segmentation(
        levels, organs, tuple(flags), replace(bundle.model_info, trained_on=trained_on)
    )


def describe_bundled_contribution(manifest: Manifest) -> str:
    """Describe what the bundled model contributes to the model of `manifest`; empty if nothing."""

    def format_level_names(levels: list[Level]) -> str:
        names = (k.name if k.mirrored_level in levels else str(k) for k in levels)
        return ", ".join(dict.fromkeys(names))

    predicted_levels, merged = list_levels(manifest.classes), _list_merged_levels(manifest)
    missing_levels = [level for level in PREDICTED_LEVELS if level not in predicted_levels]
    tasks = [f"sets the borders between {format_level_names(list(merged))}"] if merged else []
    tasks += [f"draws {format_level_names(missing_levels)}"] if missing_levels else []
    return f"The bundled network {', and '.join(tasks)}." if tasks else ""


def _list_merged_levels(manifest: Manifest) -> tuple[Level, ...]:
    return list_levels(name for name in manifest.classes if len(split_class_name(name)) > 1)


def _postprocess_predicted_levels(
    prediction: Prediction, volume: CtImage, requested_levels: tuple[Level, ...]
) -> dict[Level, Mask]:
    lone_glands = {
        g.roi_name for s, g in SUBMANDIBULAR.items() if Level("Ib", s) not in requested_levels
    }
    by_class = {name: p for name, p in prediction.by_class.items() if name not in lone_glands}
    postprocessed = postprocess_levels(Prediction(prediction.grid, by_class), volume)
    predicted = {level: mask for level, mask in postprocessed.items() if level in requested_levels}
    for name in (
        name for name in MANUAL_LEVEL_NAMES if any(k.name == name for k in requested_levels)
    ):
        for level in (Level(name, side) for side in Side):
            mask = _postprocess_single_level(prediction, level, volume) - Mask.from_union(
                volume.grid, predicted.values()
            )
            predicted[level] = _drop_small_components(mask)
    return predicted


def _postprocess_single_level(prediction: Prediction, level: Level, volume: CtImage) -> Mask:
    probability = prediction.sum_classes([level.roi_name])
    likely = Mask.from_array(prediction.grid, probability > 0.5)
    if likely.is_empty:
        return Mask.make_empty(volume.grid)
    box = volume.grid.find_box_between(*likely.compute_bounds_lps(6))
    voxels = resample_array(probability, prediction.grid, volume.grid.crop_to_box(box)) > 0.5
    return crop_levels({level: Mask.from_array(volume.grid, voxels, box)}, volume)[level]


def _fit_fallback_level(
    level: Level, guide: Mapping[Level, Mask], predicted: Mapping[Level, Mask], occupied: Mask
) -> Mask:
    """Return the mask of `level` from `guide`, extended or trimmed to abut its predicted
    neighbours.
    """
    stack = next((stack for stack in LEVEL_STACKS if level in stack), (level,))
    index, mask = stack.index(level), guide[level]
    if mask.is_empty:
        return mask
    neighbours = [k for k in stack if k in predicted and not predicted[k].is_empty]
    for neighbour in stack[max(index - 1, 0) : index + 2]:
        if neighbour in neighbours:
            mask |= guide[neighbour]
    slice_indices = np.arange(mask.box[0].start, mask.box[0].stop)
    is_available = np.ones(len(slice_indices), bool)
    for other in neighbours:
        span = predicted[other].box[0]
        is_available &= (
            slice_indices >= span.stop if stack.index(other) < index else slice_indices < span.start
        )
    remainder = (
        Mask.from_array(mask.grid, mask.voxels & is_available[:, None, None], mask.box) - occupied
    )
    is_sliver = not neighbours and remainder.volume_cc < _MIN_REMAINING_FRACTION * mask.volume_cc
    return Mask.make_empty(mask.grid) if is_sliver else _drop_small_components(remainder)


def _drop_small_components(mask: Mask) -> Mask:
    if mask.is_empty:
        return mask
    return Mask.from_array(
        mask.grid, keep_large_components(mask.voxels, _MIN_COMPONENT_FRACTION), mask.box
    )


def _flag_truncated_levels(
    levels: Mapping[Level, Mask], inference_grid: Grid
) -> Iterator[QualityFlag]:
    """Flag the levels that touch the boundary of `inference_grid` within the scan."""
    corners = inference_grid.corners_lps
    for level, mask in levels.items():
        inner = mask.grid.find_box_between(*corners)
        if not mask.is_empty and any(
            0 < axis.start <= limit.start or limit.stop <= axis.stop < size
            for axis, limit, size in zip(mask.box, inner, mask.grid.shape_zyx, strict=True)
        ):
            message = f"{level} reaches the edge of where the network ran, and may be cut off."
            yield QualityFlag(level, QualityIssue.CUT_OFF, message)
