"""A segmentation's masks, quality flags and model provenance."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from lymphplanner.anatomy.levels import Level
from lymphplanner.anatomy.organs import Organ
from lymphplanner.imaging.mask import Mask


class QualityIssue(Enum):
    MISSING = "missing"
    CUT_OFF = "cut off"
    SIZE = "implausible size"
    ASYMMETRIC = "unlike its other side"
    UNCERTAIN = "uncertain"
    STREAKED = "streaked"
    CROPPED = "cropped by bone or air"
    UNUSUAL_HU = "unusual HU"
    BORROWED = "from the bundled network"


@dataclass(frozen=True)
class QualityFlag:
    """A quality issue of one level. `message` is a sentence for the clinician. The levels that
    one fault of the scan affects share one message.
    """

    level: Level
    issue: QualityIssue
    message: str


@dataclass(frozen=True)
class ModelInfo:
    """The provenance of a segmentation model, as shown in the window and the report."""

    name: str
    sha256: str
    trained_on: str
    accuracy: str


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Masks on the CT's grid. Levels do not overlap; one that was not found is empty."""

    levels: Mapping[Level, Mask]
    organs: Mapping[Organ, Mask]
    flags: tuple[QualityFlag, ...]
    model_info: ModelInfo

    @property
    def flag_messages(self) -> list[str]:
        """The distinct messages of `flags`."""
        return list(dict.fromkeys(flag.message for flag in self.flags))
