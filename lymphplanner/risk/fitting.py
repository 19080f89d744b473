"""Cross-validate and fit a risk model on a cohort, and evaluate an existing model."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lymphplanner import __version__
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.risk import lydata
from lymphplanner.risk.accuracy_fit import AccuracyGroup, can_fit_accuracy, fit_accuracy
from lymphplanner.risk.bundle import RiskModel, load_risk_model
from lymphplanner.risk.calibration import Calibration
from lymphplanner.risk.cohort import Cohort, select_model_levels
from lymphplanner.risk.inference import DEFAULT_SAMPLING, SamplingSettings
from lymphplanner.risk.spread import LEVELS, Graph, Midline, ModelKind
from lymphplanner.risk.spread_fit import fit_spread
from lymphplanner.risk.sublevel_fit import MIN_INVOLVED_LEVELS, fit_sublevels
from lymphplanner.risk.sublevels import SPLIT_LEVELS
from lymphplanner.risk.validation import (
    CrossValidator,
    Predictions,
    VariantSelection,
    transfer_accuracy,
)
from lymphplanner.risk.variants import CANDIDATES, DEFAULT_VARIANT, Variant

MIN_PATIENTS = 10
"""The minimum number of patients with data for a subsite, level or side to be modelled."""
MIN_DISSECTED = 30
"""The minimum number of dissected imaging-negative instances for a level to be validated."""


@dataclass(frozen=True)
class Validation:
    study: CrossValidator
    variant: Variant
    """The requested or selected variant, restricted to the terms that the cohort has data for."""
    calibration: Calibration | None
    """None if no imaging-negative level was dissected."""
    choice: VariantSelection | None
    notes: tuple[str, ...]


def cross_validate(
    cohort: Cohort,
    variant: Variant | None = DEFAULT_VARIANT,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Validation:
    """Cross-validate `variant` on `cohort`; if it is None, select among `CANDIDATES`.

    `seed` determines random folds. Raises `InputError` if the cohort has too little data.
    """
    notes = list(cohort.notes)
    cohort = _filter_cohort(cohort, notes)
    supported = _restrict_variant(variant or DEFAULT_VARIANT, cohort, notes)
    if variant is None and supported != DEFAULT_VARIANT:
        raise InputError(
            "The candidates need findings in every level of both sides.", advice=notes[-1]
        )
    learnable = can_fit_accuracy(cohort, supported.spread.model)
    if supported.fits_accuracy and not learnable:
        notes.append(
            "Too few patients have both imaging and pathology to learn the accuracy of imaging,"
            " so that of the bundled model is used."
        )
    validator = CrossValidator.from_cohort(cohort, seed, fallback=lambda: load_risk_model().fitted)
    if variant is not None:
        calibration = validator.predict_held_out(supported, progress=progress).compute_calibration(
            cohort, validator.method
        )
        return Validation(validator, supported, calibration, None, tuple(notes))

    selection = validator.select_variant(CANDIDATES, progress)
    method = f"{validator.method}, with the variant chosen without it"
    calibration = selection.nested.compute_calibration(cohort, method)
    selected_calibration = validator.predict_held_out(selection.best).compute_calibration(
        cohort, validator.method
    )
    if (
        calibration is not None
        and selected_calibration is not None
        and selected_calibration.low_risk is not None
    ):
        remark = (
            f"The variant in use gives {selected_calibration.overall.ratio:.2f}"
            f" and {selected_calibration.low_risk.ratio:.2f},"
            " but was chosen for those results."
        )
        calibration = replace(calibration, remark=remark)
    return Validation(validator, selection.best, calibration, selection, tuple(notes))


def evaluate_model(model: RiskModel, cohort: Cohort) -> Calibration:
    """Return the calibration of `model` against the pathology of `cohort`.

    Raises `InputError` if no covered patient has a dissected imaging-negative level.
    """
    training_hashes = {file["sha256"] for file in model.record.get("cohorts", ())}
    is_included = any(file.sha256 in training_hashes for file in cohort.files)
    kind = (
        "on its own training patients, so not a held-out test"
        if is_included
        else "on other patients"
    )
    method = f"{model.name} {kind}"
    covered = np.isin(cohort.subsite, list(model.patients))
    calibration = Predictions.from_model(model.fitted, cohort, covered).compute_calibration(
        cohort, method
    )
    if calibration is None:
        raise InputError(
            " ".join(["There is nothing to check the model against.", *cohort.notes]),
            advice="This requires patients of a covered subsite, with levels that were"
            " negative on imaging and then dissected.",
        )
    return calibration


def fit_risk_model(
    validation: Validation,
    name: str,
    sampling: SamplingSettings = DEFAULT_SAMPLING,
    progress: Progress = ignore_progress,
) -> RiskModel:
    """Sample the posterior of `validation.variant` on the whole cohort, as a model called `name`.

    Raises `ConvergenceError` if a chain does not converge within `sampling.max_steps`.
    """
    validator, variant = validation.study, validation.variant
    cohort, model = validator.cohort, variant.spread.model
    fitted, chains = fit_spread(cohort, variant.spread, sampling, scale_progress(progress, 0, 0.8))
    series = [name for file in cohort.files for name in file.series]
    credit = lydata.format_attribution(series) if series else ""
    dissected = select_model_levels(model, cohort.evaluable_mask).sum(axis=(0, 2))
    if not variant.fits_accuracy:
        accuracy, origin = None, "has its published accuracy"
    elif can_fit_accuracy(cohort, model):
        groups = (
            validator.get_accuracy_groups(variant, ())
            if variant.cross_fitted
            else [AccuracyGroup(fitted, cohort)]
        )
        accuracy, chain, log_odds_ratios = fit_accuracy(
            groups, variant.learning, sampling, scale_progress(progress, 0.8, 1), variant.covariates
        )
        fitted = replace(fitted, log_odds_ratios=log_odds_ratios)
        chains |= {} if chain is None else {"accuracy": chain}
        origin = "has the accuracy learned from their pathology"
    else:
        fallback = load_risk_model()
        accuracy, credit = transfer_accuracy(fallback.fitted, fitted), fallback.credit
        origin = "has the accuracy learned from lyDATA's pathology"

    sublevels, sublevel_chains = fit_sublevels(cohort, model, sampling)
    chains |= sublevel_chains
    notes = list(validation.notes)
    if unsplit := [
        level
        for level in SPLIT_LEVELS
        if level in model.graph.levels and level not in sublevels.coefficients
    ]:
        notes.append(
            f"These levels get no sublevel risks, since fewer than {MIN_INVOLVED_LEVELS} involved"
            f" ones have both sublevels dissected: {', '.join(unsplit)}."
        )

    centres = len(set(cohort.centre.tolist()))
    codes, counts = np.unique(cohort.subsite, return_counts=True)
    record: dict[str, Any] = {
        "made_by": f"lymphplanner {__version__}",
        "variant": str(variant),
        "sampling": asdict(sampling),
        "cohorts": [asdict(file) for file in cohort.files],
        "notes": notes,
        "chains": {
            key: {
                "steps": c.steps,
                "tau": round(c.autocorrelation_time, 1),
                "r_hat": round(c.r_hat, 3),
            }
            for key, c in chains.items()
        },
    }
    if validation.choice is not None:
        record["chosen_without"] = {
            fold: str(v) for fold, v in validation.choice.best_by_fold.items()
        }
    return RiskModel(
        name,
        f"A model of lymphatic spread ({variant.spread}), fitted to {len(cohort):,} patients"
        f" from {centres} centre{'s' * (centres > 1)}. Imaging {origin}.",
        replace(fitted, accuracy=accuracy, sublevels=sublevels),
        {str(c): int(n) for c, n in zip(codes, counts, strict=True) if n >= MIN_PATIENTS},
        tuple(np.array(model.graph.levels)[dissected >= MIN_DISSECTED].tolist()),
        validation.calibration,
        lydata.LICENCE if credit else "",
        credit,
        record,
    )


def _filter_cohort(cohort: Cohort, notes: list[str]) -> Cohort:
    """Return the patients with findings whose pooling group has a subsite of `MIN_PATIENTS`.

    Exclusions are appended to `notes`.
    """
    is_included = ~np.isnan(cohort.consensus_calls).all(axis=(0, 1))
    if not is_included.all():
        notes.append(f"Patients without any finding are left out: {(~is_included).sum()}.")
    codes, counts = np.unique(cohort.subsite[is_included], return_counts=True)
    in_large_subsite = np.isin(cohort.subsite, codes[counts >= MIN_PATIENTS])
    if not in_large_subsite.any():
        raise InputError(f"No subsite has the minimum of {MIN_PATIENTS} patients for a fit.")
    if (counts < MIN_PATIENTS).any():
        small_subsites = ", ".join(codes[counts < MIN_PATIENTS])
        notes.append(
            f"With fewer than {MIN_PATIENTS} patients, these get no model: {small_subsites}."
        )
    return cohort.select_patients(
        is_included & np.isin(cohort.pooling_group, cohort.pooling_group[in_large_subsite])
    )


def _restrict_variant(variant: Variant, cohort: Cohort, notes: list[str]) -> Variant:
    """Remove from `variant` the levels, side, midline terms and covariates that lack data.

    Their estimates would only reflect the prior. Removals are appended to `notes`.
    """
    assessed = ~np.isnan(cohort.consensus_calls)
    counts_by_group = [
        assessed[..., cohort.pooling_group == name].sum(axis=2)
        for name in set(cohort.pooling_group)
    ]
    ipsi, contra = (
        {name for name, count in zip(LEVELS, side, strict=True) if count >= MIN_PATIENTS}
        for side in np.min(counts_by_group, axis=0)
    )
    model = variant.spread.model
    kind, retained_levels = model.kind, ipsi & set(model.graph.levels)
    if model.side_count == 2 and retained_levels - {"VII"} <= contra:
        retained_levels &= contra
    elif model.side_count == 2:
        kind = ModelKind.ONE_SIDED
        notes.append("Too few findings cover the far side, so the model is one-sided.")
    states = np.bincount(cohort.midline, minlength=len(Midline))
    if replace(model, kind=kind).has_midline and states[:2].min() < MIN_PATIENTS:
        kind = ModelKind.TWO_SIDED
        notes.append(
            "Too few tumours are known to cross, or not to, so the midline is not modelled."
        )
    if not retained_levels:
        raise InputError(f"No level of the graph has findings in {MIN_PATIENTS} patients.")
    if removed_levels := [name for name in model.graph.levels if name not in retained_levels]:
        notes.append(
            f"Too few findings cover level {', '.join(removed_levels)}, which gets no risk."
        )
    graph = Graph(
        tuple(name for name in model.graph.levels if name in retained_levels),
        tuple(arc for arc in model.graph.arcs if set(arc) <= retained_levels),
    )
    is_evaluable = cohort.evaluable_mask.any(axis=(0, 1))
    patient_counts = cohort.evaluate_covariates(variant.covariates) @ is_evaluable
    covariates = []
    for covariate, count in zip(variant.covariates, patient_counts, strict=True):
        if count >= MIN_PATIENTS:
            covariates.append(covariate)
        else:
            notes.append(f"Too few operated patients inform the {covariate.value}: it is not used.")
    spread = replace(variant.spread, model=replace(model, kind=kind, graph=graph))
    return replace(variant, spread=spread, covariates=tuple(covariates))
