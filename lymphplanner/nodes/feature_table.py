"""Feature tables with one row per node: identifiers, pathology label and radiomic features."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.nodes.radiomics.settings import FeatureSettings
from lymphplanner.storage.tables import (
    Header,
    Row,
    Table,
    is_blank,
    normalise_name,
    parse_flag,
    parse_number,
    uses_sign_notation,
    write_csv,
)

Floats = NDArray[np.float64]
Features = Mapping[str, Mapping[str, float]]
"""One node's values, by phase and then by feature."""

SINGLE, ARTERIAL, VENOUS = "single", "arterial", "venous"
MAX_NODES = 5000
MAX_TABLE_BYTES = 400_000_000
"""Enough for `MAX_NODES` rows with both phases' features at full precision."""

METADATA_COLUMNS = {
    "node": ("node id", "lymph node", "ln", "ln id", "lesion"),
    "patient": ("patient id", "patientid", "case", "case id", "subject", "subject id"),
    "centre": ("center", "institution", "hospital"),
    "region": ("level", "station", "location"),
    "reader": ("observer", "rater"),
    "label": ("target", "metastasis", "metastatic", "positive", "pathology", "malignant", "class"),
    "id": (),
    "settings": (),
}
"""The columns that are not features, with their other spellings."""
_FAMILY = re.compile(r" (shape|firstorder|glcm|gldm|glrlm|glszm|ngtdm) ")
_LABELS = {"metastatic": True, "malignant": True, "benign": False, "reactive": False}


@dataclass(frozen=True)
class NodeMetadata:
    node: str = ""
    patient: str = ""
    centre: str = ""
    region: str = ""
    reader: str = ""
    label: bool | None = None
    """Whether pathology found a metastasis."""
    row: int = 0

    @staticmethod
    def from_row(header: Header, row: Row, *, dash_is_negative: bool) -> NodeMetadata:
        text = {key: row.get_cell(header.columns.get(key)) for key in METADATA_COLUMNS}
        text = {key: "" if is_blank(cell) else cell for key, cell in text.items()}
        word = text["label"].casefold()
        # `id` identifies the node if there is a `patient` column, and otherwise the patient.
        id_field = "node" if "patient" in header.columns else "patient"
        text[id_field] = text[id_field] or text["id"]
        names = text["node"], text["patient"], text["centre"], text["region"], text["reader"]
        label = (
            _LABELS[word]
            if word in _LABELS
            else parse_flag(text["label"], dash_is_negative=dash_is_negative)
        )
        return NodeMetadata(*names, label, row.number)


@dataclass(frozen=True, eq=False)
class PhaseColumns:
    names: tuple[str, ...]
    values: Floats
    """`[node, feature]`."""


@dataclass(frozen=True, eq=False)
class FeatureTable:
    nodes: tuple[NodeMetadata, ...]
    phases: Mapping[str, PhaseColumns]
    settings: FeatureSettings | None
    """None if the features were made by other software."""
    notes: tuple[str, ...] = ()

    @staticmethod
    def from_rows(
        rows: Sequence[tuple[NodeMetadata, Features]], settings: FeatureSettings
    ) -> FeatureTable:
        phases = {
            phase: PhaseColumns(tuple(names), np.array([[*f[phase].values()] for _, f in rows]))
            for phase, names in rows[0][1].items()
        }
        return FeatureTable(tuple(metadata for metadata, _ in rows), phases, settings)

    def get_features(self, node: int) -> Features:
        return {
            phase: dict(zip(columns.names, columns.values[node].tolist(), strict=True))
            for phase, columns in self.phases.items()
        }

    def write_csv(self, path: Path, *, overwrite: bool = True) -> None:
        """Write the table to `path`; raise `OutputError` if it exists and `overwrite` is false.

        With two phases, feature names are prefixed with `arterial_` or `venous_`.
        """
        keys = ("node", "patient", "centre", "region", "reader", "label")
        used = [key for key in keys if any(getattr(n, key) not in ("", None) for n in self.nodes)]
        names = [
            name if phase == SINGLE else f"{phase}_{name}"
            for phase, columns in self.phases.items()
            for name in columns.names
        ]
        values = np.hstack([columns.values for columns in self.phases.values()])
        settings = self.settings.to_text() if self.settings else ""

        def iterate_rows() -> Iterator[list[object]]:
            yield [*used, "settings", *names]
            for node, row in zip(self.nodes, values, strict=True):
                metadata = (getattr(node, key) for key in used)
                yield [*(int(d) if isinstance(d, bool) else d for d in metadata), settings, *row]

        write_csv(path, iterate_rows(), overwrite=overwrite)


def find_node_header(table: Table, extra_columns: Mapping[str, Sequence[str]] = {}) -> Header:
    """Return the header of `table`, matching `METADATA_COLUMNS` and `extra_columns`.

    No column is mandatory, so the header is the row with the most distinct non-numeric cells.
    Raises `InputError` for more than `MAX_NODES` rows.
    """
    candidate_rows = (row for rows in table.sheets for row in rows[:30])
    header_row = max(
        candidate_rows, key=lambda row: sum(not _is_number(cell) for cell in set(row.cells))
    )
    trimmed_sheets = tuple(
        rows[rows.index(header_row) :] for rows in table.sheets if header_row in rows
    )
    header = replace(table, sheets=trimmed_sheets).find_header(
        {}, {**METADATA_COLUMNS, **extra_columns}
    )
    if len(header.body) > MAX_NODES:
        raise InputError(f"The limit of {MAX_NODES:,} nodes is exceeded.", path=table.path)
    return header


def read_features(table: Table, header: Header) -> FeatureTable:
    """Parse the rows of `table` below `header` into a `FeatureTable`.

    Features are the columns with pyradiomics names or, if there are none, all numeric columns.
    Raises `InputError` for missing values, duplicate columns or inconsistent settings.
    """
    names = header.row.cells
    candidate_indices = [
        i for i, name in enumerate(names) if name and i not in header.columns.values()
    ]
    feature_indices = [i for i in candidate_indices if _has_radiomic_name([names[i]])]
    feature_indices = feature_indices or [
        i for i in candidate_indices if _is_feature_column([r.get_cell(i) for r in header.body])
    ]
    if not feature_indices:
        raise InputError("No column holds features.", path=table.path)
    indices_by_phase: dict[str, dict[str, int]] = {}
    for index in feature_indices:
        prefix = re.match(rf"({ARTERIAL}|{VENOUS})[\W_]+", names[index], re.IGNORECASE)
        phase, name = (prefix[1].lower(), names[index][prefix.end() :]) if prefix else (SINGLE, "")
        indices_by_phase.setdefault(phase, {})[name or names[index]] = index
    if SINGLE in indices_by_phase and len(indices_by_phase) > 1:
        raise InputError("Only some features name their phase.", path=table.path)
    [(name, count)] = Counter(
        normalise_name(names[index]) for index in feature_indices
    ).most_common(1)
    if count > 1:
        raise InputError(f"{count} columns are named {name!r}.", path=table.path)

    commas, titles = (
        _has_decimal_commas(header.body, feature_indices),
        [names[index] for index in feature_indices],
    )

    has_signs = uses_sign_notation(header.body, [header.columns.get("label")])

    def parse_row(row: Row) -> tuple[NodeMetadata, str, Floats]:
        values, cells = np.zeros(len(names)), [row.get_cell(index) for index in feature_indices]
        values[feature_indices] = _parse_numbers(
            [c.replace(",", ".") for c in cells] if commas else cells, titles
        )
        return (
            NodeMetadata.from_row(header, row, dash_is_negative=has_signs),
            row.get_cell(header.columns.get("settings")),
            values,
        )

    nodes, texts, rows = zip(*table.parse_rows(header, parse_row), strict=True)
    try:
        settings = {FeatureSettings.from_text(text) if text else None for text in set(texts)}
    except InputError as error:
        raise InputError(error.cause, path=table.path) from error
    if len(settings) > 1:
        raise InputError("The rows' features were made with different settings.", path=table.path)
    values = np.array(rows)
    phases = {
        phase: PhaseColumns(tuple(columns), values[:, list(columns.values())])
        for phase, columns in sorted(indices_by_phase.items())
    }
    ignored_columns = [
        names[i]
        for i in sorted({*candidate_indices} - {*feature_indices})
        if "diagnostics" not in names[i]
    ]
    notes = (
        [f"These columns are not used: {', '.join(ignored_columns[:12])}."]
        if ignored_columns
        else []
    )
    return FeatureTable(nodes, phases, settings.pop(), tuple(notes))


def has_features(header: Header) -> bool:
    """Return whether any column name in `header` is a pyradiomics feature name."""
    return _has_radiomic_name(header.row.cells)


def _has_radiomic_name(names: Sequence[str]) -> bool:
    return any(_FAMILY.search(normalise_name(name)) for name in names)


def _is_number(cell: str) -> bool:
    return bool(re.match(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,eE+\-]*$", cell)) or is_blank(cell)


def _is_feature_column(cells: Sequence[str]) -> bool:
    """Return whether `cells` are mostly numbers, and not the row index that R and pandas add."""
    filled = [cell for cell in cells if not is_blank(cell)]
    is_index = len(cells) >= 10 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1)
    )
    # A number in another notation, such as `(0.5)`, must raise an error and not drop its column.
    is_numeric = [_is_number(re.sub(r"[\s()%']", "", cell)) for cell in filled[:50]]
    return 2 * sum(is_numeric) > len(is_numeric) and not is_index


def _has_decimal_commas(rows: Sequence[Row], columns: Sequence[int]) -> bool:
    """Return whether `columns` have an unambiguous decimal comma (`0,25`) and no decimal point."""
    found = False
    for row in rows:
        text = " ".join(map(row.get_cell, columns))
        if "." in text:
            return False
        found = found or bool(re.search(r"\b0,\d|,(\d\d?|\d{4,})\b", text))
    return found


def _parse_numbers(cells: Sequence[str], columns: Sequence[str]) -> Floats:
    """Parse `cells` with numpy's fast path, falling back to `parse_number` for each cell."""
    with suppress(ValueError):
        values = np.array(cells, float)
        if np.isfinite(values).all() and "_" not in "".join(cells):
            return values
    return np.array(list(map(_parse_required_number, cells, columns, strict=True)))


def _parse_required_number(cell: str, column: str) -> float:
    try:
        number = parse_number(cell)
    except InputError as error:
        raise InputError(f"In {column!r}: {error}") from None
    if number is None:
        raise InputError(f"{column!r} has no value.")
    return number
