"""The content of the one-page review report. resources/review_report.typ defines its layout."""

from datetime import datetime
from pathlib import Path

from lymphplanner import __version__
from lymphplanner.planning.review.result import Review
from lymphplanner.planning.review.summary import (
    format_ctvs,
    format_dose_cells,
    format_level_cells,
    list_residual_lines,
)
from lymphplanner.planning.sign_off import standing
from lymphplanner.reports import review_figures as figures
from lymphplanner.reports.pdf import write_pdf
from lymphplanner.reports.plan_figures import format_hex_colour
from lymphplanner.reports.plan_report import format_date

_LIMITS = (
    "Decision support, not a certified medical device. Coverage and dose are measured on this "
    "program's level contours, so confirm each finding on the images. The residual risk counts a "
    "partly treated level as untreated, and leaves out the levels with no risk figure."
)


def write_review_report(path: Path | str, review: Review, *, overwrite: bool = True) -> None:
    """Write `review` to `path` as a one-page PDF, replacing an existing file if `overwrite`."""
    snapshot, dose, network = review.snapshot, review.dose, review.snapshot.segmentation_model
    curves = figures.select_curves(review) if dose else []
    legend = [
        ("required levels", figures.LEVEL_COLOUR),
        ("CTVs", figures.CTV_COLOUR),
        ("GTVs", figures.GTV_COLOUR),
        ("findings", figures.FINDING_COLOUR),
    ]
    if dose:
        label = f"{review.isodoses_gy[-1]:.1f} Gy isodose"
        legend.append((label, figures.ISODOSE_COLOUR))
    summary = "; ".join(snapshot.clinical.format_summary())
    content = {
        "name": snapshot.ct.patient.display_name,
        "id": snapshot.ct.patient.id,
        "date": format_date(snapshot.ct.study_date),
        "made": f"LymphPlanner {__version__}, {datetime.now():%Y-%m-%d %H:%M}",
        "commissioned": standing(snapshot.policy, network).is_commissioned,
        "inputs": [
            ("Case", summary[0].upper() + summary[1:]),
            ("CTVs", format_ctvs(review)),
            ("Dose", _format_dose(review)),
        ],
        "findings": [(finding.message, finding.kind.is_alarm) for finding in review.findings],
        "residual": list_residual_lines(review),
        "has_dose": dose is not None,
        "levels": [
            {
                "cells": format_level_cells(review, each),
                "is_required": each.is_required,
                "is_alarm": each.is_required and bool(each.gaps or each.dose_gaps),
            }
            for each in review.levels.values()
        ],
        "dvh": figures.render_dvh_svg(curves) if curves else None,
        "curves": [
            (format_hex_colour(curve.colour), curve.name, *format_dose_cells(curve.dvh))
            for curve in curves
        ],
        "slices": figures.render_review_slices(review),
        "legend": [(label, format_hex_colour(colour)) for label, colour in legend],
        "notes": [
            *review.notes,
            *(snapshot.suggestion.assumed if snapshot.suggestion else ()),
        ],
        "limits": _LIMITS
        + (f" Network: {network.name}. Trained on: {network.trained_on}" if network else ""),
    }
    write_pdf(Path(path), "review_report.typ", content, overwrite=overwrite)


def _format_dose(review: Review) -> str:
    if (dose := review.dose) is None:
        return "none"
    parts = [dose.file_name, f"plan {dose.plan.label}" if dose.plan else ""]
    if levels := "/".join(f"{dose_gy:g}" for dose_gy in review.dose_levels_gy):
        parts.append(f"dose levels {levels} Gy")
    parts.append(f"maximum {dose.image.values.max():.1f} Gy")
    return "; ".join(filter(None, parts))
