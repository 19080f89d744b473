"""Propagation of a node's mask to another contrast phase by local rigid registration.

Only the mask is resampled, so the other phase keeps its uninterpolated texture.
"""

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.mask import Mask
from lymphplanner.registration.metric_images import NoOverlapError
from lymphplanner.registration.quality import assess_registration
from lymphplanner.registration.resampling import warp_mask
from lymphplanner.registration.rigid import find_rigid_transform, refine_rigid_transform

_SEARCH_MARGIN_MM, _LOCAL_MARGIN_MM = 100, 25
_LOCAL_VOXELS_MM = (2.5, 1.25)
_MIN_SIMILARITY = 0.6
_MIN_VOLUME_FRACTION = 0.85


def propagate_node(node: Mask, source: CtImage, target: CtImage) -> Mask:
    """Return the mask `node`, drawn on `source`, on the grid of `target`.

    Raise `InputError` if `node` is empty, the registration around it is poor, or the node lies
    partly outside `target`.
    """
    if node.is_empty:
        raise InputError("The mask is empty.")
    mismatch = InputError(
        "The two phases do not match around this node.",
        advice="Check that both show it, or give the other phase its own mask.",
    )
    region = node.compute_bounds_lps(_LOCAL_MARGIN_MM)
    try:
        transform = find_rigid_transform(source, target, node.compute_bounds_lps(_SEARCH_MARGIN_MM))
        transform = refine_rigid_transform(source, target, region, transform, _LOCAL_VOXELS_MM)
    except NoOverlapError:
        raise mismatch from None
    quality = assess_registration(source, target, transform, region)
    warped = warp_mask(node, transform.compute_inverse(), target.grid, preserve_volume=True)
    is_truncated = warped.volume_cc < _MIN_VOLUME_FRACTION * node.volume_cc
    if quality.is_poor or quality.similarity < _MIN_SIMILARITY or is_truncated:
        raise mismatch
    return warped
