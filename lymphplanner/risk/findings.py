"""One patient's diagnostic findings per modality and level."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.errors import InputError


class Modality(Enum):
    CT = "CT"
    MRI = "MRI"
    PET = "PET"
    ULTRASOUND = "ultrasound"
    FNA = "FNA"
    PATHOLOGY = "pathology"

    @property
    def is_imaging(self) -> bool:
        return self not in (Modality.FNA, Modality.PATHOLOGY)

    @staticmethod
    def parse(text: str) -> Modality:
        """Parse `text` case-insensitively; raise `InputError` for an unknown modality."""
        word = text.strip().casefold().replace("/", "-")
        word = {"us": "ultrasound", "mr": "mri", "pet-ct": "pet", "fnac": "fna"}.get(word, word)
        for modality in Modality:
            if word == modality.value.casefold():
                return modality
        names = ", ".join(modality.value for modality in Modality)
        raise InputError(f"Unknown modality {text!r}.", advice=f"Use one of {names}.")


class Status(Enum):
    """The result of one examination of one level, in descending order of severity."""

    POSITIVE = "positive"
    EQUIVOCAL = "equivocal"
    NEGATIVE = "negative"
    NOT_ASSESSED = "not assessed"


def merge_statuses(statuses: Iterable[Status]) -> Status:
    """Return the most severe of `statuses`, or `NOT_ASSESSED` if there are none."""
    present = set(statuses)
    return next((status for status in Status if status in present), Status.NOT_ASSESSED)


@dataclass(frozen=True)
class ExtraFinding:
    """A test result with its own accuracy, such as a classifier output or a node count.

    It is conditionally independent of the other findings given the level's true state. It updates
    the risks, but never sets a level's status to positive.
    """

    name: str
    level: Level
    positive: bool
    sensitivity: float
    specificity: float
    from_classifier: bool = False
    """Whether the node classifier produced this finding."""

    def __post_init__(self) -> None:
        if not (0 <= self.sensitivity <= 1 and 0 <= self.specificity <= 1):
            raise InputError(f"The sensitivity and specificity of {self.name} must be 0 to 1.")


@dataclass(frozen=True)
class Findings:
    """A status per modality and level; absent entries mean `NOT_ASSESSED`."""

    entries: frozenset[tuple[Modality, Level, Status]] = frozenset()
    extras: tuple[ExtraFinding, ...] = ()

    @staticmethod
    def of(positive_levels: Iterable[Level] = (), modality: Modality = Modality.CT) -> Findings:
        """Return findings in which `positive_levels` are positive on `modality` and the rest
        negative.

        FNA and pathology carry no information about unsampled levels, so with those modalities the
        other levels are negative on CT only.
        """
        positive = tuple(positive_levels)
        scan = modality if modality.is_imaging else Modality.CT
        return (
            Findings()
            .with_status(ALL_LEVELS, Status.NEGATIVE, scan)
            .with_status(positive, Status.POSITIVE, scan)
            .with_status(positive, Status.POSITIVE, modality)
        )

    def with_status(
        self, levels: Level | Iterable[Level], status: Status, modality: Modality = Modality.CT
    ) -> Findings:
        """Return a copy in which `levels` have `status` on `modality`."""
        level_set = {levels} if isinstance(levels, Level) else set(levels)
        entries = {e for e in self.entries if e[0] is not modality or e[1] not in level_set}
        if status is not Status.NOT_ASSESSED:
            entries |= {(modality, level, status) for level in level_set}
        return replace(self, entries=frozenset(entries))

    def with_extra(self, extra: ExtraFinding) -> Findings:
        """Return a copy with `extra` added, replacing any finding of the same name and level."""
        other_extras = (e for e in self.extras if (e.name, e.level) != (extra.name, extra.level))
        return replace(self, extras=(*other_extras, extra))

    def get_status(self, level: Level, modality: Modality | None = None) -> Status:
        """Return the status of `level` on `modality`, or the most severe if `modality` is None."""
        return merge_statuses(
            s
            for m, entry_level, s in self.entries
            if modality in (m, None) and entry_level == level
        )

    @property
    def modalities(self) -> tuple[Modality, ...]:
        used = {modality for modality, _, _ in self.entries}
        return tuple(modality for modality in Modality if modality in used)

    @property
    def positive(self) -> frozenset[Level]:
        """The levels that are positive on any modality."""
        return frozenset(level for _, level, status in self.entries if status is Status.POSITIVE)

    @property
    def equivocal(self) -> frozenset[Level]:
        """The levels that are equivocal on some modality and positive on none."""
        equivocal_levels = frozenset(
            level for _, level, status in self.entries if status is Status.EQUIVOCAL
        )
        return equivocal_levels - self.positive
