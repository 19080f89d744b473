"""The result of a peer review."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.rtdose import PlanDose
from lymphplanner.dose.dvh import Dvh
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.review.ctv_selection import ReviewedCtv
from lymphplanner.planning.review.gaps import Gap, find_central_point
from lymphplanner.planning.snapshot import CaseSnapshot
from lymphplanner.risk.assessment import Assessment, Estimate

ADEQUATE_DOSE_FRACTION = 0.95
"""Of the prescribed dose."""
MAX_OUTSIDE_FRACTION = 0.05
"""With more of a structure outside the dose grid, its dose is not judged."""
MIN_DELIBERATE_COVERAGE = 0.6
"""A smaller fraction of a level can be covered by the CTV of its neighbour."""


class FindingKind(StrEnum):
    """In descending order of severity. The values are those of review.json."""

    GTV_OUTSIDE_CTV = "gtv-outside-ctv"
    TARGET_UNDERDOSED = "target-underdosed"
    LEVEL_MISSED = "level-missed"
    LEVEL_UNDERDOSED = "level-underdosed"
    NOT_ASSESSED = "not-assessed"
    LEVEL_WITHOUT_REASON = "level-without-reason"

    @property
    def is_alarm(self) -> bool:
        """Whether the finding is a possible undertreatment."""
        return self not in (FindingKind.NOT_ASSESSED, FindingKind.LEVEL_WITHOUT_REASON)


@dataclass(frozen=True, eq=False)
class ReviewFinding:
    kind: FindingKind
    subject: str
    """The level, such as `L-II`, or the structure's name."""
    message: str
    mask: Mask | None = None
    """The region that the finding is about."""

    @property
    def point_lps(self) -> tuple[float, float, float] | None:
        """A point inside `mask`, at which to show the finding."""
        return None if self.mask is None else find_central_point(self.mask)


@dataclass(frozen=True, eq=False)
class LevelReview:
    level: Level
    mask: Mask | None
    """None if the level has no contour."""
    risk: Estimate | None
    is_required: bool
    """Whether the guideline, a finding, the level's risk or the user's selection asks for it."""
    is_in_guideline: bool
    reason: str
    coverage: float | None = None
    """The fraction of `mask` inside the CTVs."""
    gaps: tuple[Gap, ...] = ()
    """The parts that the CTVs miss by more than the tolerance."""
    dvh: Dvh | None = None
    dose_gaps: tuple[Gap, ...] | None = None
    """The underdosed parts; None without a dose, or if the level leaves the dose grid."""

    @property
    def is_covered(self) -> bool:
        return self.mask is not None and not self.gaps

    @property
    def is_dosed(self) -> bool:
        return self.dose_gaps == ()


@dataclass(frozen=True, eq=False)
class Review:
    snapshot: CaseSnapshot
    ctvs: tuple[ReviewedCtv, ...]
    """In descending order of dose."""
    dose: PlanDose | None
    dose_levels_gy: tuple[float, ...]
    """The prescribed doses in descending order, from the CTVs, the PTVs' names and the RTPLAN."""
    elective_dose_gy: float
    """The dose that every required level is checked against."""
    levels: Mapping[Level, LevelReview]
    dvhs: Mapping[str, Dvh | None]
    """By name, for each non-empty structure but the levels. None if it is outside the dose grid."""
    findings: tuple[ReviewFinding, ...]
    notes: tuple[str, ...]

    @property
    def assessment(self) -> Assessment | None:
        return self.snapshot.suggestion.assessment if self.snapshot.suggestion else None

    @property
    def all_dvhs(self) -> dict[str, Dvh | None]:
        """`dvhs`, after those of the levels that have a contour, named as in `L-II`."""
        levels = {str(k): each.dvh for k, each in self.levels.items() if each.mask and self.dose}
        return levels | dict(self.dvhs)

    @property
    def isodoses_gy(self) -> tuple[float, ...]:
        """The adequate dose of each dose level, in descending order."""
        doses_gy = sorted({*self.dose_levels_gy, self.elective_dose_gy}, reverse=True)
        return tuple(ADEQUATE_DOSE_FRACTION * dose_gy for dose_gy in doses_gy)

    @property
    def alarms(self) -> tuple[ReviewFinding, ...]:
        """The findings of possible undertreatment."""
        return tuple(finding for finding in self.findings if finding.kind.is_alarm)

    @property
    def covered_levels(self) -> frozenset[Level]:
        return frozenset(level for level, each in self.levels.items() if each.is_covered)

    @property
    def dosed_levels(self) -> frozenset[Level]:
        return frozenset(level for level, each in self.levels.items() if each.is_dosed)

    @property
    def residual_by_ctvs(self) -> Estimate | None:
        """The risk of disease in any level outside `covered_levels`; None without a risk model."""
        return self.assessment.residual(self.covered_levels) if self.assessment else None

    @property
    def residual_by_dose(self) -> Estimate | None:
        """The same outside `dosed_levels`; None without a dose or a risk model."""
        assessment = self.assessment
        return assessment.residual(self.dosed_levels) if assessment and self.dose else None
