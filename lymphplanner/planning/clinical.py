"""The clinical details that the user states. None always means "not stated", never "no"."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.risk.findings import Findings, Modality, Status

MAX_NODE_MM = 300
EDITIONS = (8, 9)
P16_NEGATIVE = "p16-negative"
"""The condition that is another spelling of `Tumour.p16`, so that protocol rules can test it."""


class Intent(Enum):
    DEFINITIVE = "definitive"
    POST_OPERATIVE = "post-operative"


@dataclass(frozen=True)
class Burden:
    """The nodal burden of one side of the neck. Raises `InputError` unless `largest_mm` is None
    or in (0, `MAX_NODE_MM`].
    """

    several: bool | None = None
    largest_mm: float | None = None
    extranodal: bool | None = None

    def __post_init__(self) -> None:
        if self.largest_mm is not None and not 0 < self.largest_mm <= MAX_NODE_MM:
            limits = f"above 0 and at most {MAX_NODE_MM} mm"
            raise InputError(f"A node's size must be {limits}, not {self.largest_mm:g} mm.")

    def __str__(self) -> str:
        return ", ".join(self.format_phrases()) or "not stated"

    def format_phrases(self) -> list[str]:
        """Return one phrase for each field that is not None."""
        phrases = []
        if self.several is not None:
            phrases.append("several nodes" if self.several else "one node")
        if self.largest_mm is not None:
            size = self.largest_mm
            phrases.append("over 60 mm" if size == MAX_NODE_MM else f"up to {size:g} mm")
        if self.extranodal is not None:
            phrases.append(f"{'' if self.extranodal else 'no '}extranodal extension")
        return phrases


@dataclass(frozen=True)
class Clinical:
    """The tumour, the nodal findings and the treatment intent of one patient."""

    tumour: Tumour | None = None
    findings: Findings | None = None
    burdens: Mapping[Side, Burden] = field(default_factory=dict)
    n_category: str | None = None
    """The stated category, as `N2b`; after surgery it is pathological unless written `cN2b`.

    It limits the values that `burdens` leave as None.
    """
    conditions: Mapping[str, bool] = field(default_factory=dict)
    """Answers to the protocol's questions, by key."""
    intent: Intent = Intent.DEFINITIVE
    dissected: frozenset[Level] = frozenset()
    node_counts: tuple[tuple[Level, NodeCount], ...] = ()
    """Set by `dissection.set_counts`. After surgery, a positive count makes its level positive."""
    edition: int = 8
    """The TNM edition of the N category: one of `EDITIONS`."""

    def __post_init__(self) -> None:
        if self.edition not in EDITIONS:
            raise InputError(f"Unknown TNM edition {self.edition!r}.", advice="Use 8 or 9.")
        if self.tumour and P16_NEGATIVE in self.conditions:
            conditions = dict(self.conditions)
            tumour = replace(self.tumour, p16=not conditions.pop(P16_NEGATIVE))
            object.__setattr__(self, "tumour", tumour)
            object.__setattr__(self, "conditions", conditions)
        involved = [level for level, count in self.node_counts if count.positive]
        if involved and self.findings and self.intent is Intent.POST_OPERATIVE:
            findings = self.findings.with_status(involved, Status.POSITIVE, Modality.PATHOLOGY)
            object.__setattr__(self, "findings", findings)

    @cached_property
    def positive_levels(self) -> frozenset[Level]:
        return self.findings.positive if self.findings else frozenset()

    @cached_property
    def equivocal_levels(self) -> frozenset[Level]:
        return self.findings.equivocal if self.findings else frozenset()

    @property
    def operated_levels(self) -> frozenset[Level]:
        """The levels that are dissected or have a pathology result; empty unless `intent` is
        post-operative.
        """
        if self.intent is not Intent.POST_OPERATIVE:
            return frozenset()
        entries = self.findings.entries if self.findings else ()
        examined = (level for m, level, _ in entries if m is Modality.PATHOLOGY)
        return self.dissected.union(examined, dict(self.node_counts))

    def get_positive_levels(self, side: Side) -> frozenset[Level]:
        """Return the positive levels on `side`. As in TNM, midline levels count as ipsilateral."""
        with_midline = self.tumour is None or self.tumour.is_ipsilateral(side)
        sides = (side, None) if with_midline else (side,)
        return frozenset(level for level in self.positive_levels if level.side in sides)

    def get_answer(self, key: str) -> bool | None:
        """Return the answer to the condition `key`, or None if it is unanswered.

        A question about one side falls back to the answer that names no side.
        """
        if key == P16_NEGATIVE and self.tumour and self.tumour.p16 is not None:
            return not self.tumour.p16
        return self.conditions.get(key, self.conditions.get(re.sub("^(left|right)-", "", key)))

    def with_findings(self, findings: Findings | None) -> Clinical:
        """Return a copy with `findings`, discarding the burden of each side that gains a
        positive level or loses all, and the N category if the positive levels change.
        """
        new = replace(self, findings=findings)
        burdens = {
            side: burden
            for side, burden in self.burdens.items()
            if frozenset() < new.get_positive_levels(side) <= self.get_positive_levels(side)
        }
        n_category = self.n_category if new.positive_levels == self.positive_levels else None
        return replace(new, burdens=burdens, n_category=n_category)

    def format_summary(self) -> list[str]:
        """Return the stated details as phrases for the report and the audit trail."""
        phrases = []
        if tumour := self.tumour:
            category = f"T{tumour.t_category} {self.n_category or ''}".strip()
            crossing = ", crosses the midline" if tumour.crosses_midline else ""
            p16 = {True: ", p16-positive", False: ", p16-negative", None: ""}
            phrases.append(
                f"{tumour.site}, {category}, {tumour.laterality.value}{crossing}{p16[tumour.p16]}"
            )
        phrases.append(self.intent.value)
        if self.findings:
            phrases.append(f"positive: {format_levels(self.positive_levels)}")
        for title, levels in (
            ("equivocal", self.equivocal_levels),
            ("dissected", self.operated_levels),
        ):
            phrases += [f"{title}: {format_levels(levels)}"] if levels else []
        if self.node_counts and self.intent is Intent.POST_OPERATIVE:
            phrases.append(f"nodes: {', '.join(f'{k} {count}' for k, count in self.node_counts)}")
        phrases += [f"{side.name.lower()} neck: {burden}" for side, burden in self.burdens.items()]
        return phrases + [f"{k}: {'yes' if v else 'no'}" for k, v in self.conditions.items()]


def make_side_key(key: str, side: Side) -> str:
    """Return the key under which the condition `key` is answered for `side`, as `left-KEY`."""
    return f"{side.name.lower()}-{key}"


def format_levels(levels: Iterable[Level]) -> str:
    """Return `levels` in anatomical order, separated by commas, or "none"."""
    return ", ".join(map(str, sorted(levels))) or "none"


def parse_levels(text: str) -> frozenset[Level]:
    """Parse `text` such as `L-II,L-III`, `left II; left III`, `L-II L-III` or `none`.

    Raises `InputError` if `text` is blank or names an unknown level.
    """
    if text.strip().casefold() == "none":
        return frozenset()
    joined = re.sub(r"\b(l|r|left|right)[\s\-]+", r"\1-", text, flags=re.IGNORECASE)
    words = re.findall(r"[^\s,;]+", joined)
    if not words:
        raise InputError("No level is named.", advice="List levels such as L-II, or say none.")
    return frozenset(map(Level.parse, words))
