"""Schema of a risk model's manifest."""

from typing import Annotated, Any, Self

from lymphplanner.risk.calibration import Calibration, CalibrationBin
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.spread import Graph, ModelKind, SpreadModel
from lymphplanner.storage.bundles import BundleFormat
from lymphplanner.storage.documents import Content, JsonFormat
from lymphplanner.storage.schema import Schema, map_enum_codes

SAMPLES_FILE = "samples.npz"
_KIND_CODES = {
    "bayesian-network": ModelKind.BAYESIAN_NETWORK,
    "one-sided": ModelKind.ONE_SIDED,
    "two-sided": ModelKind.TWO_SIDED,
    "fixed-midline": ModelKind.FIXED_MIDLINE,
    "evolving-midline": ModelKind.EVOLVING_MIDLINE,
}
_COVARIATE_CODES = {
    "n3": Covariate.N3,
    "p16": Covariate.P16,
    "near-midline": Covariate.NEAR_MIDLINE,
}


class StoredGraph(Schema, frozen=True):
    levels: tuple[str, ...]
    arcs: tuple[tuple[str, str], ...]


class StoredSpreadModel(Schema, frozen=True):
    kind: Annotated[ModelKind, map_enum_codes(_KIND_CODES)]
    graph: StoredGraph
    three_states: bool
    by_t_category: bool
    max_time: int
    early_p: float

    @classmethod
    def from_value(cls, model: SpreadModel) -> Self:
        return cls(
            kind=model.kind,
            graph=StoredGraph(levels=model.graph.levels, arcs=model.graph.arcs),
            three_states=model.three_states,
            by_t_category=model.by_t_category,
            max_time=model.max_time,
            early_p=model.early_p,
        )

    def to_value(self) -> SpreadModel:
        return SpreadModel(
            kind=self.kind,
            graph=Graph(self.graph.levels, self.graph.arcs),
            three_states=self.three_states,
            by_t_category=self.by_t_category,
            max_time=self.max_time,
            early_p=self.early_p,
        )


class StoredCalibrationBin(Schema, frozen=True, allow_inf_nan=True):
    label: str
    levels: int
    observed: int
    expected: float
    observed_low: float
    observed_high: float

    @classmethod
    def from_value(cls, counts: CalibrationBin) -> Self:
        return cls(
            label=counts.label,
            levels=counts.levels,
            observed=counts.observed,
            expected=counts.expected,
            observed_low=counts.observed_low,
            observed_high=counts.observed_high,
        )

    def to_value(self) -> CalibrationBin:
        return CalibrationBin(
            label=self.label,
            levels=self.levels,
            observed=self.observed,
            expected=self.expected,
            observed_low=self.observed_low,
            observed_high=self.observed_high,
        )


class StoredCalibration(Schema, frozen=True, allow_inf_nan=True):
    method: str
    patients: int
    log_loss: float
    overall: StoredCalibrationBin
    low_risk: StoredCalibrationBin | None
    bins: tuple[StoredCalibrationBin, ...]
    by_level: tuple[StoredCalibrationBin, ...]
    by_centre: tuple[StoredCalibrationBin, ...]
    remark: str

    @classmethod
    def from_value(cls, calibration: Calibration) -> Self:
        encode_bin = StoredCalibrationBin.from_value
        return cls(
            method=calibration.method,
            patients=calibration.patients,
            log_loss=calibration.log_loss,
            overall=encode_bin(calibration.overall),
            low_risk=encode_bin(calibration.low_risk) if calibration.low_risk else None,
            bins=tuple(map(encode_bin, calibration.bins)),
            by_level=tuple(map(encode_bin, calibration.by_level)),
            by_centre=tuple(map(encode_bin, calibration.by_centre)),
            remark=calibration.remark,
        )

    def to_value(self) -> Calibration:
        return Calibration(
            method=self.method,
            patients=self.patients,
            log_loss=self.log_loss,
            overall=self.overall.to_value(),
            low_risk=self.low_risk.to_value() if self.low_risk else None,
            bins=tuple(each.to_value() for each in self.bins),
            by_level=tuple(each.to_value() for each in self.by_level),
            by_centre=tuple(each.to_value() for each in self.by_centre),
            remark=self.remark,
        )


class RiskManifest(Schema, frozen=True):
    name: str
    description: str
    licence: str
    credit: str
    model: StoredSpreadModel
    parameters: tuple[str, ...]
    components: tuple[str, ...]
    subsites: tuple[tuple[str, int], ...]
    """Each subsite's code and patient count, in the order of the `weights` array."""
    split_levels: tuple[str, ...]
    """The levels that have a sublevel model, in the order of the `sublevels` array."""
    covariates: tuple[Annotated[Covariate, map_enum_codes(_COVARIATE_CODES)], ...]
    """In the order of the `log_odds_ratios` array."""
    validated_levels: tuple[str, ...]
    samples_sha256: str
    calibration: StoredCalibration | None
    record: dict[str, Any]
    """Free-form provenance, which no computation reads."""


def _migrate_version_1(content: Content) -> None:
    content.update(split_levels=[], covariates=[])


RISK_BUNDLE = BundleFormat(
    manifest_format=JsonFormat(
        schema=RiskManifest,
        noun="risk model",
        tag="lymphplanner-risk",
        migrations=(_migrate_version_1,),
        max_bytes=50_000_000,
        advice="Give a directory that `lymphplanner fit` wrote.",
    ),
    payload_name=SAMPLES_FILE,
    max_payload_bytes=50_000_000,
    get_payload_sha256=lambda manifest: manifest.samples_sha256,
)
