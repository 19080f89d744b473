"""Cross-validation of risk models, and nested cross-validation for variant selection."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.accuracy import ImagingAccuracy
from lymphplanner.risk.accuracy_fit import AccuracyGroup, can_fit_accuracy, fit_accuracy
from lymphplanner.risk.calibration import (
    Calibration,
    compute_calibration,
    compute_log_loss,
    count_failed_criteria,
)
from lymphplanner.risk.cohort import Cohort, Strings
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.prediction import predict_occult_risks
from lymphplanner.risk.spread import LEVELS, SIDES, Booleans, Floats
from lymphplanner.risk.spread_fit import build_training_likelihood, fit_spread
from lymphplanner.risk.variants import SpreadConfiguration, Variant

MAX_CENTRES = 12
"""Above this count, three random folds replace leave-one-centre-out to limit the run time."""
BY_CENTRE = "Leaving out one centre at a time"

FallbackLoader = Callable[[], PosteriorSamples]


@dataclass(frozen=True)
class Predictions:
    """Predicted risks for a cohort; NaN marks a missing prediction."""

    risks: Floats
    """`[side, level, patient]`, on the axes of the cohort."""
    any_involved: Floats
    """`[patient]`: the joint risk of that patient's evaluable levels."""

    @staticmethod
    def create_empty(cohort: Cohort) -> Predictions:
        return Predictions(
            np.full(cohort.imaging_calls.shape, np.nan), np.full(len(cohort), np.nan)
        )

    @staticmethod
    def from_model(fitted: PosteriorSamples, cohort: Cohort, patient_mask: Booleans) -> Predictions:
        """Apply `fitted` to the evaluable patients of `cohort` in `patient_mask`.

        Patients whose subsite the model does not cover remain NaN.
        """
        result = Predictions.create_empty(cohort)
        known = np.isin(cohort.subsite, list(fitted.weights))
        patient_mask = patient_mask & known & cohort.evaluable_mask.any(axis=(0, 1))
        if patient_mask.any():
            model = fitted.model
            levels = [LEVELS.index(name) for name in model.graph.levels]
            index = np.ix_(
                np.arange(model.side_count), np.array(levels), np.flatnonzero(patient_mask)
            )
            result.risks[index], result.any_involved[patient_mask] = predict_occult_risks(
                fitted, cohort.select_patients(patient_mask)
            )
        return result

    def merge_with(self, other: Predictions) -> Predictions:
        return Predictions(
            np.fmax(self.risks, other.risks), np.fmax(self.any_involved, other.any_involved)
        )

    def get_scored_mask(self, cohort: Cohort) -> Booleans:
        return cohort.evaluable_mask & ~np.isnan(self.risks)

    def compute_log_loss(self, cohort: Cohort) -> float:
        scored = self.get_scored_mask(cohort)
        return (
            compute_log_loss(self.risks[scored], cohort.pathology_calls[scored])
            if scored.any()
            else np.inf
        )

    def compute_ranking_key(self, cohort: Cohort) -> tuple[float, float]:
        """Return (failed calibration criteria, log loss) on `cohort`; lower is better.

        Log loss alone is dominated by high-risk levels, which are treated in any case.
        """
        scored = self.get_scored_mask(cohort)
        if not scored.any():
            return np.inf, np.inf
        return count_failed_criteria(
            self.risks[scored], cohort.pathology_calls[scored]
        ), self.compute_log_loss(cohort)

    def compute_calibration(self, cohort: Cohort, method: str) -> Calibration | None:
        scored = self.get_scored_mask(cohort)
        if not scored.any():
            return None
        side, level, patient = np.nonzero(scored)
        names = np.array([[f"{s} {name}" for name in LEVELS] for s in SIDES])
        return compute_calibration(
            method,
            self.risks[scored],
            cohort.pathology_calls[scored],
            patient=patient,
            level=names[side, level],
            centre=cohort.centre[patient],
        )


def assign_stratified_folds(cohort: Cohort, seed: int) -> Strings:
    """Return a fold name per patient of `cohort`: three folds by `seed`, stratified by subsite."""
    order = np.lexsort((np.random.default_rng(seed).random(len(cohort)), cohort.subsite))
    return np.array(["third 1", "third 2", "third 3"])[np.argsort(order) % 3]


class CrossValidator:
    """Cross-validates posterior modes over the folds of a cohort, and caches each fit."""

    def __init__(
        self, cohort: Cohort, folds: Strings, method: str, fallback: FallbackLoader | None = None
    ):
        """`folds` names each patient's fold, and `method` describes the scheme in reports.

        `fallback` loads the model whose accuracy is used if the training folds lack pathology.
        """
        self.cohort, self.folds, self.method = cohort, folds, method
        self._fallback = fallback
        self._spreads: dict[tuple[SpreadConfiguration, frozenset[str]], PosteriorSamples] = {}
        self._fits: dict[tuple[Variant, frozenset[str]], PosteriorSamples] = {}
        self.evaluable_folds: list[str] = np.unique(
            folds[cohort.evaluable_mask.any(axis=(0, 1))]
        ).tolist()
        """The names of the folds with at least one dissected imaging-negative level."""

    @staticmethod
    def from_cohort(
        cohort: Cohort, seed: int = 0, fallback: FallbackLoader | None = None
    ) -> CrossValidator:
        """Split `cohort` by centre, or into three random folds determined by `seed`.

        Splitting by centre requires two evaluable centres and at most `MAX_CENTRES` in total.
        """
        study = CrossValidator(cohort, cohort.centre, BY_CENTRE, fallback)
        if len(study.evaluable_folds) >= 2 and len(set(cohort.centre.tolist())) <= MAX_CENTRES:
            return study
        return CrossValidator(
            cohort, assign_stratified_folds(cohort, seed), "Three-fold cross-validation", fallback
        )

    def fit_spread(
        self, spread: SpreadConfiguration, excluded_folds: Iterable[str]
    ) -> PosteriorSamples:
        """Return the posterior mode of `spread`, fitted without `excluded_folds`."""
        key = (spread, frozenset(excluded_folds))
        if key not in self._spreads:
            self._spreads[key] = fit_spread(self._select_training_patients(key[1]), spread)[0]
        return self._spreads[key]

    def fit_variant(self, variant: Variant, excluded_folds: Iterable[str]) -> PosteriorSamples:
        """Return the spread and accuracy of `variant`, fitted without `excluded_folds`."""
        key = (variant, frozenset(excluded_folds))
        if key not in self._fits:
            fitted, training = (
                self.fit_spread(variant.spread, key[1]),
                self._select_training_patients(key[1]),
            )
            accuracy = None
            log_odds_ratios: dict[Covariate, Floats] = {}
            if variant.fits_accuracy and can_fit_accuracy(training, fitted.model):
                accuracy, _, log_odds_ratios = fit_accuracy(
                    self.get_accuracy_groups(variant, key[1]),
                    variant.learning,
                    covariates=variant.covariates,
                )
            elif variant.fits_accuracy and self._fallback is not None:
                accuracy = transfer_accuracy(self._fallback().to_point_estimate(), fitted)
            self._fits[key] = replace(fitted, accuracy=accuracy, log_odds_ratios=log_odds_ratios)
        return self._fits[key]

    def get_accuracy_groups(
        self, variant: Variant, excluded_folds: Iterable[str]
    ) -> list[AccuracyGroup]:
        """Return the spread models and their patients, for fitting the accuracy of `variant`.

        `excluded_folds` are omitted from both the models and the patients.
        """
        excluded = frozenset(excluded_folds)
        in_sample = AccuracyGroup(
            self.fit_spread(variant.spread, excluded), self._select_training_patients(excluded)
        )
        if not variant.cross_fitted or len(set(self.folds.tolist()) - excluded) < 2:
            return [in_sample]
        weight = 0.5 if variant.averaged else 1.0
        groups = [
            AccuracyGroup(
                self.fit_spread(variant.spread, excluded | {fold}),
                self.cohort.select_patients(self.folds == fold),
                weight,
            )
            for fold in self.evaluable_folds
            if fold not in excluded
        ]
        return groups + [in_sample._replace(weight=weight)] * variant.averaged

    def predict_held_out(
        self, variant: Variant, outer_fold: str | None = None, progress: Progress = ignore_progress
    ) -> Predictions:
        """Predict each fold by fitting `variant` to the others, omitting `outer_fold` entirely."""
        result = Predictions.create_empty(self.cohort)
        for index, fold in enumerate(self.evaluable_folds):
            progress(index / len(self.evaluable_folds), "Predicting held-out patients")
            if fold != outer_fold:
                fitted = self.fit_variant(variant, {fold, outer_fold or fold})
                result = result.merge_with(
                    Predictions.from_model(fitted, self.cohort, self.folds == fold)
                )
        return result

    def select_variant(
        self, candidates: Sequence[Variant], progress: Progress = ignore_progress
    ) -> VariantSelection:
        """Select the best of `candidates`, and evaluate the selection by nested cross-validation.

        Raises `InputError` if fewer than three folds are evaluable.
        """
        if len(self.evaluable_folds) < 3:
            cause = "Choosing a variant needs imaging and pathology in at least three folds."
            raise InputError(cause, advice="Fit one variant instead.")
        ranks: dict[str | None, dict[Variant, tuple[float, float]]] = {}
        for outer, outer_fold in enumerate([None, *self.evaluable_folds]):
            ranks[outer_fold] = {}
            for index, variant in enumerate(candidates):
                done = (outer + index / len(candidates)) / (len(self.evaluable_folds) + 1)
                progress(
                    done, f"Comparing variants{f' without {outer_fold}' if outer_fold else ''}"
                )
                ranks[outer_fold][variant] = self.predict_held_out(
                    variant, outer_fold
                ).compute_ranking_key(self.cohort)
        best = {
            outer_fold: min(scores, key=scores.__getitem__) for outer_fold, scores in ranks.items()
        }
        nested = Predictions.create_empty(self.cohort)
        for fold in self.evaluable_folds:
            fitted = self.fit_variant(best[fold], {fold})
            nested = nested.merge_with(
                Predictions.from_model(fitted, self.cohort, self.folds == fold)
            )
        return VariantSelection(best[None], {f: best[f] for f in self.evaluable_folds}, nested)

    def compute_held_out_log_likelihood(
        self, spread: SpreadConfiguration, progress: Progress = ignore_progress
    ) -> Floats:
        """Return each patient's held-out log P(findings | tumour, midline state) under `spread`."""
        result = np.full(len(self.cohort), np.nan)
        folds = np.unique(self.folds).tolist()
        for index, fold in enumerate(folds):
            progress(index / len(folds), "Scoring held-out patients")
            fitted = self.fit_spread(spread, {fold})
            test_mask = (self.folds == fold) & np.isin(self.cohort.subsite, list(fitted.weights))
            if test_mask.any():
                result[test_mask] = _compute_log_likelihoods(
                    fitted, self.cohort.select_patients(test_mask), spread
                )
        return result

    def _select_training_patients(self, excluded_folds: frozenset[str]) -> Cohort:
        return self.cohort.select_patients(~np.isin(self.folds, list(excluded_folds)))


@dataclass(frozen=True)
class VariantSelection:
    best: Variant
    best_by_fold: dict[str, Variant]
    """For each outer fold, the candidate selected by inner cross-validation on the other folds."""
    nested: Predictions
    """Each outer fold's predictions by its selected candidate."""


def transfer_accuracy(
    fallback: PosteriorSamples, fitted: PosteriorSamples
) -> ImagingAccuracy | None:
    """Return the accuracy of `fallback`, adapted to the levels and sample count of `fitted`."""
    if fallback.accuracy is None:
        return None
    levels = [fallback.model.graph.levels.index(name) for name in fitted.model.graph.levels]
    stack = fallback.accuracy.to_array()[:, : fitted.model.side_count, levels]
    return ImagingAccuracy(*stack[..., np.arange(fitted.parameters.shape[-1]) % stack.shape[-1]])


def _compute_log_likelihoods(
    fitted: PosteriorSamples, cohort: Cohort, spread: SpreadConfiguration
) -> Floats:
    weights = np.array([fitted.weights[code][:, 0] for code in cohort.subsite])
    unassessed_cohort = replace(
        cohort, calls={"pathology": np.full(cohort.imaging_calls.shape, np.nan)}
    )
    logs = []
    for patients in (cohort, unassessed_cohort):
        likelihood = build_training_likelihood(patients, spread)
        by_case = likelihood.compute_case_likelihoods(
            np.ascontiguousarray(fitted.parameters[..., 0].T)
        )
        logs.append(np.log((weights * by_case[likelihood.case_of_patient]).sum(axis=1)))
    return logs[0] - logs[1]
