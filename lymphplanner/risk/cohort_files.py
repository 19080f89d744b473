"""Read cohort tables: both lyDATA layouts, and flat tables with one row per patient."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lymphplanner.anatomy.tumour import Laterality, Site, parse_t_category
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.risk.cohort import RECORDED, Cohort, CohortFile
from lymphplanner.risk.cohort_columns import (
    FindingColumn,
    find_cohort_header,
    find_covariate_columns,
    find_finding_columns,
    replace_negative_signs,
)
from lymphplanner.risk.cohort_defects import find_corrections
from lymphplanner.risk.cohort_duplicates import CohortTable, reject_shared_patients
from lymphplanner.risk.covariates import Covariate
from lymphplanner.risk.lydata import (
    CORRECTIONS,
    UNRELIABLE_P16_POSITIVES,
    Correction,
    parse_cohort_name,
)
from lymphplanner.risk.spread import LEVELS, Floats, Midline
from lymphplanner.risk.sublevels import SPLIT_LEVELS
from lymphplanner.storage.tables import (
    Header,
    Row,
    Table,
    is_blank,
    normalise_id,
    normalise_name,
    parse_flag,
    parse_number,
    read_table,
    unify_spellings,
)

MAX_PATIENTS = 50_000


@dataclass(frozen=True)
class _Patient:
    series: str
    """The prefix of a lyDATA id, or empty."""
    site: Site
    t_category: int
    midline: Midline
    centre: str
    calls: dict[str, Floats]
    sublevel_calls: dict[str, Floats]
    covariate_inputs: dict[Covariate, float | None]


def read_cohorts(paths: Iterable[Path | str], progress: Progress = ignore_progress) -> Cohort:
    """Read and concatenate the CSV or xlsx files in `paths`; a directory means all of its tables.

    Raises `InputError` for an invalid table, a duplicate patient, or over `MAX_PATIENTS` patients.
    """
    files: list[Path] = []
    for path in map(Path, paths):
        table_paths = [path]
        if path.is_dir():
            tables = (p for p in path.iterdir() if p.suffix.lower() in (".csv", ".xlsx"))
            table_paths = sorted(p for p in tables if not p.name.startswith((".", "~$")))
        if not table_paths:
            raise InputError("There is no CSV or xlsx file in this directory.", path=path)
        files += table_paths
    if not files:
        raise InputError("At least one cohort table is required.")
    parts: list[CohortTable] = []
    for index, file in enumerate(files):
        progress(index / len(files), "Reading the cohorts")
        part = _read_cohort_file(file)
        for earlier in parts:
            if earlier.cohort.files[0].sha256 == part.cohort.files[0].sha256:
                raise InputError(f"This table was given twice, first as {earlier.path}.", path=file)
            reject_shared_patients(earlier, part)
        parts.append(part)
        if sum(len(each.cohort) for each in parts) > MAX_PATIENTS:
            raise InputError(f"The limit of {MAX_PATIENTS:,} patients is exceeded.", path=file)
    return Cohort.from_cohorts([part.cohort for part in parts])


def _read_cohort_file(path: Path) -> CohortTable:
    table = read_table(path)
    header = find_cohort_header(table)
    ids = tuple(normalise_id(row.get_cell(header.columns.get("id"))) for row in header.body)
    return CohortTable(path, _parse_cohort(table, header), ids, "centre" in header.columns)


def _parse_cohort(table: Table, header: Header) -> Cohort:
    path = table.path
    if len(header.body) > MAX_PATIENTS:
        raise InputError(f"The limit of {MAX_PATIENTS:,} patients is exceeded.", path=path)
    columns, notes = find_finding_columns(table, header)
    covariate_columns = find_covariate_columns(header)
    first_rows: dict[tuple[str, str], int] = {}
    header = replace_negative_signs(header, columns)
    corrected_columns: dict[int, dict[FindingColumn, int]] = {}

    def parse_row(row: Row) -> _Patient:
        row_columns = corrected_columns.get(row.number, columns)
        patient = _parse_patient(
            row, header, row_columns, covariate_columns, default_centre=path.stem
        )
        name = normalise_id(row.get_cell(header.columns.get("id")))
        first = first_rows.setdefault((normalise_name(patient.centre), name), row.number)
        if name and first != row.number:
            raise InputError(f"It has the same id as row {first}; each patient must have one row.")
        return patient

    patients = table.parse_rows(header, parse_row)
    for row_numbers, corrections in _find_corrections_by_centre(header, patients):
        corrected_columns |= dict.fromkeys(row_numbers, _correct_columns(columns, corrections))
        notes += [note for note in dict.fromkeys(c.note for c in corrections) if note not in notes]
    if corrected_columns:
        patients = table.parse_rows(header, parse_row)
    series = {patient.series for patient in patients} - {""}
    notes += [CORRECTIONS[name].note for name in sorted(series & CORRECTIONS.keys())]
    calls = _stack_calls([patient.calls for patient in patients])
    if all(np.isnan(values).all() for values in calls.values()):
        raise InputError("No patient has any finding.", path=path)
    for source, values in calls.items():
        if source != "FNA" and (values == 1).sum() >= 10 and not (values == 0).any():
            advice = "Write 0 for a negative level: an empty cell means not assessed."
            raise InputError(f"No level is negative on {source}.", path=path, advice=advice)
    if not {"crosses_midline", "central"} & header.columns.keys():
        notes.append("There is no crosses_midline column, so that counts as unknown.")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    return Cohort(
        tuple(patient.site for patient in patients),
        np.array([patient.t_category for patient in patients], dtype=np.intp),
        np.array([patient.midline for patient in patients], dtype=np.intp),
        np.array(unify_spellings(patient.centre for patient in patients), dtype=str),
        calls,
        (CohortFile(path.name, sha256, len(patients), tuple(sorted(series))),),
        tuple(f"{path.name}: {note}" for note in notes),
        _stack_calls([patient.sublevel_calls for patient in patients]),
        {
            each: np.array([patient.covariate_inputs.get(each) for patient in patients], float)
            for each in covariate_columns
        },
    )


def _stack_calls(by_patient: list[dict[str, Floats]]) -> dict[str, Floats]:
    """Stack each source's calls along a last patient axis; a patient without the source is NaN."""
    unassessed = {
        source: np.full(shape, np.nan)
        for source, shape in {(s, c.shape) for calls in by_patient for s, c in calls.items()}
    }
    return {
        source: np.stack([calls.get(source, default) for calls in by_patient], axis=-1)
        for source, default in unassessed.items()
    }


def _find_corrections_by_centre(
    header: Header, patients: list[_Patient]
) -> Iterator[tuple[list[int], list[Correction]]]:
    """Yield the row numbers and the corrections of each centre whose findings have a defect."""
    groups: dict[tuple[str, str], dict[int, _Patient]] = defaultdict(dict)
    for row, patient in zip(header.body, patients, strict=True):
        groups[patient.series, normalise_name(patient.centre)][row.number] = patient
    for group in groups.values():
        if corrections := find_corrections([patient.calls for patient in group.values()]):
            yield list(group), corrections


def _correct_columns(
    columns: dict[FindingColumn, int], corrections: list[Correction]
) -> dict[FindingColumn, int]:
    sources = {correction.source: correction.replacement for correction in corrections}
    return {
        replace(column, source=source): index
        for column, index in columns.items()
        if (source := sources.get(column.source, column.source))
    }


def _parse_patient(
    row: Row,
    header: Header,
    columns: dict[FindingColumn, int],
    covariate_columns: dict[Covariate, int],
    default_centre: str,
) -> _Patient:
    def parse_cell[T](column: int | None, parse: Callable[[str], T]) -> T:
        try:
            return parse(row.get_cell(column))
        except InputError as error:
            cause = error if row.get_cell(column) else "The cell is empty."
            raise InputError(f"In {header.row.get_cell(column)!r}: {cause}") from None

    def get_cell(key: str) -> str:
        return row.get_cell(header.columns.get(key))

    site = parse_cell(header.columns["subsite"], Site.parse)
    t_category = parse_cell(header.columns["t_stage"], parse_t_category)
    side = (
        None if is_blank(get_cell("side")) else parse_cell(header.columns["side"], Laterality.parse)
    )
    crosses = parse_cell(header.columns.get("crosses_midline"), parse_flag)
    midline = Midline.UNKNOWN if crosses is None else Midline(int(crosses))
    if side is Laterality.CENTRAL or parse_cell(header.columns.get("central"), parse_flag):
        midline = Midline.CENTRAL

    series = parse_cohort_name(get_cell("id"))
    corrected_source, replacement, _ = CORRECTIONS.get(series, ("", None, ""))
    parts: dict[tuple[str, int, int], dict[str, bool | None]] = defaultdict(dict)
    for column, index in columns.items():
        source = replacement if column.source == corrected_source else column.source
        if column.side in ("left", "right") and side is None:
            raise InputError("The tumour's side is missing.")
        contralateral_names = ("contra", "left" if side is Laterality.RIGHT else "right")
        if source is not None:
            finding_key = (
                source,
                int(column.side in contralateral_names),
                LEVELS.index(column.level),
            )
            parts[finding_key][column.part] = parse_cell(index, parse_flag)
    calls: dict[str, Floats] = defaultdict(lambda: np.full((2, len(LEVELS)), np.nan))
    sublevel_calls: dict[str, Floats] = defaultdict(
        lambda: np.full((2, len(SPLIT_LEVELS), 2), np.nan)
    )
    for (source, side_index, level), sublevel_findings in parts.items():
        calls[source][side_index, level] = _merge_sublevels(
            sublevel_findings, lenient=source == RECORDED
        )
        if LEVELS[level] in SPLIT_LEVELS:
            sublevel_calls[source][side_index, SPLIT_LEVELS.index(LEVELS[level])] = np.array(
                [sublevel_findings.get(part) for part in "ab"], dtype=float
            )
    parsers: dict[Covariate, Callable[[str], float | None]] = {Covariate.N3: _parse_clinical_n}
    if series:
        parsers |= {Covariate.P16: parse_flag, Covariate.NEAR_MIDLINE: parse_number}
    inputs = {
        each: parse_cell(index, parsers[each])
        for each, index in covariate_columns.items()
        if each in parsers
    }
    if series in UNRELIABLE_P16_POSITIVES and inputs.get(Covariate.P16):
        del inputs[Covariate.P16]
    centre = get_cell("centre") or default_centre
    return _Patient(series, site, t_category, midline, centre, calls, sublevel_calls, inputs)


def _parse_clinical_n(cell: str) -> float | None:
    """Parse `cell` such as `3`, `N2b` or `cN1` to 0-3; return None for NX, pN2 and others."""
    match = re.fullmatch(r"(?:c?\s*n)?\s*([0-3])(?:\s*[abc]|[.,]0+)?", cell.casefold())
    return float(match[1]) if match else None


def _merge_sublevels(findings: dict[str, bool | None], lenient: bool) -> float:
    """Merge the findings of a level (key "") and its sublevels into one call.

    The call is 1 if any finding is positive, and 0 if the level or all listed sublevels are
    negative. With `lenient`, one negative sublevel suffices, for sources that record the other
    under pathology.
    """
    if any(findings.values()):
        return 1.0
    parts = [value is False for part, value in findings.items() if part]
    negative = findings.get("") is False or (any(parts) and (lenient or all(parts)))
    return 0.0 if negative else np.nan
