"""Output of an evaluation as CSV tables, text, and a PDF laid out by resources/evaluation.typ."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from lymphplanner import __version__
from lymphplanner.commissioning import plots
from lymphplanner.commissioning.contour_sources import DatasetSource, ModelSource
from lymphplanner.commissioning.evaluation import (
    REFERENCE_RGB,
    TEST_RGB,
    CaseResult,
    Evaluation,
    group_by_structure,
)
from lymphplanner.commissioning.scores import BORDERS, MISSED_HD95_MM, TOLERANCE_MM, Score
from lymphplanner.datasets.mapping import NameMapping, write_mapping
from lymphplanner.reports.pdf import write_pdf
from lymphplanner.reports.plan_figures import format_hex_colour
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.storage.tables import write_csv

SCORES_FILE, SUMMARY_FILE, MAPPING_FILE = "scores.csv", "summary.csv", "mapping.csv"
REPORT_FILE = "report.pdf"
RESULT_FILES = SCORES_FILE, SUMMARY_FILE, MAPPING_FILE, REPORT_FILE
HEADINGS = "Structure", "n", "Missed", "Dice", "Surface Dice", "HD95 (mm)", "Volume diff. (%)"
_FIELDS = "dice", "hd95_mm", "surface_dice", "volume_difference_cc", "volume_difference_percent"
_COLUMNS = (*_FIELDS, *(f"{border}_offset_mm" for border in BORDERS))
_MAX_REPORT_NOTES = 200
METHOD = (
    "Figures are means, with standard deviations over scans in brackets. HD95 is the 95th "
    "percentile of the distances between the border voxels of both contours, and surface Dice the "
    f"share of them within {TOLERANCE_MM:g} mm. A missed target scores Dice 0, HD95 "
    f"{MISSED_HD95_MM:g} mm and surface Dice 0. What the reference lacks is not scored. Volume "
    "differences and border offsets are positive where the tested contour is larger. Names with "
    "an underscore after the side are LNCTVSeg's volumes, whose Ib spares the gland."
)


def write_results(
    evaluation: Evaluation, output_directory: Path, *, overwrite: bool = False
) -> None:
    """Write the files in `RESULT_FILES` atomically; raise `OutputError` if one exists without
    `overwrite`.
    """
    with write_directory_atomically(output_directory, overwrite=overwrite) as stage:
        write_csv(stage / SCORES_FILE, _generate_score_rows(evaluation))
        write_csv(stage / SUMMARY_FILE, _generate_summary_rows(evaluation))
        write_mapping(stage / MAPPING_FILE, _merge_mappings(evaluation))
        write_pdf(
            stage / REPORT_FILE, "evaluation.typ", _build_report_content(evaluation), overwrite=True
        )


def format_headline(cases: Sequence[CaseResult]) -> str:
    patients = len({case.patient for case in cases})
    missed = sum(score.missed for case in cases for score in case.finest_scores)
    return (
        f"Mean Dice {np.mean([case.mean_dice for case in cases]):.3f} over the levels of "
        f"{format_count(len(cases), 'scan')} of {format_count(patients, 'patient')}; "
        f"{format_count(missed, 'target')} missed."
    )


def format_table_rows(cases: Sequence[CaseResult]) -> list[tuple[str, ...]]:
    """Return one formatted row per structure in `cases`, with the columns of `HEADINGS`."""

    def format_mean_and_sd(scores: Sequence[Score], field: str, style: str) -> str:
        values = [getattr(score, field) for score in scores]
        deviation = f" ({np.std(values, ddof=1):{style.lstrip('+')}})" if len(values) > 1 else ""
        return f"{np.mean(values):{style}}{deviation}"

    return [
        (
            name,
            str(len(scores)),
            str(sum(score.missed for score in scores)),
            format_mean_and_sd(scores, "dice", ".2f"),
            format_mean_and_sd(scores, "surface_dice", ".2f"),
            format_mean_and_sd(scores, "hd95_mm", ".1f"),
            format_mean_and_sd(scores, "volume_difference_percent", "+.0f"),
        )
        for name, scores in group_by_structure(cases).items()
    ]


def format_evaluation(evaluation: Evaluation) -> str:
    rows = [HEADINGS, *format_table_rows(evaluation.cases)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)])
        for row in rows
    ]
    lines += [
        "",
        *(
            f"{name}: {format_headline(cases)}"
            for name, cases in evaluation.cases_by_cohort.items()
        ),
    ]
    return "\n".join(lines)


def collect_notes(evaluation: Evaluation) -> list[str]:
    """Return the notes on the datasets of `evaluation`, followed by those on individual scans."""
    source = evaluation.source
    second = source.dataset.notes if isinstance(source, DatasetSource) else ()
    return [*evaluation.dataset.notes, *second, *collect_case_notes(evaluation)]


def collect_case_notes(evaluation: Evaluation) -> list[str]:
    """Return one line per distinct note in `evaluation`, prefixed by the names of its scans."""
    names_by_note: dict[str, list[str]] = {}
    for case in evaluation.cases:
        for note in case.notes:
            names_by_note.setdefault(note, []).append(case.name)
    return [f"{', '.join(names)}: {note}" for note, names in names_by_note.items()]


def format_count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _get_metric_values(score: Score) -> list[float | None]:
    return [*(getattr(score, field) for field in _FIELDS), *map(score.offsets_mm.get, BORDERS)]


def _round_metric(value: float | None) -> float | None:
    return None if value is None else round(float(value), 4)


def _generate_score_rows(evaluation: Evaluation) -> Iterator[Sequence[object]]:
    columns = (*_COLUMNS, "reference_cc", "test_cc")
    yield "case", "cohort", "structure", "status", *columns, "notes"
    for case in evaluation.cases:
        for score in case.scores:
            status = "missed" if score.missed else "scored"
            values = map(
                _round_metric, (*_get_metric_values(score), score.reference_cc, score.test_cc)
            )
            yield case.name, case.cohort, score.structure, status, *values, " ".join(case.notes)
    for failure in evaluation.failures:
        yield failure.name, failure.cohort, "", "failed", *[None] * len(columns), failure.cause


def _generate_summary_rows(evaluation: Evaluation) -> Iterator[Sequence[object]]:
    columns = (f"{column}_{kind}" for column in _COLUMNS for kind in ("mean", "sd", "median"))
    yield "cohort", "structure", "scans", "missed", *columns
    for cohort, cases in evaluation.cases_by_cohort.items():
        for name, scores in group_by_structure(cases).items():
            row: list[object] = [cohort, name, len(scores), sum(s.missed for s in scores)]
            for column in zip(*map(_get_metric_values, scores), strict=True):
                known = np.array([value for value in column if value is not None])
                deviation = known.std(ddof=1) if known.size > 1 else None
                figures = (known.mean(), deviation, np.median(known)) if known.size else [None] * 3
                row += map(_round_metric, figures)
            yield row


def _merge_mappings(evaluation: Evaluation) -> NameMapping:
    source = evaluation.source
    second = source.dataset.name_mapping if isinstance(source, DatasetSource) else {}
    return {**evaluation.dataset.name_mapping, **second}


def _build_report_content(evaluation: Evaluation) -> dict[str, Any]:
    tested, cohorts = evaluation.source, evaluation.cases_by_cohort
    structures, mapping, notes = (
        group_by_structure(evaluation.cases),
        _merge_mappings(evaluation),
        collect_notes(evaluation),
    )
    details = [
        ("Reference", evaluation.dataset.root.resolve().name),
        ("Tested", tested.display_name),
    ]
    if isinstance(tested, ModelSource):
        manifest = tested.bundle.manifest
        details += [("SHA-256", manifest.sha256), ("Trained on", manifest.trained_on)]
    if len(notes) > _MAX_REPORT_NOTES:
        notes[_MAX_REPORT_NOTES:] = [
            f"And {len(notes) - _MAX_REPORT_NOTES} more: see {SCORES_FILE}."
        ]
    return {
        "made": f"LymphPlanner {__version__}, {datetime.now():%Y-%m-%d %H:%M}",
        "details": details,
        "method": METHOD,
        "headings": HEADINGS,
        "cohorts": [
            {"name": name, "headline": format_headline(cases), "rows": format_table_rows(cases)}
            for name, cases in cohorts.items()
        ],
        "failures": [f"{failure.name}: {failure.cause}" for failure in evaluation.failures],
        "cohort_plot": plots.plot_cohorts(cohorts) if len(cohorts) > 1 else None,
        "plots": [
            ("Every scan", plots.plot_metrics(structures)),
            ("Border offsets", plots.plot_border_offsets(structures)),
        ],
        "colours": [format_hex_colour(REFERENCE_RGB), format_hex_colour(TEST_RGB)],
        "worst": [_describe_worst_case(case) for case in evaluation.worst_cases],
        "notes": notes,
        "mapping": [(name, str(region)) for name, region in mapping.items() if region],
        "unused": [name for name, region in mapping.items() if not region][:_MAX_REPORT_NOTES],
    }


def _describe_worst_case(case: CaseResult) -> dict[str, Any]:
    lowest = sorted(case.finest_scores, key=lambda score: score.dice)[:3]
    levels = ", ".join(f"{s.structure} {'missed' if s.missed else f'{s.dice:.2f}'}" for s in lowest)
    text = f"{case.cohort}. Mean Dice {case.mean_dice:.2f}. Lowest: {levels}."
    return {"name": case.name, "text": text, "pictures": case.slice_images}
