"""Schema of a node classifier's manifest."""

from typing import Self

from lymphplanner.nodes.evaluation import IntervalEstimate, Performance
from lymphplanner.nodes.radiomics.settings import StoredFeatureSettings
from lymphplanner.storage.bundles import BundleFormat
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

WEIGHTS_FILE = "weights.npz"


class StoredEstimate(Schema, frozen=True):
    value: float
    low: float
    high: float

    @classmethod
    def from_value(cls, estimate: IntervalEstimate) -> Self:
        return cls(value=estimate.value, low=estimate.low, high=estimate.high)

    def to_value(self) -> IntervalEstimate:
        return IntervalEstimate(value=self.value, low=self.low, high=self.high)


class StoredPerformance(Schema, frozen=True):
    metastatic: int
    benign: int
    auc: StoredEstimate | None
    sensitivity: StoredEstimate | None
    specificity: StoredEstimate | None
    brier: float

    @classmethod
    def from_value(cls, metrics: Performance) -> Self:
        encode_estimate = StoredEstimate.from_value
        return cls(
            metastatic=metrics.metastatic,
            benign=metrics.benign,
            auc=encode_estimate(metrics.auc) if metrics.auc else None,
            sensitivity=encode_estimate(metrics.sensitivity) if metrics.sensitivity else None,
            specificity=encode_estimate(metrics.specificity) if metrics.specificity else None,
            brier=metrics.brier,
        )

    def to_value(self) -> Performance:
        return Performance(
            metastatic=self.metastatic,
            benign=self.benign,
            auc=self.auc.to_value() if self.auc else None,
            sensitivity=self.sensitivity.to_value() if self.sensitivity else None,
            specificity=self.specificity.to_value() if self.specificity else None,
            brier=self.brier,
        )


class StoredCombination(Schema, frozen=True):
    weights: dict[str, float]
    intercept: float
    threshold: float
    held_out: StoredPerformance | None


class ClassifierManifest(Schema, frozen=True):
    name: str
    description: str
    neck: bool
    settings: StoredFeatureSettings | None
    combinations: tuple[StoredCombination, ...]
    features: dict[str, tuple[str, ...]]
    weights_sha256: str


CLASSIFIER_BUNDLE = BundleFormat(
    manifest_format=JsonFormat(
        schema=ClassifierManifest,
        noun="node classifier",
        tag="lymphplanner-node-classifier",
        max_bytes=20_000_000,
        advice="Give a directory that `lymphplanner nodes train` wrote.",
    ),
    payload_name=WEIGHTS_FILE,
    max_payload_bytes=20_000_000,
    get_payload_sha256=lambda manifest: manifest.weights_sha256,
)
