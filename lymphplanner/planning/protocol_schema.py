"""Schema of the protocol file. Case files embed it, so a new key needs a case migration."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lymphplanner.anatomy.levels import ALL_LEVELS
from lymphplanner.anatomy.tumour import SITES, SiteGroup
from lymphplanner.storage.documents import TomlFormat
from lymphplanner.storage.schema import Schema

SITE_GROUP_CODES = {
    "oral cavity": SiteGroup.ORAL_CAVITY,
    "oropharynx": SiteGroup.OROPHARYNX,
    "hypopharynx": SiteGroup.HYPOPHARYNX,
    "larynx": SiteGroup.LARYNX,
    "nasopharynx": SiteGroup.NASOPHARYNX,
    "other": SiteGroup.OTHER,
}


def _require_one_of(known_names: list[str], noun: str) -> AfterValidator:
    """Return an annotation that accepts `known_names` in any letter case and normalises them."""
    names_by_key = {name.casefold(): name for name in known_names}

    def normalise_name(text: str) -> str:
        if text.casefold() not in names_by_key:
            choices = ", ".join(names_by_key.values())
            raise ValueError(f"Unknown {noun} {text!r}. Use one of {choices}")
        return names_by_key[text.casefold()]

    return AfterValidator(normalise_name)


_LevelName = Annotated[str, _require_one_of([level.name for level in ALL_LEVELS], "level")]
_SiteKey = Annotated[str, _require_one_of([*SITE_GROUP_CODES, *(s.code for s in SITES)], "site")]
RuleSide = Literal["each", "ipsilateral", "contralateral", "ipsilateral-or-crossing"]
SourceStrength = Literal["read", "summary", "unverified"]
_Burdens = tuple[Literal["N0", "N1", "N2", "N3"], ...]


class StoredCitedEntry(Schema, frozen=True):
    reason: str
    source: str
    sites: tuple[_SiteKey, ...] = ()
    t: tuple[Annotated[int, Field(ge=0, le=4)], ...] = ()


class StoredRule(StoredCitedEntry, frozen=True):
    add: tuple[_LevelName, ...]
    side: RuleSide = "each"
    burden: _Burdens = ()
    positive: tuple[_LevelName, ...] = ()
    equivocal: tuple[_LevelName, ...] = ()
    positive_on_both_sides: tuple[_LevelName, ...] = ()
    larger_than_mm: float | None = None
    extranodal: bool = False
    condition: str | None = None
    except_sites: tuple[_SiteKey, ...] = ()
    not_imaged: tuple[_LevelName, ...] = ()
    after_surgery: bool = False


class StoredExemption(StoredCitedEntry, frozen=True):
    condition: str | None = None


class StoredOneSidedRule(StoredCitedEntry, frozen=True):
    burden: _Burdens
    single_node: bool = False
    unless: tuple[str, ...] = ()


class StoredCranialExtension(StoredCitedEntry, frozen=True):
    level: _LevelName
    up_to: _LevelName


class StoredCondition(Schema, frozen=True):
    key: str
    question: str
    if_unanswered: str
    ask_after_surgery: bool = False


class StoredProtocol(Schema, frozen=True):
    name: str
    sites: tuple[_SiteKey, ...]
    sources: dict[str, str]
    rules: tuple[StoredRule, ...]
    conditions: tuple[StoredCondition, ...] = ()
    no_elective_neck: tuple[StoredExemption, ...] = ()
    one_sided: tuple[StoredOneSidedRule, ...] = ()
    reach: tuple[StoredCranialExtension, ...] = ()
    whole_neck: tuple[StoredRule, ...] = ()
    strengths: dict[str, SourceStrength] = Field(default_factory=dict)


PROTOCOL_FORMAT = TomlFormat(schema=StoredProtocol, noun="protocol")
