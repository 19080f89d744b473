"""The segmentation pipeline: localisation, inference, post-processing and quality control."""

import math

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.segmentation.artefact_flags import flag_cropped_levels, flag_scan_artefacts
from lymphplanner.segmentation.bundle import Bundle, load_builtin_bundle
from lymphplanner.segmentation.label_fusion import fuse_labels, is_standalone, predict_neck
from lymphplanner.segmentation.localisation import locate_neck
from lymphplanner.segmentation.postprocessing import (
    crop_levels,
    postprocess_organs,
    threshold_levels,
)
from lymphplanner.segmentation.prediction import predict_region
from lymphplanner.segmentation.quality_control import (
    compute_certainties,
    contains_neck,
    flag_levels,
)
from lymphplanner.segmentation.result import Segmentation

_MIN_MIRRORED_VOXEL_MM3 = 10
"""A finer model runs once, since a mirrored pass would exceed 1.5 GB of memory."""


class NoNeckError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "No neck was found in this scan, so no levels were drawn.",
            advice="It must be a CT in Hounsfield units that covers at least two of levels II-IVa.",
        )


def segment(
    volume: CtImage, bundle: Bundle | None = None, progress: Progress = ignore_progress
) -> Segmentation:
    """Segment the levels and organs in the CT `volume` with `bundle`, by default the bundled model.

    Raise `NoNeckError` if the scan contains no neck.
    """
    bundle = bundle or load_builtin_bundle("levels")
    if is_standalone(bundle):
        return _segment_in_one_pass(volume, bundle, progress)
    guide = _segment_in_one_pass(
        volume, load_builtin_bundle("levels"), scale_progress(progress, 0, 0.15, "Finding the neck")
    )
    prediction = predict_neck(bundle, volume, guide, scale_progress(progress, 0.15, 0.9))
    progress(0.9, "Shaping the contours")
    return fuse_labels(bundle, volume, guide, prediction)


def _segment_in_one_pass(volume: CtImage, bundle: Bundle, progress: Progress) -> Segmentation:
    progress(0.0, "Finding the neck")
    box = locate_neck(volume)
    if box is None:
        raise NoNeckError
    progress(0.15, "Drawing the levels")
    with_mirror = math.prod(bundle.manifest.spacing_xyz_mm) >= _MIN_MIRRORED_VOXEL_MM3
    prediction = predict_region(bundle, volume, box, with_mirror=with_mirror)
    progress(0.7, "Shaping the contours")
    uncropped = threshold_levels(prediction, volume)
    levels = crop_levels(uncropped, volume)
    certainty, typical_cc = compute_certainties(prediction, levels), bundle.manifest.typical_cc
    if not contains_neck(levels, certainty, typical_cc):
        raise NoNeckError
    progress(0.9, "Shaping the contours")
    organs = postprocess_organs(prediction, volume.grid)
    flags = (
        *flag_scan_artefacts(levels, volume),
        *flag_cropped_levels(uncropped, levels),
        *flag_levels(levels, certainty, typical_cc),
    )
    return Segmentation(levels, organs, flags, bundle.model_info)
