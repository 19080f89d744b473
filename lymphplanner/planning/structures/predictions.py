"""Conversion of a segmentation result to structures."""

from collections.abc import Mapping
from dataclasses import replace

from lymphplanner.planning.policy import Policy
from lymphplanner.planning.structures.colours import get_default_colour
from lymphplanner.planning.structures.structure import Origin, Role, Structure
from lymphplanner.segmentation.result import Segmentation


def build_predicted_structures(
    segmentation: Segmentation, existing: Mapping[str, Structure], policy: Policy
) -> dict[str, Structure]:
    """Return the structures of `segmentation`, coloured by `policy`. Edited and manual masks in
    `existing` are kept.
    """
    predicted = [(level.roi_name, mask, Role.LEVEL) for level, mask in segmentation.levels.items()]
    predicted += [(organ.roi_name, mask, Role.ORGAN) for organ, mask in segmentation.organs.items()]
    result = {}
    for name, mask, role in predicted:
        flags = tuple(f.message for f in segmentation.flags if f.level.roi_name == name)
        old = existing.get(name)
        if old is None:
            colour, exported = get_default_colour(name, role, policy), role is Role.LEVEL
            old = Structure(name, mask, role, Origin.PREDICTED, colour, exported=exported)
        elif old.origin is Origin.PREDICTED and not old.mask.has_same_voxels(mask):
            old = replace(old, mask=mask, reviewed=False)
        is_manual = old.origin in (Origin.MANUAL, Origin.PROPAGATED)
        origin = Origin.EDITED if is_manual else old.origin
        result[name] = replace(old, origin=origin, flags=flags, predicted_mask=mask)
    for name, old in existing.items():
        if old.level and old.predicted_mask is not None and name not in result:
            result[name] = replace(old, flags=(f"{old.level} is from an earlier network.",))
    return result
