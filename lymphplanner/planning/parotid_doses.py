"""The estimated mean parotid doses that a selection of levels implies."""

from collections.abc import Iterable

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.organs import PAROTID
from lymphplanner.dose.parotid_estimate import (
    DoseEstimate,
    compute_falloff_features,
    load_parotid_dose_model,
)
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.planning.target_layout import TargetGroup


def estimate_parotid_doses(
    snapshot: CaseSnapshot, levels: Iterable[Level]
) -> dict[Side, DoseEstimate]:
    """Estimate each parotid's mean dose if `snapshot` treated `levels`, the right one first.

    A gland without a contour is omitted, and the result is empty if there is no PTV.
    """
    glands = {
        side: structure.mask
        for side in (Side.RIGHT, Side.LEFT)
        if (structure := snapshot.structures.get(PAROTID[side].roi_name))
        and not structure.mask.is_empty
    }
    ptvs = [
        (target.dose_gy, target.mask)
        for target in (snapshot.build_targets_for(levels) if glands else ())
        if target.kind == "PTV" and target.is_final and not target.mask.is_empty
    ]
    if not ptvs:
        return {}
    features = compute_falloff_features(list(glands.values()), ptvs)
    return dict(zip(glands, map(load_parotid_dose_model().estimate_dose, features), strict=True))


def format_parotid_doses(estimates: dict[Side, DoseEstimate]) -> str:
    """Format `estimates` in Gy with their intervals, such as "R 24 (18-30), L 41 (35-47)"."""
    return ", ".join(
        f"{side.value} {dose.mean_gy:.0f} ({dose.low_gy:.0f}-{dose.high_gy:.0f})"
        for side, dose in estimates.items()
    )


def describe_parotid_estimate(snapshot: CaseSnapshot) -> str:
    """Return the basis and the limits of the estimate for the targets of `snapshot`."""
    description = (
        "Parotid mean doses are estimates from the distance to the PTVs, with 90 % intervals, "
        "fitted to 70/63/56 Gy photon plans. They are not a dose calculation."
    )
    if all(target.group is TargetGroup.NODAL for target in snapshot.targets):
        description += " The primary has no target here, so the real doses may be higher."
    return description
