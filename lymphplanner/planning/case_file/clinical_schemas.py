"""Schemas of the `clinical` record of `case.json`."""

from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, SiteGroup, Tumour
from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import NodeCount
from lymphplanner.planning.clinical import Burden, Clinical
from lymphplanner.planning.presets import IntentCode
from lymphplanner.planning.protocol_schema import SITE_GROUP_CODES
from lymphplanner.risk.findings import ExtraFinding, Findings, Modality, Status
from lymphplanner.storage.schema import Schema, map_enum_codes


def _parse_level(value: object) -> Level:
    try:
        return Level.parse(str(value))
    except InputError as error:
        raise ValueError(error.cause) from None


LevelCode = Annotated[Level, PlainValidator(_parse_level), PlainSerializer(str, return_type=str)]
"""A level, stored in its documented notation: `L-II`, `Ia`."""
_SideCode = Annotated[Side, map_enum_codes({"L": Side.LEFT, "R": Side.RIGHT})]
_LateralityCode = Annotated[
    Laterality,
    map_enum_codes(
        {"left": Laterality.LEFT, "right": Laterality.RIGHT, "central": Laterality.CENTRAL}
    ),
]
_ModalityCode = Annotated[
    Modality,
    map_enum_codes(
        {
            "CT": Modality.CT,
            "MRI": Modality.MRI,
            "PET": Modality.PET,
            "ultrasound": Modality.ULTRASOUND,
            "FNA": Modality.FNA,
            "pathology": Modality.PATHOLOGY,
        }
    ),
]
_StatusCode = Annotated[
    Status,
    map_enum_codes(
        {
            "positive": Status.POSITIVE,
            "equivocal": Status.EQUIVOCAL,
            "negative": Status.NEGATIVE,
            "not assessed": Status.NOT_ASSESSED,
        }
    ),
]


class StoredSite(Schema, frozen=True):
    code: str
    name: str
    group: Annotated[SiteGroup, map_enum_codes(SITE_GROUP_CODES)]

    @classmethod
    def from_value(cls, site: Site) -> Self:
        return cls(code=site.code, name=site.name, group=site.group)

    def to_value(self) -> Site:
        return Site(code=self.code, name=self.name, group=self.group)


class StoredTumour(Schema, frozen=True):
    site: StoredSite
    t_category: int
    laterality: _LateralityCode
    crosses_midline: bool | None
    p16: bool | None

    @classmethod
    def from_value(cls, tumour: Tumour) -> Self:
        return cls(
            site=StoredSite.from_value(tumour.site),
            t_category=tumour.t_category,
            laterality=tumour.laterality,
            crosses_midline=tumour.crosses_midline,
            p16=tumour.p16,
        )

    def to_value(self) -> Tumour:
        return Tumour(
            site=self.site.to_value(),
            t_category=self.t_category,
            laterality=self.laterality,
            crosses_midline=self.crosses_midline,
            p16=self.p16,
        )


class StoredExtraFinding(Schema, frozen=True):
    name: str
    level: LevelCode
    positive: bool
    sensitivity: float
    specificity: float
    from_classifier: bool

    @classmethod
    def from_value(cls, finding: ExtraFinding) -> Self:
        return cls(
            name=finding.name,
            level=finding.level,
            positive=finding.positive,
            sensitivity=finding.sensitivity,
            specificity=finding.specificity,
            from_classifier=finding.from_classifier,
        )

    def to_value(self) -> ExtraFinding:
        return ExtraFinding(
            name=self.name,
            level=self.level,
            positive=self.positive,
            sensitivity=self.sensitivity,
            specificity=self.specificity,
            from_classifier=self.from_classifier,
        )


class StoredFindings(Schema, frozen=True):
    entries: tuple[tuple[_ModalityCode, LevelCode, _StatusCode], ...]
    extras: tuple[StoredExtraFinding, ...]

    @classmethod
    def from_value(cls, findings: Findings) -> Self:
        return cls(
            entries=tuple(sorted(findings.entries, key=lambda entry: (entry[0].name, entry[1]))),
            extras=tuple(map(StoredExtraFinding.from_value, findings.extras)),
        )

    def to_value(self) -> Findings:
        return Findings(
            entries=frozenset(self.entries), extras=tuple(each.to_value() for each in self.extras)
        )


class StoredBurden(Schema, frozen=True):
    several: bool | None
    largest_mm: float | None
    extranodal: bool | None

    @classmethod
    def from_value(cls, burden: Burden) -> Self:
        return cls(
            several=burden.several, largest_mm=burden.largest_mm, extranodal=burden.extranodal
        )

    def to_value(self) -> Burden:
        return Burden(several=self.several, largest_mm=self.largest_mm, extranodal=self.extranodal)


class StoredNodeCount(Schema, frozen=True):
    examined: int
    positive: int

    @classmethod
    def from_value(cls, count: NodeCount) -> Self:
        return cls(examined=count.examined, positive=count.positive)

    def to_value(self) -> NodeCount:
        return NodeCount(examined=self.examined, positive=self.positive)


class StoredClinical(Schema, frozen=True):
    tumour: StoredTumour | None
    findings: StoredFindings | None
    burdens: dict[_SideCode, StoredBurden]
    n_category: str | None
    conditions: dict[str, bool]
    intent: IntentCode
    dissected: tuple[LevelCode, ...]
    node_counts: tuple[tuple[LevelCode, StoredNodeCount], ...]
    edition: int

    @classmethod
    def from_value(cls, clinical: Clinical) -> Self:
        return cls(
            tumour=StoredTumour.from_value(clinical.tumour) if clinical.tumour else None,
            findings=StoredFindings.from_value(clinical.findings) if clinical.findings else None,
            burdens={
                side: StoredBurden.from_value(each) for side, each in clinical.burdens.items()
            },
            n_category=clinical.n_category,
            conditions=dict(clinical.conditions),
            intent=clinical.intent,
            dissected=tuple(sorted(clinical.dissected)),
            node_counts=tuple(
                (level, StoredNodeCount.from_value(count)) for level, count in clinical.node_counts
            ),
            edition=clinical.edition,
        )

    def to_value(self) -> Clinical:
        return Clinical(
            tumour=self.tumour.to_value() if self.tumour else None,
            findings=self.findings.to_value() if self.findings else None,
            burdens={side: each.to_value() for side, each in self.burdens.items()},
            n_category=self.n_category,
            conditions=self.conditions,
            intent=self.intent,
            dissected=frozenset(self.dissected),
            node_counts=tuple((level, count.to_value()) for level, count in self.node_counts),
            edition=self.edition,
        )
