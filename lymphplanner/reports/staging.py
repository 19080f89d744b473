"""Render nodal staging scores and fits as text, JSON, CSV and plots."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lymphplanner.nodes.staging.analysis import StagingAnalysis
from lymphplanner.nodes.staging.model import (
    MAX_NODES,
    THRESHOLD,
    Interval,
    Method,
    Score,
    StagingModel,
)
from lymphplanner.nodes.staging.parameter_sets import PARAMETERS, write_staging_model
from lymphplanner.storage.results import stage_results
from lymphplanner.storage.tables import write_csv

_SURVIVAL = "survival.png"
RESULT_FILE_NAMES = (
    PARAMETERS,
    "report.txt",
    "report.json",
    "curves.csv",
    "curves.png",
    _SURVIVAL,
    *(f"{method}.json" for method in Method),
)
_TABULATED_NODES = 100


def format_score_lines(score: Score) -> list[str]:
    """Return the risks and required node counts of `score` as lines of text."""
    limit = f"{100 * score.threshold:g} %"
    return [
        f"Occult risk (disease, though {score.examined} nodes are negative): "
        f"{_format_percent(score.occult_risk, score.occult_risk_interval)}",
        f"Nodal staging score (1 - occult risk): {_format_percent(score.nodal_staging_score)}",
        f"Nodes needed for an occult risk below {limit}: {_format_required_count(score)}",
        f"Missed given disease (all {score.examined} negative, though there is disease): "
        f"{_format_percent(score.missed_given_disease, score.missed_given_disease_interval)}",
        f"Nodes needed to bring that below {limit}: "
        f"{_format_node_count(score.nodes_needed_given_disease)}",
    ]


class StagingFit(StagingAnalysis):
    """A `StagingAnalysis` with its renderings as text, JSON and files."""

    def as_text(self) -> str:
        lines = [*_format_model_lines(self.model, self.threshold), self.model.caution]
        lines.append(str(self.yield_check))
        for method, fit in self.fits.items():
            if isinstance(fit, str):
                lines += ["", f"For comparison, the {method} fit fails. {fit}"]
            elif method is not self.method:
                lines += ["", "For comparison:", *_format_model_lines(fit, self.threshold)]
                lines.append(fit.caution)
        if self.survival:
            lines += ["", "Survival of node-negative patients by quartile of the score (log-rank):"]
        for comparison in self.survival:
            patients = sum(quartile.patients for quartile in comparison.quartiles)
            lines.append(
                f"  {comparison.stage}: {patients:,} patients, p = {comparison.p_value:.2g}"
            )
        return "\n".join([*lines, *self.notes])

    def as_json(self) -> dict[str, Any]:
        def serialise_model(model: StagingModel) -> dict[str, Any]:
            scores = {
                s.name: asdict(self._score_median_count(model, s.name)) for s in model.usable_stages
            }
            stages = {
                stage.name: {**asdict(stage), "at_median": scores.get(stage.name)}
                for stage in model.stages
            }
            return {"description": model.description, **asdict(model.spread), "stages": stages}

        fits: dict[str, Any] = {}
        for method, fit in self.fits.items():
            fits[method.value] = None if isinstance(fit, str) else serialise_model(fit)
            fits[f"{method}_problem"] = fit if isinstance(fit, str) else None
        return {
            "format": 1,
            **serialise_model(self.model),
            "method": self.method.value,
            **fits,
            "yield_check": asdict(self.yield_check),
            "log_rank": {
                comparison.stage: {
                    "chi_square": comparison.chi_square,
                    "p_value": comparison.p_value,
                }
                for comparison in self.survival
            },
            "notes": self.notes,
        }

    def write(self, output_directory: Path, *, overwrite: bool = False) -> None:
        """Atomically write the parameters, report and plots to `output_directory`.

        Raises `OutputError` if writing fails, or if a file exists and `overwrite` is false.
        """
        from lymphplanner.reports.staging_plots import plot_staging_curves, plot_survival

        with stage_results(output_directory, RESULT_FILE_NAMES, overwrite=overwrite) as stage:
            write_staging_model(stage / PARAMETERS, self.model)
            (stage / "report.txt").write_text(f"{self.as_text()}\n", encoding="utf-8")
            (stage / "report.json").write_text(json.dumps(self.as_json(), indent=1) + "\n")
            write_csv(stage / "curves.csv", _iterate_curve_rows(self.model))
            plot_staging_curves(self.model, self.threshold).savefig(stage / "curves.png", dpi=110)
            if self.survival:
                plot_survival(self.survival).savefig(stage / _SURVIVAL, dpi=110)
            for method, fit in self.fits.items():
                if isinstance(fit, StagingModel):
                    write_staging_model(stage / f"{method}.json", fit)

    def _score_median_count(self, model: StagingModel, stage: str) -> Score:
        return model.score(
            stage, round(model.get_stage(stage).median_examined or 0), self.threshold
        )


def fit_table(
    path: Path, *, threshold: float = THRESHOLD, method: Method | str = Method.TRUNCATED
) -> StagingFit:
    """Fit the CSV or xlsx file at `path` by `method`, and by the other one for comparison.

    `threshold` is the risk (0-1) at which required node counts are reported. Raises `InputError` if
    the table is invalid or the fit by `method` fails.
    """
    return StagingFit.from_table(Path(path), threshold, Method(method))


def _format_model_lines(model: StagingModel, threshold: float) -> Iterator[str]:
    row = "{:<6}{:>9}  {:<10}{:<24}{:<8}{:<24}{}"
    limit, required_count = (
        f"{100 * threshold:g} %",
        model.compute_miss_curve().find_required_count(threshold),
    )
    yield model.description
    yield f"{model.spread} (95 % intervals)"
    yield f"Missed given disease falls below {limit} at {_format_node_count(required_count)} nodes."
    yield row.format("", "", "observed", "corrected", "median", "occult risk", "nodes needed")
    yield row.format("", "patients", "positive", "prevalence", "nodes", "there", f"for {limit}")
    for stage in model.stages:
        start = stage.name, f"{stage.patients or 0:,}", _format_percent(stage.observed or 0)
        if stage.prevalence is None:
            yield "{:<6}{:>9}  {:<10}No figure. {}".format(*start, stage.problem)
            continue
        score = model.score(stage.name, round(stage.median_examined or 0), threshold)
        corrected = _format_percent(
            stage.prevalence, model.compute_occult_curve(stage.name).get_interval(0)
        )
        risk = _format_percent(score.occult_risk, score.occult_risk_interval)
        yield row.format(*start, corrected, score.examined, risk, _format_required_count(score))


def _iterate_curve_rows(model: StagingModel) -> Iterator[list[object]]:
    curves = {"missed_given_disease": model.compute_miss_curve()}
    curves |= {
        f"occult_risk_{s.name}": model.compute_occult_curve(s.name) for s in model.usable_stages
    }
    columns = {
        f"{name}{end}": values
        for name, curve in curves.items()
        for end, values in zip(
            ("", "_low", "_high"), (curve.values, *(curve.band or ())), strict=False
        )
    }
    yield ["examined", *columns]
    for nodes in range(_TABULATED_NODES + 1):
        yield [nodes, *(round(float(values[nodes]), 6) for values in columns.values())]


def _format_percent(value: float, interval: Interval | None = None) -> str:
    bounds = f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else ""
    return f"{100 * value:.2f} %{bounds}" if value >= 5e-5 or value == 0 else f"<0.01 %{bounds}"


def _format_required_count(score: Score) -> str:
    bounds = score.nodes_needed_interval
    interval = (
        f" ({_format_node_count(bounds[0])} to {_format_node_count(bounds[1])})" if bounds else ""
    )
    return f"{_format_node_count(score.nodes_needed)}{interval}"


def _format_node_count(count: int | None) -> str:
    return f"over {MAX_NODES}" if count is None else str(count)
