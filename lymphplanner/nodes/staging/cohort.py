"""Read a table of node dissections with one row per patient."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import Floats, NodeCount
from lymphplanner.storage.tables import (
    ColumnFilter,
    Header,
    Row,
    Table,
    is_blank,
    is_flag,
    is_t_category_column,
    normalise_id,
    normalise_name,
    parse_flag,
    parse_number,
    read_table,
)

UNKNOWN_T = -1
_SEER_CODES = range(95, 100)
"""In SEER's "Regional nodes" columns, these are codes for "not counted"."""
_OTHER_CODES = (888, 997, 998, 999, 9999)
_TIME_CODES = (999, 9999, 99999)


def _make_column_aliases(*words: str) -> tuple[str, ...]:
    nouns = ("nodes", "lymph nodes", "ln", "lns", "regional nodes", "n")
    names = [name for w in words for n in nouns for name in (f"{n} {w}", f"{w} {n}")]
    counted = [f"{start} {name}" for name in names for start in ("number of", "no of", "total")]
    return (*words, *names, *counted, f"regional nodes {words[0]} 1988")


_REQUIRED = {
    "examined": (
        *_make_column_aliases("examined", "dissected", "removed"),
        "total nodes",
        "node yield",
    ),
    "positive": _make_column_aliases("positive", "involved", "metastatic"),
}
_OPTIONAL = {
    "t_stage": (
        *("t", "t category", "t classification", "tstage"),
        *("pt", "pt stage", "pt category", "pathologic t"),
    ),
    "time": (
        *("survival", "survival time", "survival months", "survival days", "survival years"),
        *("follow up", "follow up months", "months", "os time", "os months", "os days"),
    ),
    "event": ("dead", "death", "died", "status", "vital status", "os status", "os event"),
}
_FILTERS: dict[str, ColumnFilter] = {
    "t_stage": is_t_category_column,
    "event": lambda name, cells: name != "status" or any(map(_is_event, cells)),
}
_ID_NAMES, _CENTRE_NAMES = ("patient id", "case id", "id"), ("centre", "center", "cohort")
_VITAL = {"dead": 1.0, "deceased": 1.0, "died": 1.0, "alive": 0.0, "living": 0.0, "censored": 0.0}


@dataclass(frozen=True, eq=False)
class Dissections:
    """Per-patient arrays of node counts, T category and survival (NaN where unknown)."""

    examined: NDArray[np.intp]
    positive: NDArray[np.intp]
    t_category: NDArray[np.intp]
    time: Floats | None = None
    event: Floats | None = None
    """1 for a death, and 0 for a patient who was last seen alive."""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.examined) == 0 or self.examined.min() < 1:
            raise InputError("Every patient needs at least one examined node.")
        for excess in (self.examined, self.positive - self.examined, -self.positive):
            patient = excess.argmax()
            NodeCount(int(self.examined[patient]), int(self.positive[patient]))

    def __len__(self) -> int:
        return len(self.examined)


def read_dissections(path: Path | str) -> Dissections:
    """Read node counts, and optional T category and survival, from the CSV or xlsx file at `path`.

    Rows without counts are skipped and reported in `notes`. Raises `InputError` for invalid rows.
    """
    table = read_table(path)
    header = table.find_header(_REQUIRED, _OPTIONAL, _FILTERS)
    _validate_columns(table, header)
    columns, notes = header.columns, []
    with_survival = {"time", "event"} <= columns.keys()
    if not with_survival and {"time", "event"} & columns.keys():
        notes.append("Survival needs both a 'time' and an 'event' column, so it was left out.")
    if "t_stage" not in columns:
        notes.append("There is no column 't_stage', so all patients form one group.")

    def parse_cell(name: str, parse: Callable[[str], float], cell: str) -> float:
        try:
            return parse(cell)
        except InputError as error:
            raise InputError(f"In {header.row.get_cell(columns[name])!r}: {error}") from None

    # Registry rows have few distinct values, so parsing is memoised.
    @cache
    def parse_staging(examined: str, positive: str, stage: str) -> tuple[float, ...]:
        n, k = (
            parse_cell("examined", _parse_count, examined),
            parse_cell("positive", _parse_count, positive),
        )
        if math.isnan(n + k) or n in _OTHER_CODES or k in _OTHER_CODES or k in _SEER_CODES:
            return n if n in _SEER_CODES else 0, -1, UNKNOWN_T
        NodeCount(int(n), int(k))
        return n, k, parse_cell("t_stage", _parse_stage, stage)

    @cache
    def parse_follow_up(time: str, event: str) -> tuple[float, ...]:
        return (
            (parse_cell("time", _parse_time, time), parse_cell("event", _parse_event, event))
            if with_survival
            else ()
        )

    n, k, t, time, event = (columns.get(name, -1) for name in (*_REQUIRED, *_OPTIONAL))
    blanks = ("",) * len(header.row.cells)

    def parse_row(row: Row) -> tuple[float, ...]:
        cells = row.cells + blanks
        return parse_staging(cells[n], cells[k], cells[t]) + parse_follow_up(
            cells[time], cells[event]
        )

    rows = table.parse_rows(header, parse_row)
    values = np.fromiter(chain.from_iterable(rows), float).reshape(len(rows), -1)
    counted = (values[:, 0] > 0) & (values[:, 1] >= 0)
    is_seer = normalise_name(header.row.get_cell(n)).startswith("regional nodes")
    if is_seer or _has_coded_yields(values[:, 0], values[:, 1] >= 0):
        counted &= ~np.isin(values[:, 0], _SEER_CODES)
    if not counted.any():
        raise InputError("No patient has a count of examined and positive nodes.", path=path)
    if skipped := int((~counted).sum()):
        notes.append(
            f"{skipped:,} of {len(values):,} rows are left out: they have no examined node, "
            "no count, or a registry's code such as 99."
        )
    if with_survival:
        _remove_time_codes(values[:, 3])
    examined, positive, t_category = values[counted, :3].T.astype(np.intp)
    survival = values[counted, 3:].T if with_survival else (None, None)
    return Dissections(examined, positive, t_category, survival[0], survival[1], tuple(notes))


def _validate_columns(table: Table, header: Header) -> None:
    """Raise `InputError` for a duplicate patient, or a column that is not what it is named."""

    def collect_cells(key: str) -> set[str]:
        column = header.columns.get(key)
        return {
            cell for cell in {row.get_cell(column) for row in header.body} if not is_blank(cell)
        }

    names = [normalise_name(name) for name in header.row.cells]
    if "event" in header.columns and names[header.columns["event"]] == "vital status":
        cells = collect_cells("event")
        if cells and all(map(is_flag, cells)):
            cause = "'Vital status' is ambiguous: registries use 1 for alive and for dead."
            advice = "Write alive or dead, or name the column 'dead' if 1 means a death."
            raise InputError(cause, path=table.path, advice=advice)
    if len(header.body) >= 50 and collect_cells("positive") == {"0", "1"}:
        name = header.row.get_cell(header.columns["positive"])
        cause = f"The column {name!r} holds only 0 and 1, so it is not a count of positive nodes."
        raise InputError(cause, path=table.path)
    times = collect_cells("time")
    grouped = sorted(cell for cell in times if re.fullmatch(r"[1-9]\d?\.\d{3}", cell))
    plain = times.difference(grouped)
    if grouped and plain and all(re.fullmatch(r"\d{1,3}", cell) for cell in plain):
        cause = f"The point in the survival time {grouped[0]!r} may be a thousands separator."
        raise InputError(cause, path=table.path, advice="Write the times without one.")
    id_column, centre_column = (
        next((names.index(name) for name in options if name in names), None)
        for options in (_ID_NAMES, _CENTRE_NAMES)
    )
    first_rows: dict[tuple[str, str], int] = {}
    for row in header.body if id_column is not None else ():
        key = normalise_id(row.get_cell(id_column)), row.get_cell(centre_column).casefold()
        if key[0] and (first := first_rows.setdefault(key, row.number)) != row.number:
            cause = f"Rows {first} and {row.number} have the same id; a patient must have one row."
            raise InputError(cause, path=table.path)


def _has_coded_yields(examined: Floats, has_count: NDArray[np.bool_]) -> bool:
    """Return whether yields of 95-99 are codes: beside a coded count, or isolated."""
    in_range = np.isin(examined, _SEER_CODES)
    # SEER records 90 or more nodes as 90.
    neighbour_count = np.isin(examined, [*range(85, 90), *range(91, 95), *range(100, 106)]).sum()
    return bool((in_range & ~has_count).any() or in_range.sum() > 2 * neighbour_count)


def _remove_time_codes(times: Floats) -> None:
    """Set to NaN each code in `times` that is more than twice every other value."""
    is_code = np.isin(times, _TIME_CODES)
    times[is_code & (times > 2 * np.nanmax(times[~is_code], initial=0))] = np.nan


def _parse_count(cell: str) -> float:
    number = parse_number(cell)
    if number is not None and not number.is_integer():
        raise InputError(f"{cell!r} is not a whole number of nodes.")
    return np.nan if number is None else number


def _parse_stage(cell: str) -> float:
    """Parse a registry T category such as `T1b1`, `ypT2` or `T1NOS`; `TX` gives `UNKNOWN_T`."""
    text = cell.casefold().replace(" ", "")
    if is_blank(text) or re.fullmatch(r"(y?[cp])?t?(x|is|a)|blank\(s\)|none|9|88|99|999", text):
        return UNKNOWN_T
    match = re.fullmatch(r"(?:y?[cp])?t?([0-4])(?:[a-e][1-3]?|mic?|nos|[.,]0+)?", text)
    if match is None:
        raise InputError(f"Unknown T category {cell[:40]!r}.", advice="Use 0 to 4, such as T2b.")
    return int(match[1])


def _parse_time(cell: str) -> float:
    number = parse_number(cell)
    if number is not None and number < 0:
        raise InputError("A survival time cannot be negative.")
    return np.nan if number is None else number


def _is_event(cell: str) -> bool:
    return is_flag(cell) or cell.casefold().rpartition(":")[2].strip() in _VITAL


def _parse_event(cell: str) -> float:
    word = cell.casefold().rpartition(":")[2].strip()
    if word in ("9", "99"):
        return np.nan
    flag = _VITAL[word] if word in _VITAL else parse_flag(cell)
    return np.nan if flag is None else float(flag)
