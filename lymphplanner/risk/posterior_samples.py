"""Posterior samples of each component's parameters and of each subsite's mixture weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lymphplanner.risk.accuracy import ImagingAccuracy
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.markov_chain import Evolution, compute_evolution
from lymphplanner.risk.posterior import Prior
from lymphplanner.risk.spread import Floats, Midline, SpreadModel
from lymphplanner.risk.sublevels import SublevelModel

_MAX_CACHED_SAMPLES = 2400
"""The cache limit over all components; each sample of a two-sided model occupies 17 kB."""


@dataclass(frozen=True, eq=False)
class PosteriorSamples:
    """The common representation of a mixture, a per-site model and a per-subsite model.

    In the last two, each subsite's weight vector is one-hot. A point estimate has one sample.
    """

    model: SpreadModel
    components: tuple[str, ...]
    parameters: Floats
    """`[component, parameter, sample]`."""
    weights: Mapping[str, Floats]
    """By subsite code: `[component, sample]`."""
    accuracy: ImagingAccuracy | None = None
    """None means the published accuracy."""
    log_odds_ratios: Mapping[Covariate, Floats] = field(default_factory=dict)
    """By covariate: `[side, sample]`."""
    sublevels: SublevelModel = field(default_factory=lambda: SublevelModel({}))
    crossing: Mapping[str, Floats] = field(default_factory=dict)
    """By subsite code: the frequency of midline crossing, `[T category, sample]`."""
    _evolutions: dict[int, Evolution] = field(default_factory=dict, init=False, repr=False)
    _last_prior: dict[tuple[str, int, Midline], Prior] = field(
        default_factory=dict, init=False, repr=False
    )

    def get_prior(self, subsite: str, t_category: int, midline: Midline) -> Prior:
        """Return the prior over neck states for `subsite`, `t_category` (0-4) and `midline`.

        The last result is cached, since findings change more often than the tumour.
        """
        key = (subsite, t_category, midline)
        prior = self._last_prior.get(key)
        if prior is None:
            weights = enumerate(self.weights[subsite])
            parts = [
                (self._get_evolution(index), weight) for index, weight in weights if weight.any()
            ]
            self._last_prior.clear()
            prior = self._last_prior[key] = Prior.from_components(
                self.model, parts, t_category, midline, self.get_crossing(subsite, t_category)
            )
        return prior

    def get_crossing(self, subsite: str, t_category: int) -> Floats | None:
        """Return the crossing frequency `[sample]` of `subsite` and `t_category`, if fitted."""
        return self.crossing[subsite][t_category] if subsite in self.crossing else None

    def compute_log_odds_ratio(self, indicators: Floats) -> Floats | None:
        """Return the covariates' effect `[side, batch]`, or None if the model has no covariate.

        `indicators` is `[covariate, patient]`; either the patients or the samples number one.
        """
        if not self.log_odds_ratios:
            return None
        return (np.array(list(self.log_odds_ratios.values())) * indicators[:, None]).sum(axis=0)

    def to_point_estimate(self) -> PosteriorSamples:
        """Return a single sample that holds the posterior mean of every parameter."""
        if self.parameters.shape[-1] == 1:
            return self
        accuracy = self.accuracy
        return PosteriorSamples(
            self.model,
            self.components,
            self.parameters.mean(axis=-1, keepdims=True),
            _average_samples(self.weights),
            accuracy and ImagingAccuracy(*accuracy.to_array().mean(axis=-1, keepdims=True)),
            _average_samples(self.log_odds_ratios),
            SublevelModel(_average_samples(self.sublevels.coefficients)),
            _average_samples(self.crossing),
        )

    def _get_evolution(self, component: int) -> Evolution:
        evolution = self._evolutions.get(component)
        if evolution is None:
            if len(self._evolutions) * self.parameters.shape[-1] >= _MAX_CACHED_SAMPLES:
                self._evolutions.clear()
            evolution = compute_evolution(self.model, self.parameters[component])
            self._evolutions[component] = evolution
        return evolution


def _average_samples[K](samples: Mapping[K, Floats]) -> dict[K, Floats]:
    return {key: each.mean(axis=-1, keepdims=True) for key, each in samples.items()}
