"""Recognise the columns of a cohort table by their names and cells."""

import re
from dataclasses import dataclass, replace

from lymphplanner.errors import InputError
from lymphplanner.risk.covariates import Covariate
from lymphplanner.storage.tables import (
    DASHES,
    Header,
    Row,
    Table,
    is_t_category_column,
    normalise_name,
    uses_sign_notation,
)

_REQUIRED = {
    "subsite": ("site", "icd", "icd 10", "icd10", "icd code", "tumour site", "tumor site"),
    "t_stage": (
        *("t", "ct", "pt", "tstage"),
        *(
            f"{t} {noun}"
            for t in ("t", "ct", "pt")
            for noun in ("stage", "category", "classification")
        ),
    ),
}
_OPTIONAL = {
    "id": ("patient", "patient id", "case", "case id"),
    "centre": ("center", "institution", "hospital"),
    "side": ("laterality", "tumour side", "tumor side"),
    "central": (),
    "crosses_midline": ("midline extension", "midline crossing", "midline"),
}
_COVARIATE_COLUMNS = {
    **dict.fromkeys(("n stage", "n category", "n", "cn", "cn stage"), Covariate.N3),
    "hpv status": Covariate.P16,
    "dist to midline": Covariate.NEAR_MIDLINE,
    "distance midline": Covariate.NEAR_MIDLINE,
}
"""The normalised names of the covariate columns; all but N are read for lyDATA's patients only."""
_SOURCE_SPELLINGS = {
    "imaging": ("", "imaging", "clinical", "radiology", "diagnostic consensus"),
    "CT": ("ct",),
    "MRI": ("mri", "mr"),
    "PET": ("pet", "pet ct", "petct"),
    "ultrasound": ("ultrasound", "us", "sonography"),
    "planning CT": ("pct", "planning ct"),
    "FNA": ("fna", "fnac", "cytology"),
    "pathology": ("pathology", "path", "histology", "histopathology", "pathological"),
}
_SOURCE_BY_SPELLING = {
    word: source for source, words in _SOURCE_SPELLINGS.items() for word in words
}
_SIDE_BY_SPELLING = {
    word: side
    for side, words in {
        "ipsi": ("ipsi", "ipsilateral"),
        "contra": ("contra", "contralateral"),
        "left": ("left", "l"),
        "right": ("right", "r"),
    }.items()
    for word in words
}
_IGNORED_WORDS = ("level", "lnl", "ln", "neck")
_ROMAN = dict(zip("1234567", ("i", "ii", "iii", "iv", "v", "vi", "vii"), strict=True))
_LYDATA_EXTRAS = re.compile(r"(total|positive) dissected|enbloc|extracapsular|max llh")


@dataclass(frozen=True)
class FindingColumn:
    source: str
    side: str
    level: str
    part: str
    """`a` or `b` for a sub-level; empty for the whole level."""


def _merge_header_rows(rows: tuple[Row, ...]) -> tuple[Row, ...]:
    """Merge lyDATA's three header rows (block, side, name); return other layouts unchanged."""
    for index, row in enumerate(rows[:-2][:30]):
        blocks = {cell.casefold() for cell in row.cells}
        if "tumor" in blocks and "ipsi" in map(str.casefold, rows[index + 1].cells):
            names, block, side = [], "", ""
            for column, name in enumerate(rows[index + 2].cells):
                # In a merged range, only the first cell has a value.
                block = row.get_cell(column).casefold() or block
                side = rows[index + 1].get_cell(column).casefold() or side
                is_metadata = block in ("patient", "tumor") and side in ("core", "#", "1")
                is_extension = block == "tumor" and name.casefold() == "extension"
                metadata_name = "midline extension" if is_extension else name
                names.append(metadata_name if is_metadata else f"{block} {side} {name}")
            repeats = {header.cells for header in rows[index : index + 3]}
            body = (line for line in rows[index + 3 :] if line.cells not in repeats)
            return (Row(rows[index + 2].number, tuple(names)), *body)
    return rows


def replace_negative_signs(header: Header, columns: dict[FindingColumn, int]) -> Header:
    """Return `header` with 0 for each dash that stands for a negative, as opposed to `+`."""
    groups = [[header.columns.get(key)] for key in ("crosses_midline", "central")]
    groups += [list(columns.values())]
    groups += [[i for c, i in columns.items() if c.source == s] for s in _SOURCE_SPELLINGS]
    signed = {
        index for group in groups if uses_sign_notation(header.body, group) for index in group
    }

    def replace_dashes(row: Row) -> Row:
        cells = (
            "0" if i in signed and cell in DASHES else cell for i, cell in enumerate(row.cells)
        )
        return Row(row.number, tuple(cells))

    return replace(header, body=tuple(map(replace_dashes, header.body))) if signed else header


def find_finding_columns(
    table: Table, header: Header
) -> tuple[dict[FindingColumn, int], list[str]]:
    """Return the index of each finding's column, and notes. Raises `InputError` if ambiguous."""
    columns: dict[FindingColumn, int] = {}
    ignored_columns = []
    for index, name in enumerate(header.row.cells):
        words = normalise_name(re.sub(r"(?i)level(?=[iv\d])", "level ", name)).split()
        words = [word for word in words if word not in _IGNORED_WORDS]
        sides = [_SIDE_BY_SPELLING[word] for word in words if word in _SIDE_BY_SPELLING]
        levels = [m for w in words if (m := re.fullmatch(r"(i{1,3}|iv|v|vii|[1-57])([ab]?)", w))]
        if len(levels) != 1 or _LYDATA_EXTRAS.search(" ".join(words)):
            continue
        rest = " ".join(
            word for word in words if word not in _SIDE_BY_SPELLING and word != levels[0][0]
        )
        if rest not in _SOURCE_BY_SPELLING or len(sides) > 1:
            ignored_columns.append(name)
            continue
        level = _ROMAN.get(levels[0][1], levels[0][1]).upper()
        column = FindingColumn(
            _SOURCE_BY_SPELLING[rest], sides[0] if sides else "", level, levels[0][2]
        )
        if columns.setdefault(column, index) != index:
            column_names = f"{header.row.cells[columns[column]]!r} and {name!r}"
            raise InputError(f"The columns {column_names} hold the same finding.", path=table.path)

    advice = "Name each by modality, side and level, such as 'MRI ipsi II' or 'pathology left Ib'."
    sides_used = {column.side for column in columns if (column.level, column.part) != ("I", "a")}
    if not columns:
        raise InputError("No column holds findings.", path=table.path, advice=advice)
    if "" in sides_used and len(sides_used) > 1:
        raise InputError("Only some findings name a side.", path=table.path, advice=advice)
    if sides_used & {"left", "right"} and "side" not in header.columns:
        cause = "Findings are given for left and right, but no column 'side' gives the tumour's."
        raise InputError(cause, path=table.path)
    notes = ["The findings name no side, so they count as ipsilateral."] * ("" in sides_used)
    if ignored_columns:
        notes.append(f"These columns were not read as findings: {', '.join(ignored_columns[:12])}.")
    return columns, notes


def find_cohort_header(table: Table) -> Header:
    """Return the header of `table` in any layout. Raises `InputError` if it is ambiguous."""
    table = replace(table, sheets=tuple(map(_merge_header_rows, table.sheets)))
    header = table.find_header(_REQUIRED, _OPTIONAL, {"t_stage": is_t_category_column})
    if "crosses_midline" not in header.columns and "extension" in map(
        normalise_name, header.row.cells
    ):
        cause = "The column 'extension' is ambiguous: across the midline, or extranodal."
        raise InputError(
            cause, path=table.path, advice="Name it 'crosses_midline' or 'extranodal'."
        )
    return header


def find_covariate_columns(header: Header) -> dict[Covariate, int]:
    """Return the index of each covariate's column. A column `N` that exceeds 3 is a count."""
    columns = {}
    for index, name in enumerate(map(normalise_name, header.row.cells)):
        cells = (row.get_cell(index) for row in header.body)
        is_count = name == "n" and any(re.fullmatch(r"[4-8]|[1-8]\d+", cell) for cell in cells)
        if name in _COVARIATE_COLUMNS and not is_count:
            columns[_COVARIATE_COLUMNS[name]] = index
    return columns
