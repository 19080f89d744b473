"""The `fit` and `validate` jobs: read cohort tables, fit or evaluate, and write the results."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lymphplanner.errors import OutputError
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.reports import risk_plots
from lymphplanner.reports.risk_validation import ValidationReport
from lymphplanner.risk import diagnostics, fitting
from lymphplanner.risk.bundle import RiskModel, load_risk_model, write_risk_model
from lymphplanner.risk.bundle_schema import SAMPLES_FILE
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.inference import DEFAULT_SAMPLING, SamplingSettings
from lymphplanner.risk.spread import ModelKind
from lymphplanner.risk.variants import DEFAULT_VARIANT, Pooling, Variant
from lymphplanner.storage.atomic import validate_output_paths
from lymphplanner.storage.bundles import MANIFEST_FILE
from lymphplanner.storage.results import stage_results

_VALIDATION_JSON = "validation.json"
_VALIDATION_PLOTS = ("calibration.png", "prevalence.png")
_MODEL_PLOTS = ("corner.png", "transitions.png", "states.png", "risks.png", "weights.png")
_FIT_FILE_NAMES = (MANIFEST_FILE, SAMPLES_FILE, *_VALIDATION_PLOTS, *_MODEL_PLOTS)
_VALIDATION_FILE_NAMES = (_VALIDATION_JSON, *_VALIDATION_PLOTS)


def fit_cohorts(
    paths: Iterable[Path | str],
    output_directory: Path,
    *,
    variant: Variant | None = DEFAULT_VARIANT,
    name: str | None = None,
    sampling: SamplingSettings = DEFAULT_SAMPLING,
    plots: bool = True,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> ValidationReport:
    """Fit `variant` to the tables in `paths`; write a bundle atomically to `output_directory`.

    If `variant` is None, the best candidate is selected. `name` defaults to the directory's name,
    and `plots` adds diagnostic PNG files. Raises `InputError` for unusable tables,
    `ConvergenceError` after `sampling.max_steps`, and `OutputError` if a file exists and
    `overwrite` is false.
    """
    _check_output_paths(output_directory, _FIT_FILE_NAMES, overwrite)
    cohort = read_cohorts(paths, scale_progress(progress, 0, 0.02))
    validation = fitting.cross_validate(
        cohort, variant, sampling.seed, scale_progress(progress, 0.02, 0.2)
    )
    title = name or Path(output_directory).absolute().name
    model = fitting.fit_risk_model(validation, title, sampling, scale_progress(progress, 0.2, 0.85))
    figures: dict[str, Figure] = {}
    if plots:
        figures = _plot_validation(validation, sampling.seed, scale_progress(progress, 0.85, 0.9))
        figures |= _plot_model(model, validation, sampling, scale_progress(progress, 0.9, 0.93))
    with stage_results(output_directory, _FIT_FILE_NAMES, overwrite=overwrite) as staging_directory:
        write_risk_model(staging_directory, model)
        _save_figures(figures, staging_directory, scale_progress(progress, 0.93, 1))
    subject, patients = str(validation.variant), len(validation.study.cohort)
    saved = load_risk_model(output_directory)
    notes = tuple(model.record["notes"])
    return ValidationReport(subject, patients, model.calibration, None, notes, figures, saved)


def validate_cohorts(
    paths: Iterable[Path | str],
    output_directory: Path | None = None,
    *,
    variant: Variant | None = DEFAULT_VARIANT,
    model: RiskModel | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> ValidationReport:
    """Cross-validate `variant` on the tables in `paths`, or evaluate `model` on them if given.

    `seed` determines random folds. Results are written to `output_directory` unless it is None.
    Raises `InputError` for unusable tables, and `OutputError` if a file exists and `overwrite` is
    false.
    """
    if output_directory is not None:
        _check_output_paths(output_directory, _VALIDATION_FILE_NAMES, overwrite)
    cohort = read_cohorts(paths, scale_progress(progress, 0, 0.05))
    if model is not None:
        calibration = fitting.evaluate_model(model, cohort)
        figures = {"calibration": risk_plots.plot_calibration(calibration)}
        report = ValidationReport(model.name, len(cohort), calibration, None, cohort.notes, figures)
    else:
        result = fitting.cross_validate(cohort, variant, seed, scale_progress(progress, 0.05, 0.6))
        logs = result.study.compute_held_out_log_likelihood(
            result.variant.spread, scale_progress(progress, 0.6, 0.75)
        )
        report = ValidationReport(
            str(result.variant),
            len(result.study.cohort),
            result.calibration,
            float(np.nanmean(logs)) if np.isfinite(logs).any() else None,
            result.notes,
            _plot_validation(result, seed, scale_progress(progress, 0.75, 0.95)),
        )
    if output_directory is not None:
        with stage_results(
            output_directory, _VALIDATION_FILE_NAMES, overwrite=overwrite
        ) as staging_directory:
            (staging_directory / _VALIDATION_JSON).write_text(
                f"{report.format_json()}\n", encoding="utf-8"
            )
            _save_figures(report.figures, staging_directory, scale_progress(progress, 0.95, 1))
    return report


def _plot_validation(
    validation: fitting.Validation, seed: int, progress: Progress
) -> dict[str, Figure]:
    spread = validation.variant.spread
    prevalences = diagnostics.cross_validate_prevalence(
        validation.study.cohort, spread, seed, progress
    )
    figures = {"prevalence": risk_plots.plot_prevalence(spread.model, prevalences)}
    if validation.calibration is not None:
        figures["calibration"] = risk_plots.plot_calibration(validation.calibration)
    return figures


def _plot_model(
    model: RiskModel, validation: fitting.Validation, sampling: SamplingSettings, progress: Progress
) -> dict[str, Figure]:
    subsite = diagnostics.select_example_subsite(model, validation.study.cohort)
    figures, network = {"corner": risk_plots.plot_posterior_pairs(model, subsite)}, None
    if model.fitted.model.kind is not ModelKind.BAYESIAN_NETWORK:
        figures["transitions"] = risk_plots.plot_transition_matrix(model, subsite)
        figures["states"] = risk_plots.plot_state_evolution(model, subsite)
        network = diagnostics.fit_bayesian_network(
            model, validation.study.cohort, sampling, progress
        )
    figures["risks"] = risk_plots.plot_risk_histograms(model, subsite, network)
    if validation.variant.spread.pooling is Pooling.MIXTURE:
        figures["weights"] = risk_plots.plot_mixture_weights(model)
    return figures


def _check_output_paths(output_directory: Path, names: Iterable[str], overwrite: bool) -> None:
    if Path(output_directory).is_file():
        raise OutputError("This is a file, not a directory.", path=output_directory)
    validate_output_paths(*(Path(output_directory) / name for name in names), overwrite=overwrite)


def _save_figures(figures: dict[str, Figure], output_directory: Path, progress: Progress) -> None:
    for index, (stem, figure) in enumerate(figures.items()):
        progress(index / len(figures), "Drawing the plots")
        figure.savefig(output_directory / f"{stem}.png", dpi=110)
