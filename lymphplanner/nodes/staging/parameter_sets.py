"""Read and write staging parameter sets: the bundled ones and those from `nss fit`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.nodes.staging.model import BetaBinomial, StagingModel
from lymphplanner.nodes.staging.schemas import (
    NECK_FORMAT,
    STAGING_FORMAT,
    StoredBetaBinomial,
    StoredLevelParameters,
    StoredNeckLevels,
    StoredStagingModel,
)
from lymphplanner.storage.documents import attribute_errors_to
from lymphplanner.storage.tables import normalise_name

PARAMETERS = "parameters.json"
NECK_LEVELS = "neck-levels.json"
SITES = {
    "cervix": ("uterine cervix", "cervix uteri", "c53"),
    "corpus": ("uterine corpus", "corpus uteri", "endometrium", "endometrial", "c54"),
}
"""Each bundled set's name, and other names for its site."""
_HEAD_AND_NECK_NAMES = ("head and neck", "head neck", "neck", "hn", "hnscc", "hnsc")
NO_HEAD_AND_NECK_SCORE = (
    "There is no score for a whole neck dissection, because observed data contradict the model: "
    "in 1,372 patients, 59 % of the smallest dissections were node-positive, where it expects "
    "45 %. It would greatly overstate the occult risk."
)


@dataclass(frozen=True)
class LevelSpread:
    spread: BetaBinomial
    involved: int
    """The number of involved levels that it was fitted to."""
    median_examined: float


@dataclass(frozen=True)
class NeckLevels:
    """Alpha and beta within each level of the neck, I to V."""

    description: str
    credit: str
    licence: str
    levels: dict[str, LevelSpread]


def bundled_staging_model(site: str) -> StagingModel:
    """Load the bundled parameters of `site`; raise `InputError` unless it is named in `SITES`."""
    if normalise_name(site) in _HEAD_AND_NECK_NAMES:
        advice = "Enter the node counts by level instead: `lymphplanner risk --nodes`."
        raise InputError(NO_HEAD_AND_NECK_SCORE, advice=advice)
    for name, aliases in SITES.items():
        if normalise_name(site) in (normalise_name(name), *aliases):
            return load_staging_model(get_resource_path("resources", "staging", f"{name}.json"))
    raise InputError(
        f"There are no staging parameters for {site!r}.",
        advice=f"Use one of {', '.join(SITES)}, or fit your own with `lymphplanner nss fit`.",
    )


def load_staging_model(path: Path | str) -> StagingModel:
    """Read the parameter file `path`, or the one in that directory. Raises `InputError`."""
    path = Path(path) / PARAMETERS if Path(path).is_dir() else Path(path)
    with attribute_errors_to(path, STAGING_FORMAT.advice):
        return STAGING_FORMAT.read_file(path).to_value()


def write_staging_model(path: Path, model: StagingModel) -> None:
    """Write `model` to `path`, which is normally in a directory from `atomic_files`."""
    path.write_bytes(STAGING_FORMAT.encode_document(StoredStagingModel.from_value(model)))


@cache
def load_neck_level_parameters() -> NeckLevels:
    """Read the bundled per-level parameters."""
    stored = NECK_FORMAT.read_file(get_resource_path("resources", "staging", NECK_LEVELS))
    levels = {
        name: LevelSpread(level.spread.to_value(), level.involved, level.median_examined)
        for name, level in stored.levels.items()
    }
    return NeckLevels(stored.description, stored.credit, stored.licence, levels)


def write_neck_levels(path: Path, parameters: NeckLevels) -> None:
    """Write `parameters` to `path`, which is normally in a directory from `atomic_files`."""
    levels = {
        name: StoredLevelParameters(
            spread=StoredBetaBinomial.from_value(level.spread),
            involved=level.involved,
            median_examined=level.median_examined,
        )
        for name, level in parameters.levels.items()
    }
    stored = StoredNeckLevels(
        description=parameters.description,
        credit=parameters.credit,
        licence=parameters.licence,
        levels=levels,
    )
    path.write_bytes(NECK_FORMAT.encode_document(stored))
