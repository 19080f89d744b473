"""The changes in volume and position since the case that a replan started from."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.replan_record import PreviousContour, ReplanRecord
from lymphplanner.planning.snapshot import CaseSnapshot

CHANGE_HEADERS = "Structure", "Before, cc", "Now, cc", "Change", "Shift, mm", "Mainly", "Contour"
_DIRECTIONS = ("right", "left"), ("anterior", "posterior"), ("caudal", "cranial")
_MIN_DIRECTED_SHIFT_MM = 1


@dataclass(frozen=True)
class ContourChange:
    """One structure or target, before and after the replan."""

    name: str
    origin: str
    previous_volume_cc: float
    volume_cc: float
    shift_lps_mm: tuple[float, ...] | None
    """The centroid's motion after rigid alignment; None if either contour is empty."""

    @property
    def volume_change_percent(self) -> float | None:
        previous_cc = self.previous_volume_cc
        return 100 * (self.volume_cc / previous_cc - 1) if previous_cc else None

    @property
    def shift_mm(self) -> float | None:
        return None if self.shift_lps_mm is None else math.hypot(*self.shift_lps_mm)

    def format_cells(self) -> tuple[str, ...]:
        """Return the cells under `CHANGE_HEADERS`."""
        percent, direction = self.volume_change_percent, ""
        if self.shift_lps_mm and (self.shift_mm or 0) >= _MIN_DIRECTED_SHIFT_MM:
            axis, value_mm = max(enumerate(self.shift_lps_mm), key=lambda item: abs(item[1]))
            direction = _DIRECTIONS[axis][value_mm > 0]
        return (
            self.name,
            f"{self.previous_volume_cc:.1f}",
            f"{self.volume_cc:.1f}",
            "new" if percent is None else f"{percent:+z.0f} %",
            "" if self.shift_mm is None else f"{self.shift_mm:.1f}",
            direction,
            self.origin,
        )


def compute_changes(snapshot: CaseSnapshot) -> list[ContourChange]:
    """Compare the current contours of `snapshot` with those before its replan, if it had one.

    The order is: GTVs and other manual structures, targets, levels and organs.
    """
    if (record := snapshot.state.replan) is None:
        return []
    manual: list[ContourChange] = []
    predicted: list[ContourChange] = []
    get_name = snapshot.policy.get_export_name
    for name, structure in snapshot.structures.items():
        change = _compare_contour(
            get_name(name), structure.origin.value, record.structures.get(name), structure.mask
        )
        (predicted if structure.predicted_mask else manual).append(change)
    targets = [
        _compare_contour(
            get_name(target.name),
            "edited" if target.is_edited else "computed",
            record.targets.get(target.name),
            target.mask,
        )
        for target in snapshot.targets
    ]
    absent = [
        ContourChange(get_name(name), "absent", previous.volume_cc, 0, None)
        for name, previous in {**record.structures, **record.targets}.items()
        if name not in snapshot.structures and snapshot.find_target(name) is None
    ]
    changes = (*manual, *absent, *targets, *predicted)
    return [change for change in changes if change.volume_cc or change.previous_volume_cc]


def summarise_replan(snapshot: CaseSnapshot) -> dict[str, Any]:
    """Return the keys `replan` and `changes` of `plan.json`; none unless it was replanned."""
    if (record := snapshot.state.replan) is None:
        return {}
    omitted_keys = "structures", "targets", "registration_summary"
    return {
        "replan": {key: value for key, value in asdict(record).items() if key not in omitted_keys},
        "changes": {
            change.name: {
                "origin": change.origin,
                "previous_volume_cc": round(change.previous_volume_cc, 2),
                "volume_cc": round(change.volume_cc, 2),
                "volume_change_percent": (percent := change.volume_change_percent)
                and round(percent, 1),
                "shift_mm": change.shift_mm and round(change.shift_mm, 1),
                "shift_lps_mm": change.shift_lps_mm and [round(x, 1) for x in change.shift_lps_mm],
            }
            for change in compute_changes(snapshot)
        },
    }


def list_replan_notes(record: ReplanRecord) -> list[str]:
    """Return the sentences that accompany the table of changes."""
    omitted = ", ".join(record.omitted_names)
    return [
        f"Deformable registration. {record.registration_summary}.",
        "A shift is the motion of the centroid that remains after rigid alignment of the necks.",
        *[f"Not propagated: {omitted}."] * bool(omitted),
    ]


def _compare_contour(
    name: str, origin: str, previous: PreviousContour | None, mask: Mask
) -> ContourChange:
    shift = None
    if previous and not mask.is_empty:
        shift = tuple((mask.centroid_lps - previous.centroid_lps).tolist())
    return ContourChange(name, origin, previous.volume_cc if previous else 0, mask.volume_cc, shift)
