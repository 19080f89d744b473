"""One patient's risk estimates, indexed by contoured level and anatomical side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from lymphplanner.anatomy.levels import ALL_LEVELS, Level
from lymphplanner.anatomy.tumour import Laterality, SiteGroup, Tumour
from lymphplanner.risk.accuracy import compute_evidence, select_best_published_accuracy
from lymphplanner.risk.covariates import Covariate, evaluate_covariates
from lymphplanner.risk.findings import Findings
from lymphplanner.risk.level_mapping import ModelLevel, has_sublevel_contours
from lymphplanner.risk.patient_calls import PatientCalls
from lymphplanner.risk.posterior import Posterior
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import Floats, Midline
from lymphplanner.risk.sublevels import PATTERNS, build_features

_UNMODELLED_INPUTS = ("node size", "number of nodes", "extranodal extension", "depth of invasion")
_IA = ModelLevel("Ia", None)


@dataclass(frozen=True)
class Estimate:
    """A probability (0-1): the posterior mean and its 95 % credible interval."""

    risk: float
    low: float
    high: float

    @staticmethod
    def from_samples(samples: Floats) -> Estimate:
        """Summarise the one-dimensional `samples` by their mean and 2.5 % and 97.5 % quantiles."""
        ordered = np.sort(samples)
        ranks = np.arange(len(ordered))
        low, high = np.interp((0.025 * ranks[-1], 0.975 * ranks[-1]), ranks, ordered)
        mean = float(ordered.mean())
        return Estimate(mean, min(float(low), mean), max(float(high), mean))


class Assessment:
    """The posterior risks for one tumour, conditioned on one set of findings."""

    def __init__(
        self,
        tumour: Tumour,
        findings: Findings,
        *,
        fitted: PosteriorSamples,
        patients: int,
        validated: Iterable[str],
        n_category: int | None = None,
    ) -> None:
        self.tumour = tumour
        self.findings = findings
        self.patients = patients
        """The number of training patients with this subsite."""
        self._validated = frozenset(validated)
        self._fitted = fitted
        self._midline = _get_midline_state(tumour)
        calls = PatientCalls(tumour, findings, fitted.model)
        self._levels_by_side = calls.levels_by_side
        self._indicators = evaluate_covariates(
            tuple(fitted.log_odds_ratios),
            {
                Covariate.N3: np.array([n_category], dtype=float),
                Covariate.P16: np.array([tumour.p16], dtype=float),
            },
            site_group=tumour.site.group.value,
            midline=self._midline,
            imaging=calls.all_calls,
        )
        self._patterns: dict[ModelLevel, Floats] = {}
        """By split level: P(pattern | the level is involved, findings) as `[pattern, sample]`."""
        self._posterior = self._compute_posterior(calls)
        samples = {
            level: level_samples
            for row, side_samples in zip(
                self._levels_by_side, self._posterior.compute_level_risks(), strict=True
            )
            for level, level_samples in zip(row, side_samples, strict=True)
        }
        self.model_levels: Mapping[ModelLevel, Estimate] = {
            level: Estimate.from_samples(level_samples) for level, level_samples in samples.items()
        }
        """The risk of each whole level, ipsilateral levels first."""
        self.sublevels: Mapping[ModelLevel, Estimate] = self._estimate_sublevels(samples)
        """The risk of each sublevel that the model distinguishes, such as Ia or L-IIb."""
        self.selectable_levels: Mapping[ModelLevel, Estimate] = self._estimate_selectable_levels()
        """The risks at the resolution of the contours: Ia and Ib apart, but IIa and IIb as II."""
        ascending_levels = sorted(self.selectable_levels.items(), key=lambda item: item[1].risk)
        self._model_level_by_contour = {
            contour: level for level, _ in ascending_levels for contour in level.contours
        }

    @property
    def crossing_probability(self) -> float | None:
        """The frequency of midline crossing that is averaged over.

        None if the crossing is stated, or if the model has no table of frequencies.
        """
        samples = self._fitted.get_crossing(self.tumour.site.subsite, self.tumour.t_category)
        is_stated = self._midline is not Midline.UNKNOWN
        return None if samples is None or is_stated else float(samples.mean())

    @property
    def applied_covariates(self) -> tuple[Covariate, ...]:
        """The covariates of the model that hold for this patient."""
        pairs = zip(self._fitted.log_odds_ratios, self._indicators[:, 0], strict=True)
        return tuple(covariate for covariate, indicator in pairs if indicator)

    @property
    def unused_inputs(self) -> tuple[str, ...]:
        """The names of the clinical inputs that no risk depends on."""
        names = [each.value for each in Covariate if each not in self._fitted.log_odds_ratios]
        if Covariate.N3 in self._fitted.log_odds_ratios:
            names.insert(0, "N category below N3")
        crossing = () if self._fitted.model.has_midline else ("midline crossing",)
        return (*_UNMODELLED_INPUTS, *names, *crossing)

    def level(self, level: Level) -> Estimate | None:
        """Return the risk of the contour `level`, or None if the model has none.

        A model without sublevels gives level V's risk to Va and Vb, and level I's to Ib. It gives
        Ia the higher of the two sides' level I in the oral cavity, and no risk elsewhere.
        """
        model_level = self._model_level_by_contour.get(level)
        return None if model_level is None else self.selectable_levels[model_level]

    def is_validated(self, level: Level) -> bool:
        """Return whether the risk of `level` is validated against pathology (never for VII)."""
        return (
            level in self._model_level_by_contour
            and self._model_level_by_contour[level].parent_name in self._validated
        )

    def residual(self, treated_levels: Iterable[Level]) -> Estimate:
        """Return the probability of any disease in `find_spared_levels(treated_levels)`."""
        return self._estimate_joint_risk(self.find_spared_levels(treated_levels))

    def find_spared_levels(self, treated_levels: Iterable[Level]) -> tuple[ModelLevel, ...]:
        """Return the `selectable_levels` with at least one contour outside `treated_levels`."""
        treated = frozenset(treated_levels)
        return tuple(level for level in self.selectable_levels if not level.contours <= treated)

    def find_unmodelled_levels(self, treated_levels: Iterable[Level]) -> tuple[Level, ...]:
        """Return the levels outside `treated_levels` that `residual` omits for lack of a model."""
        covered_levels = {*treated_levels, *self._model_level_by_contour}
        return tuple(level for level in ALL_LEVELS if level not in covered_levels)

    def _compute_posterior(self, calls: PatientCalls) -> Posterior:
        """Condition the prior on `calls`, and fill `_patterns`."""
        fitted, model, tumour = self._fitted, self._fitted.model, self.tumour
        by_state = calls.compute_direct_likelihoods(fitted.sublevels.coefficients)
        direct = np.repeat(by_state[:2, ..., None], fitted.parameters.shape[-1], axis=-1)
        for name in fitted.sublevels.coefficients:
            index = model.graph.levels.index(name)
            features = build_features(
                tumour.site.group.value,
                calls.imaging_calls,
                index,
                calls.encode_sublevel_imaging(index),
            )
            joint = fitted.sublevels.compute_pattern_probabilities(name, features[..., 0])
            joint = joint * by_state[1:, :, index, None]
            direct[1, :, index] = joint.sum(axis=0)
            patterns = joint / np.maximum(direct[1, :, index], 1e-300)
            for side, row in enumerate(self._levels_by_side):
                self._patterns[row[index]] = patterns[:, side]

        prior = fitted.get_prior(tumour.site.subsite, tumour.t_category, self._midline)
        evidence = compute_evidence(
            model,
            fitted.accuracy or select_best_published_accuracy(calls.scans, calls.imaging_calls),
            calls.imaging_calls,
            prior.side_involvement[: model.side_count],
            central=self._midline is Midline.CENTRAL and fitted.accuracy is not None,
            direct_likelihoods=direct,
            background_calls=calls.all_calls,
            log_odds_ratio=fitted.compute_log_odds_ratio(self._indicators),
        )
        return Posterior(model, prior, evidence)

    def _estimate_sublevels(self, samples: dict[ModelLevel, Floats]) -> dict[ModelLevel, Estimate]:
        estimates = {}
        for level in (level for level in samples if level in self._patterns):
            shares = PATTERNS.T @ self._patterns[level]
            for sublevel, share in zip(level.sublevels, shares, strict=True):
                # Level I of either side can involve Ia.
                estimates[sublevel] = (
                    self._estimate_joint_risk([_IA])
                    if sublevel == _IA
                    else Estimate.from_samples(samples[level] * share)
                )
        return estimates

    def _estimate_selectable_levels(self) -> dict[ModelLevel, Estimate]:
        estimates: dict[ModelLevel, Estimate] = {}
        for level, estimate in self.model_levels.items():
            if level in self._patterns and has_sublevel_contours(level.name):
                estimates |= {sublevel: self.sublevels[sublevel] for sublevel in level.sublevels}
            elif level.name == "I" and self.tumour.site.group is not SiteGroup.ORAL_CAVITY:
                estimates[level.sublevels[1]] = estimate
            else:
                estimates[level] = estimate
        return estimates

    def _estimate_joint_risk(self, region: Iterable[ModelLevel]) -> Estimate:
        """Return the probability of any disease in the levels and sublevels of `region`."""
        members = frozenset(region)
        model, sample_count = self._fitted.model, self._fitted.parameters.shape[-1]
        fractions = np.zeros((model.side_count, len(model.graph.levels), sample_count))
        for side, row in enumerate(self._levels_by_side):
            for index, level in enumerate(row):
                is_member = [sublevel in members for sublevel in level.sublevels]
                if level in self._patterns and sum(is_member) == 1:
                    fractions[side, index] = PATTERNS[:, is_member][:, 0] @ self._patterns[level]
                elif level in members or any(is_member):
                    fractions[side, index] = 1
        return Estimate.from_samples(self._posterior.compute_joint_risk(fractions))


def _get_midline_state(tumour: Tumour) -> Midline:
    if tumour.laterality is Laterality.CENTRAL:
        return Midline.CENTRAL
    crosses = tumour.crosses_midline
    return Midline.UNKNOWN if crosses is None else Midline(int(crosses))
