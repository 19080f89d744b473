"""The guideline as a table of cited rules. An institution can replace resources/protocol.toml."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from lymphplanner.anatomy.levels import Side
from lymphplanner.anatomy.tumour import Site, Tumour
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.clinical import make_side_key
from lymphplanner.planning.protocol_schema import (
    PROTOCOL_FORMAT,
    SITE_GROUP_CODES,
    RuleSide,
    SourceStrength,
    StoredCondition,
    StoredCranialExtension,
    StoredExemption,
    StoredOneSidedRule,
    StoredProtocol,
    StoredRule,
)
from lymphplanner.storage.documents import attribute_errors_to
from lymphplanner.storage.schema import hash_canonical_json

SideCategory = Literal["N0", "N1", "N2", "N3"]
"""The N category of one side of the neck considered alone, by UICC 8 for p16-negative tumours."""


def _matches_site(site: Site, site_keys: tuple[str, ...]) -> bool:
    return not site_keys or any(
        key in (site.code, site.code[:3]) or SITE_GROUP_CODES.get(key) is site.group
        for key in site_keys
    )


@dataclass(frozen=True, kw_only=True)
class CitedEntry:
    """A protocol entry with its source. An empty `sites` or `t_categories` matches every value."""

    reason: str
    source: str
    sites: tuple[str, ...] = ()
    t_categories: tuple[int, ...] = ()

    def applies_to(self, site: Site, t_category: int) -> bool:
        """Return whether this entry applies to a tumour of `site` and `t_category`."""
        return _matches_site(site, self.sites) and (
            not self.t_categories or t_category in self.t_categories
        )


@dataclass(frozen=True, kw_only=True)
class Rule(CitedEntry):
    """Adds the levels in `add` to each side of the neck that satisfies all other fields."""

    add: tuple[str, ...]
    side: RuleSide = "each"
    burden: tuple[SideCategory, ...] = ()
    positive: tuple[str, ...] = ()
    equivocal: tuple[str, ...] = ()
    positive_on_both_sides: tuple[str, ...] = ()
    larger_than_mm: float | None = None
    extranodal: bool = False
    condition: str | None = None
    except_sites: tuple[str, ...] = ()
    not_imaged: tuple[str, ...] = ()
    after_surgery: bool = False

    def applies_to(self, site: Site, t_category: int) -> bool:
        is_excepted = self.except_sites and _matches_site(site, self.except_sites)
        return super().applies_to(site, t_category) and not is_excepted


@dataclass(frozen=True, kw_only=True)
class Exemption(CitedEntry):
    """Exempts a node-negative neck from elective treatment, if `condition` is None or present."""

    condition: str | None = None


@dataclass(frozen=True, kw_only=True)
class OneSidedRule(CitedEntry):
    """Offers ipsilateral treatment for a lateral tumour with a negative contralateral neck."""

    burden: tuple[SideCategory, ...]
    single_node: bool = False
    unless: tuple[str, ...] = ()
    """The conditions that withdraw the option."""


@dataclass(frozen=True, kw_only=True)
class CranialExtension(CitedEntry):
    """Extends `level` cranially, in the targets, to the top slice of `up_to` on the same side."""

    level: str
    up_to: str


@dataclass(frozen=True)
class Condition:
    """A yes/no question that rules refer to by `key`."""

    key: str
    question: str
    if_unanswered: str
    """The assumption that is shown until the user answers."""
    ask_after_surgery: bool = False

    def for_side(self, side: Side) -> Condition:
        """Return this question as asked about the nodes of `side`."""
        prefix = f"{side.name.capitalize()} neck: "
        question, if_unanswered = (
            prefix + text[:1].lower() + text[1:] for text in (self.question, self.if_unanswered)
        )
        return replace(
            self, key=make_side_key(self.key, side), question=question, if_unanswered=if_unanswered
        )


@dataclass(frozen=True)
class Protocol:
    """The level selection rules, their conditions and their sources."""

    name: str
    sites: tuple[str, ...]
    """The covered tumour sites. For any other, the user selects the levels manually."""
    sources: dict[str, str]
    rules: tuple[Rule, ...]
    conditions: tuple[Condition, ...] = ()
    no_elective_neck: tuple[Exemption, ...] = ()
    one_sided: tuple[OneSidedRule, ...] = ()
    cranial_extensions: tuple[CranialExtension, ...] = ()
    whole_neck: tuple[Rule, ...] = ()
    """The rules whose levels extend the guideline to the whole-neck combination."""
    strengths: dict[str, SourceStrength] = field(default_factory=dict)
    """For each source, whether its own text was read, a summary of it, or nothing."""

    def __post_init__(self) -> None:
        keys = {None, *(condition.key for condition in self.conditions)}
        for entry in (
            *self.rules,
            *self.whole_neck,
            *self.no_elective_neck,
            *self.one_sided,
            *self.cranial_extensions,
        ):
            if entry.source not in self.sources:
                raise InputError(f"The source {entry.source!r} is not listed under [sources].")
        for key in (
            *(rule.condition for rule in (*self.rules, *self.whole_neck)),
            *(exemption.condition for exemption in self.no_elective_neck),
            *(key for option in self.one_sided for key in option.unless),
        ):
            if key not in keys:
                raise InputError(f"The condition {key!r} is not in [[conditions]].")

    @property
    def sha256(self) -> str:
        """SHA-256 of the canonical JSON, so independent of comments and line endings."""
        return hash_canonical_json(encode_protocol(self))

    def format_citation(self, entry: CitedEntry) -> str:
        """Return the reason of `entry`, with its source and that source's strength."""
        citation = ", ".join(filter(None, (entry.source, self.strengths.get(entry.source))))
        return f"{entry.reason} ({citation})"

    def covers_site(self, site: Site) -> bool:
        """Return whether the protocol has rules for `site`."""
        return _matches_site(site, self.sites)

    def find_cranial_extensions(self, tumour: Tumour | None) -> list[CranialExtension]:
        """Return the cranial extensions that apply to `tumour`; none if it is None."""
        return [
            r
            for r in self.cranial_extensions
            if tumour and r.applies_to(tumour.site, tumour.t_category)
        ]

    def expand_condition(self, condition: Condition) -> tuple[Condition, ...]:
        """Return the questions for `condition`: one per side if it is about a node, else itself.

        A condition is about a node if every rule that uses it also requires a positive level.
        """
        rules = [rule for rule in self.rules if rule.condition == condition.key]
        if rules and all(rule.positive for rule in rules):
            return tuple(map(condition.for_side, Side))
        return (condition,)

    def find_condition(self, text: str) -> Condition:
        """Find the condition whose key is `text`, ignoring letter case and separators.

        Raises `InputError` listing the known keys.
        """
        key = "-".join(text.casefold().replace("_", " ").split())
        for condition in self.conditions:
            for variant in (condition, *self.expand_condition(condition)):
                if variant.key.casefold() == key:
                    return variant
        known_keys = ", ".join(condition.key for condition in self.conditions)
        raise InputError(f"Unknown condition {text!r}.", advice=f"Use one of {known_keys}.")


def load_protocol(path: Path | None = None) -> Protocol:
    """Read the protocol at `path`, by default the bundled one. Raises `InputError` if invalid."""
    path = path or get_resource_path("resources", "protocol.toml")
    with attribute_errors_to(path):
        return decode_protocol(PROTOCOL_FORMAT.read_file(path))


def decode_protocol(stored: StoredProtocol) -> Protocol:
    """Convert `stored`. Raises `InputError` if a rule refers to an unknown source or condition."""
    return Protocol(
        name=stored.name,
        sites=stored.sites,
        sources=stored.sources,
        strengths=stored.strengths,
        rules=tuple(map(_decode_rule, stored.rules)),
        whole_neck=tuple(map(_decode_rule, stored.whole_neck)),
        conditions=tuple(
            Condition(
                key=each.key,
                question=each.question,
                if_unanswered=each.if_unanswered,
                ask_after_surgery=each.ask_after_surgery,
            )
            for each in stored.conditions
        ),
        no_elective_neck=tuple(
            Exemption(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t_categories=each.t,
                condition=each.condition,
            )
            for each in stored.no_elective_neck
        ),
        one_sided=tuple(
            OneSidedRule(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t_categories=each.t,
                burden=each.burden,
                single_node=each.single_node,
                unless=each.unless,
            )
            for each in stored.one_sided
        ),
        cranial_extensions=tuple(
            CranialExtension(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t_categories=each.t,
                level=each.level,
                up_to=each.up_to,
            )
            for each in stored.reach
        ),
    )


def encode_protocol(protocol: Protocol) -> StoredProtocol:
    """Convert `protocol` to its schema."""
    return StoredProtocol(
        name=protocol.name,
        sites=protocol.sites,
        sources=protocol.sources,
        strengths=protocol.strengths,
        rules=tuple(map(_encode_rule, protocol.rules)),
        whole_neck=tuple(map(_encode_rule, protocol.whole_neck)),
        conditions=tuple(
            StoredCondition(
                key=each.key,
                question=each.question,
                if_unanswered=each.if_unanswered,
                ask_after_surgery=each.ask_after_surgery,
            )
            for each in protocol.conditions
        ),
        no_elective_neck=tuple(
            StoredExemption(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t=each.t_categories,
                condition=each.condition,
            )
            for each in protocol.no_elective_neck
        ),
        one_sided=tuple(
            StoredOneSidedRule(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t=each.t_categories,
                burden=each.burden,
                single_node=each.single_node,
                unless=each.unless,
            )
            for each in protocol.one_sided
        ),
        reach=tuple(
            StoredCranialExtension(
                reason=each.reason,
                source=each.source,
                sites=each.sites,
                t=each.t_categories,
                level=each.level,
                up_to=each.up_to,
            )
            for each in protocol.cranial_extensions
        ),
    )


def _decode_rule(rule: StoredRule) -> Rule:
    return Rule(
        reason=rule.reason,
        source=rule.source,
        sites=rule.sites,
        t_categories=rule.t,
        add=rule.add,
        side=rule.side,
        burden=rule.burden,
        positive=rule.positive,
        equivocal=rule.equivocal,
        positive_on_both_sides=rule.positive_on_both_sides,
        larger_than_mm=rule.larger_than_mm,
        extranodal=rule.extranodal,
        condition=rule.condition,
        except_sites=rule.except_sites,
        not_imaged=rule.not_imaged,
        after_surgery=rule.after_surgery,
    )


def _encode_rule(rule: Rule) -> StoredRule:
    return StoredRule(
        reason=rule.reason,
        source=rule.source,
        sites=rule.sites,
        t=rule.t_categories,
        add=rule.add,
        side=rule.side,
        burden=rule.burden,
        positive=rule.positive,
        equivocal=rule.equivocal,
        positive_on_both_sides=rule.positive_on_both_sides,
        larger_than_mm=rule.larger_than_mm,
        extranodal=rule.extranodal,
        condition=rule.condition,
        except_sites=rule.except_sites,
        not_imaged=rule.not_imaged,
        after_surgery=rule.after_surgery,
    )
