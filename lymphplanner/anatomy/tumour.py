"""The primary tumour: its ICD-10 site, T category and position relative to the midline."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum

from lymphplanner.anatomy.levels import Side
from lymphplanner.errors import InputError


class SiteGroup(Enum):
    ORAL_CAVITY = "oral cavity"
    OROPHARYNX = "oropharynx"
    HYPOPHARYNX = "hypopharynx"
    LARYNX = "larynx"
    NASOPHARYNX = "nasopharynx"
    OTHER = "other"


@dataclass(frozen=True)
class Site:
    """An ICD-10 site. Prints as `tonsil (C09)`."""

    code: str
    name: str
    group: SiteGroup

    def __str__(self) -> str:
        return f"{self.name} ({self.code})"

    @property
    def subsite(self) -> str:
        """The code under which risk models pool patients: three characters, four in the larynx."""
        return self.code if self.group is SiteGroup.LARYNX else self.code[:3]

    @property
    def is_staged_by_p16(self) -> bool:
        """Whether the N category depends on p16: in the oropharynx and for an unknown primary."""
        return self.group is SiteGroup.OROPHARYNX or self.code == "C80"

    @staticmethod
    def parse(text: str) -> Site:
        """Parse `text` as a code (`C09`, `c32.1`, `C099`), a name, or both, in any letter case.

        Raise `InputError`, with the closest names, if the site is unknown.
        """
        normalised_text = " ".join(re.sub(r"[_\-]", " ", text).casefold().split())
        if match := re.search(r"\bc ?(\d\d)(?:[.,]?(\d))?\b", normalised_text):
            parent = f"C{match[1]}"
            codes = (_CODE_ALIASES.get(code, code) for code in (f"{parent}.{match[2]}", parent))
            site = next((_BY_CODE[code] for code in codes if code in _BY_CODE), None)
        else:
            site = _BY_NAME.get(normalised_text)
        if site is None:
            close_matches = get_close_matches(normalised_text, _BY_NAME, n=2)
            hint = (
                f"Did you mean {' or '.join(map(repr, close_matches))}? " if close_matches else ""
            )
            raise InputError(
                f"Unknown site {text!r}.",
                advice=f"{hint}Use an ICD-10 code or a name, such as C09 or tonsil, or 'other'.",
            )
        return site


_NAMES = {
    SiteGroup.ORAL_CAVITY: {
        "C00": "lip",
        "C02": "oral tongue",
        "C03": "gum",
        "C04": "floor of mouth",
        "C05": "hard or unspecified palate",
        "C06": "other mouth",
        "C06.0": "buccal mucosa",
        "C06.2": "retromolar area",
    },
    SiteGroup.OROPHARYNX: {
        "C01": "base of tongue",
        "C05.1": "soft palate",
        "C09": "tonsil",
        "C10": "other oropharynx",
        "C10.0": "vallecula",
        "C10.3": "posterior wall of oropharynx",
    },
    SiteGroup.HYPOPHARYNX: {
        "C12": "piriform sinus",
        "C13": "other hypopharynx",
        "C13.0": "postcricoid region",
        "C13.2": "posterior wall of hypopharynx",
    },
    SiteGroup.LARYNX: {
        "C32.0": "glottis",
        "C32.1": "supraglottis",
        "C32.2": "subglottis",
        "C32": "other larynx",
    },
    SiteGroup.NASOPHARYNX: {"C11": "nasopharynx"},
    SiteGroup.OTHER: {
        "C80": "unknown primary",
        "C07": "parotid gland",
        "C08": "submandibular or sublingual gland",
        "C30": "nasal cavity",
        "C31": "paranasal sinus",
        "C44.3": "skin of face",
        "C44.2": "skin of ear",
        "C44.4": "skin of scalp or neck",
        "C44": "other skin",
        "C76": "other site",
    },
}
SITES = tuple(
    Site(code, name, group) for group, names in _NAMES.items() for code, name in names.items()
)

_CODE_ALIASES = {
    "C02.4": "C01",  # The lingual tonsil is staged with the base of tongue.
    "C05.2": "C05.1",  # So is the uvula with the soft palate.
    "C77": "C80",
    **dict.fromkeys(("C44.0", "C44.1"), "C44.3"),  # The lip's skin and the eyelid.
    **dict.fromkeys(("C14", "C30.1", "C43", "C73"), "C76"),
}
_SYNONYMS = {
    "C01": ("tongue base", "base of the tongue", "bot", "lingual tonsil"),
    "C02": ("tongue", "mobile tongue", "anterior tongue", "lateral tongue"),
    "C03": ("gums", "gingiva", "alveolar ridge"),
    "C04": ("floor of the mouth", "mouth floor", "fom"),
    "C05": ("hard palate",),
    "C05.1": ("uvula",),
    "C06": ("oral cavity", "mouth"),
    "C06.0": ("buccal", "cheek"),
    "C06.2": ("retromolar", "retromolar trigone"),
    "C07": ("parotid",),
    "C08": ("submandibular", "submandibular gland", "sublingual", "sublingual gland"),
    "C09": ("tonsils", "palatine tonsil"),
    "C10": ("oropharynx",),
    "C12": ("pyriform sinus", "piriform", "pyriform", "piriform fossa", "pyriform fossa"),
    "C13": ("hypopharynx",),
    "C13.0": ("postcricoid",),
    "C31": ("sinonasal", "sinus", "maxillary sinus", "ethmoid sinus"),
    "C32": ("larynx",),
    "C32.0": ("glottic", "vocal cord"),
    "C32.1": ("supraglottic",),
    "C32.2": ("subglottic",),
    "C44": ("skin",),
    "C44.4": ("scalp",),
    "C76": ("other",),
    "C80": ("unknown", "cup"),
}
_BY_CODE = {site.code: site for site in SITES}
_BY_NAME = {name: site for site in SITES for name in (site.name, *_SYNONYMS.get(site.code, ()))}


class Laterality(Enum):
    LEFT = "left"
    RIGHT = "right"
    CENTRAL = "central"

    @property
    def side(self) -> Side | None:
        return {"left": Side.LEFT, "right": Side.RIGHT}.get(self.value)

    @staticmethod
    def parse(text: str) -> Laterality:
        """Parse `text` as left, right or central, or an abbreviation; raise `InputError`
        otherwise.
        """
        word = text.strip().casefold()
        for laterality in Laterality:
            if word in (laterality.value, laterality.value[0]):
                return laterality
        if word in ("midline", "median", "centre", "center"):
            return Laterality.CENTRAL
        raise InputError(f"Unknown side {text!r}.", advice="Use left, right or central.")


def parse_t_category(text: str) -> int:
    """Parse `text` such as `2`, `T2`, `pT4a` or `2.0` to 0-4; raise `InputError` otherwise."""
    match = re.fullmatch(r"(?:[cp]?\s*t)?\s*([0-4])(?:\s*[a-d]|[.,]0+)?", text.strip().casefold())
    if match is None:
        advice = "Use 0 to 4, such as 2 or T4a. An unknown primary is T0."
        raise InputError(f"Unknown T category {text!r}.", advice=advice)
    return int(match[1])


def parse_p16(text: str) -> bool:
    """Return whether `text` is positive (`positive`, `pos`, `+`) or negative; raise `InputError`
    if it is neither.
    """
    word = text.strip().casefold()
    if word not in ("positive", "pos", "+", "negative", "neg", "-"):
        raise InputError(f"Unknown p16 status {text!r}.", advice="Use positive or negative.")
    return word[0] in "p+"


@dataclass(frozen=True)
class Tumour:
    """A primary tumour. None means not stated. A central one always crosses the midline."""

    site: Site
    t_category: int
    laterality: Laterality
    crosses_midline: bool | None = None
    p16: bool | None = None
    """True for p16-positive."""

    def __post_init__(self) -> None:
        if self.t_category not in range(5):
            raise InputError(f"Unknown T category {self.t_category!r}.", advice="Use 0 to 4.")
        if self.laterality is Laterality.CENTRAL:
            object.__setattr__(self, "crosses_midline", True)

    def is_ipsilateral(self, side: Side) -> bool:
        """Return whether `side` is the tumour's side. Both sides are for a central tumour."""
        return self.laterality.side in (side, None)
