"""Schemas of the staging parameter sets."""

from typing import Self

from lymphplanner.nodes.staging.model import BetaBinomial, Stage, StagingModel
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

type _MatrixRow = tuple[float, float, float]


class StoredBetaBinomial(Schema, frozen=True):
    alpha: float
    beta: float
    alpha_interval: tuple[float, float] | None
    beta_interval: tuple[float, float] | None

    @classmethod
    def from_value(cls, distribution: BetaBinomial) -> Self:
        return cls(
            alpha=distribution.alpha,
            beta=distribution.beta,
            alpha_interval=distribution.alpha_interval,
            beta_interval=distribution.beta_interval,
        )

    def to_value(self) -> BetaBinomial:
        return BetaBinomial(
            alpha=self.alpha,
            beta=self.beta,
            alpha_interval=self.alpha_interval,
            beta_interval=self.beta_interval,
        )


class StoredStage(Schema, frozen=True):
    name: str
    prevalence: float | None
    problem: str
    patients: int | None
    observed: float | None
    median_examined: float | None
    covariance: tuple[_MatrixRow, _MatrixRow, _MatrixRow] | None

    @classmethod
    def from_value(cls, stage: Stage) -> Self:
        return cls(
            name=stage.name,
            prevalence=stage.prevalence,
            problem=stage.problem,
            patients=stage.patients,
            observed=stage.observed,
            median_examined=stage.median_examined,
            covariance=stage.covariance,
        )

    def to_value(self) -> Stage:
        return Stage(
            name=self.name,
            prevalence=self.prevalence,
            problem=self.problem,
            patients=self.patients,
            observed=self.observed,
            median_examined=self.median_examined,
            covariance=self.covariance,
        )


class StoredStagingModel(Schema, frozen=True):
    name: str
    description: str
    spread: StoredBetaBinomial
    stages: tuple[StoredStage, ...]
    caution: str
    credit: str
    licence: str

    @classmethod
    def from_value(cls, model: StagingModel) -> Self:
        return cls(
            name=model.name,
            description=model.description,
            spread=StoredBetaBinomial.from_value(model.spread),
            stages=tuple(map(StoredStage.from_value, model.stages)),
            caution=model.caution,
            credit=model.credit,
            licence=model.licence,
        )

    def to_value(self) -> StagingModel:
        return StagingModel(
            name=self.name,
            description=self.description,
            spread=self.spread.to_value(),
            stages=tuple(stage.to_value() for stage in self.stages),
            caution=self.caution,
            credit=self.credit,
            licence=self.licence,
        )


class StoredLevelParameters(Schema, frozen=True):
    spread: StoredBetaBinomial
    involved: int
    median_examined: float


class StoredNeckLevels(Schema, frozen=True):
    description: str
    credit: str
    licence: str
    levels: dict[str, StoredLevelParameters]


STAGING_FORMAT = JsonFormat(
    schema=StoredStagingModel,
    noun="staging parameter set",
    tag="lymphplanner-staging-parameter-set",
    advice="Give a directory that `lymphplanner nss fit` wrote.",
)
NECK_FORMAT = JsonFormat(
    schema=StoredNeckLevels,
    noun="neck level parameter set",
    tag="lymphplanner-neck-level-parameter-set",
    advice="Reinstall the application.",
)
