"""Model variants (structure, pooling, accuracy method) and the candidates for model selection."""

from dataclasses import dataclass
from enum import Enum

from lymphplanner.errors import InputError
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.spread import ModelKind, SpreadModel

MAX_COMPONENTS = 6


class Pooling(Enum):
    """How spread parameters are shared between subsites."""

    SITE = "site"
    """One model per site group, with a separate one for the glottis."""
    SUBSITE = "subsite"
    """One model per subsite, shrunk towards that of its site group."""
    MIXTURE = "mixture"
    """A few shared models, which each subsite mixes in its own proportions."""


class AccuracyMethod(Enum):
    """The method of estimating imaging accuracy."""

    LITERATURE = "literature"
    COUNTED = "counted"
    """Sensitivity and specificity counted per level and side among dissected levels."""
    FITTED = "fitted"
    """Sensitivity and specificity fitted to the likelihood of pathology given imaging."""
    NEARBY = "nearby"
    """`FITTED`, plus the background rates `neighbour`, `same_side` and `own_call`."""
    BACKGROUND = "background"
    """`NEARBY`, plus a constant background rate."""
    PROPORTIONAL = "proportional"
    """`NEARBY`, plus a rate proportional to the probability of spread to that side."""


_EVOLVING = SpreadModel(ModelKind.EVOLVING_MIDLINE)
_FIXED = SpreadModel(ModelKind.FIXED_MIDLINE, by_t_category=True)


@dataclass(frozen=True)
class SpreadConfiguration:
    """The configuration of fit stage 1: model structure, pooling and training labels."""

    model: SpreadModel = _EVOLVING
    pooling: Pooling = Pooling.SUBSITE
    components: int = 4
    """The component count; used only with `Pooling.MIXTURE`."""
    noisy: bool = False
    """Train on every modality with its published accuracy, instead of their consensus."""

    def __post_init__(self) -> None:
        if not 2 <= self.components <= MAX_COMPONENTS:
            raise InputError(f"components must be 2 to {MAX_COMPONENTS}; got {self.components}.")

    def __str__(self) -> str:
        model, mixture = self.model, f"mixture of {self.components}"
        words = [
            mixture if self.pooling is Pooling.MIXTURE else f"per {self.pooling.value}",
            model.kind.value.replace("-midline", " midline"),
            *["three states"] * model.three_states,
            *["four T categories"] * model.by_t_category,
            *["noisy training"] * self.noisy,
        ]
        return ", ".join(words)


@dataclass(frozen=True)
class Variant:
    spread: SpreadConfiguration = SpreadConfiguration()
    learning: AccuracyMethod = AccuracyMethod.PROPORTIONAL
    cross_fitted: bool = False
    """Fit the accuracy to out-of-fold predictions of the spread model."""
    averaged: bool = False
    """With `cross_fitted`, give in-sample predictions the same weight as out-of-fold ones."""
    covariates: tuple[Covariate, ...] = ()
    """The covariates whose odds ratios are fitted together with the accuracy."""

    def __str__(self) -> str:
        learning = self.learning if self.fits_accuracy else AccuracyMethod.LITERATURE
        text = f"{self.spread}; {learning.value} accuracy{', cross-fitted' * self.cross_fitted}"
        text += " and in-sample" * (self.cross_fitted and self.averaged)
        return "; ".join((text, *(each.value for each in self.covariates)))

    @property
    def fits_accuracy(self) -> bool:
        """Whether accuracy is fitted; a three-state model always uses the published values."""
        return self.learning is not AccuracyMethod.LITERATURE and not self.spread.model.three_states


DEFAULT_VARIANT = Variant()
"""The published two-sided structure, which can be fitted to a single subsite."""

BUNDLED_VARIANT = Variant(
    SpreadConfiguration(_FIXED, Pooling.MIXTURE),
    cross_fitted=True,
    averaged=True,
    covariates=(Covariate.N3,),
)
"""The structure of the bundled model."""

_SPREADS = tuple(
    SpreadConfiguration(model, pooling)
    for pooling in (Pooling.SUBSITE, Pooling.MIXTURE)
    for model in (_EVOLVING, _FIXED)
)

_LEARNED = (
    AccuracyMethod.COUNTED,
    AccuracyMethod.FITTED,
    AccuracyMethod.NEARBY,
    AccuracyMethod.PROPORTIONAL,
)
CANDIDATES = (
    *(Variant(spread, learning) for spread in _SPREADS for learning in _LEARNED),
    *(Variant(spread, AccuracyMethod.PROPORTIONAL, cross_fitted=True) for spread in _SPREADS),
)
"""The search space of `fit --choose`. `AccuracyMethod.BACKGROUND` is excluded: its constant rate is
estimated from dissected necks only, and gives a T1 N0 glottic tumour a joint risk above 10 %."""
