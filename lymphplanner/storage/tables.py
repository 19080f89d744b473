"""Read CSV (any common separator) and xlsx tables, and write CSV without formula injection.

`read_table` returns rows of stripped strings. `Table.find_header` locates the required columns
below any title rows, and the `parse_` functions convert single cells.
"""

import csv
import gzip
import io
import math
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.errors import InputError
from lymphplanner.storage.atomic import write_file_atomically

MAX_BYTES = 100_000_000
MAX_ROWS = 1_000_000
"""The limit on the rows below the header."""
MAX_CELLS = 20_000_000
_MAX_HEADER_ROWS = 30
_MAX_REPORTED_ERRORS = 10
_MISSING_VALUE_MARKERS = frozenset(
    (
        "",
        "na",
        "n/a",
        "n.a.",
        "nan",
        "null",
        "?",
        "unknown",
        "missing",
        "#n/a",
        "nd",
        "n.d.",
    )
)
_TRUE_WORDS = frozenset(
    ("1", "1.0", "1,0", "true", "t", "yes", "y", "+", "pos", "positive", "wahr", "vrai")
)
_FALSE_WORDS = frozenset(
    ("0", "0.0", "0,0", "false", "f", "no", "n", "neg", "negative", "falsch", "faux")
)
DASHES = frozenset("-\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}")
_FORMULA_PREFIXES = ("=", "+", "-", "@")

type ColumnFilter = Callable[[str, set[str]], bool]
"""Given a column's normalised name and its distinct non-blank cells, whether it is a match."""


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """The 1-based row number, as shown in a spreadsheet."""
    cells: tuple[str, ...]
    """In Unicode's NFKC form, so that full-width digits and letters are understood."""
    verbatim_cells: tuple[str, ...] | None = None
    """The cells as written; None if they equal `cells`."""

    def get_verbatim_cell(self, column: int | None) -> str:
        """Return the cell at index `column` without NFKC normalisation, for a name or a path."""
        cell = self.get_cell(column)
        return self.verbatim_cells[column or 0] if cell and self.verbatim_cells else cell

    def get_cell(self, column: int | None) -> str:
        """Return the text at index `column`, or "" if `column` is None or beyond the row's end."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Header:
    """A header row, its recognised columns, and the data rows below it."""

    row: Row
    columns: Mapping[str, int]
    """The index of each requested column that is present."""
    body: tuple[Row, ...]


@dataclass(frozen=True)
class Table:
    """The cells of a CSV or xlsx file, as text."""

    path: Path
    sheets: tuple[tuple[Row, ...], ...]
    """The non-empty rows of each visible sheet. A CSV file is one sheet."""

    def find_header(
        self,
        required: Mapping[str, Collection[str]],
        optional: Mapping[str, Collection[str]] = {},
        filters: Mapping[str, ColumnFilter] = {},
    ) -> Header:
        """Find the row that contains all `required` columns.

        `required` and `optional` map each column's key to its alternative spellings, and
        `filters` rejects a column whose name fits but whose cells do not. Raises `InputError` if a
        required column is missing, a column or the sheet is ambiguous, or `MAX_ROWS` is exceeded.
        """
        spellings = {
            normalise_name(spelling): key
            for key, others in {**optional, **required}.items()
            for spelling in (key, *others)
        }
        headers, missing = [], list(required)
        for rows in self.sheets:
            for index, row in enumerate(rows[:_MAX_HEADER_ROWS]):
                found = [(spellings.get(normalise_name(c)), i) for i, c in enumerate(row.cells)]
                for position, (key, column) in enumerate(found):
                    if key is not None and key in filters:
                        cells = {
                            r.get_cell(column) for r in rows[index + 1 :] if r.cells != row.cells
                        }
                        values = {cell for cell in cells if not is_blank(cell)}
                        if not filters[key](normalise_name(row.cells[column]), values):
                            found[position] = None, column
                absent = [key for key in required if key not in dict(found)]
                missing = min(missing, absent, key=len)
                if not absent:
                    body = tuple(r for r in rows[index + 1 :] if r.cells != row.cells)
                    body = body[:-1] if body and _is_total_row(body[-1]) else body
                    headers.append(Header(row, self._index_columns(row, found), body))
                    break
        if not headers:
            names = " or ".join(map(repr, missing))
            raise InputError(f"There is no column named {names}.", path=self.path)
        if len(headers) > 1:
            advice = "Put the table on one sheet, and save a copy without the others."
            raise InputError("Several sheets hold such a table.", path=self.path, advice=advice)
        if len(headers[0].body) > MAX_ROWS:
            raise InputError(f"The table has more than {MAX_ROWS:,} rows.", path=self.path)
        return headers[0]

    def parse_rows[T](self, header: Header, parse: Callable[[Row], T]) -> list[T]:
        """Apply `parse` to each row below `header`.

        Raises one `InputError` that lists the invalid rows, or if there are no rows.
        """
        results, row_errors = [], []
        for row in header.body:
            try:
                if len(row.cells) > len(header.row.cells):
                    raise InputError("It has more cells than the header has names.")
                results.append(parse(row))
            except InputError as error:
                row_errors.append(f"Row {row.number}: {error}")
        if row_errors:
            lines = row_errors[:_MAX_REPORTED_ERRORS]
            if len(row_errors) > len(lines):
                lines.append(f"And {len(row_errors) - len(lines)} more.")
            count = "One row" if len(row_errors) == 1 else f"{len(row_errors)} rows"
            raise InputError("\n  ".join([f"{count} cannot be read.", *lines]), path=self.path)
        if not results:
            raise InputError("There are no rows below the header.", path=self.path)
        return results

    def _index_columns(self, row: Row, found: Sequence[tuple[str | None, int]]) -> dict[str, int]:
        columns: dict[str, int] = {}
        for key, index in found:
            if key is not None and columns.setdefault(key, index) != index:
                both = f"{row.cells[columns[key]]!r} and {row.cells[index]!r}"
                cause = f"The columns {both} could both be {key!r}."
                raise InputError(cause, path=self.path, advice="Rename or remove one.")
        return columns


def _is_total_row(row: Row) -> bool:
    """Return whether `row` is a label such as `Total`, followed by sums."""
    label, *others = filter(None, row.cells)
    return (
        normalise_name(label) in ("total", "totals", "grand total", "sum")
        and bool(others)
        and all(re.fullmatch(r"[\d\s.,'%eE+\-]+", cell) for cell in others)
    )


def normalise_name(text: str) -> str:
    """Return `text` in NFKC form and case-folded, with one space for each run of punctuation."""
    return " ".join(re.findall(r"[^\W_]+", normalise_text(text).casefold()))


def normalise_id(text: str) -> str:
    """Return the patient ID `text` without the case, zeros and `.0` that spreadsheets alter."""
    match = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text)
    return match[1] if match else "" if is_blank(text) else " ".join(text.casefold().split())


def unify_spellings(names: Iterable[str]) -> tuple[str, ...]:
    """Replace each of `names` by the first one that differs from it only in case or punctuation."""
    first: dict[str, str] = {}
    return tuple(first.setdefault(normalise_name(name), name) for name in names)


def is_blank(cell: str) -> bool:
    """Return whether `cell` is empty or a missing-value marker such as `NA`."""
    return cell.casefold() in _MISSING_VALUE_MARKERS


def parse_flag(cell: str, *, dash_is_negative: bool = False) -> bool | None:
    """Parse `cell` as a boolean, or None if it is blank. Raises `InputError` otherwise.

    `dash_is_negative` comes from `uses_sign_notation`; without it, a dash is ambiguous.
    """
    word = cell.casefold()
    if word in _TRUE_WORDS or word in _FALSE_WORDS:
        return word in _TRUE_WORDS
    if word in _MISSING_VALUE_MARKERS:
        return None
    if dash_is_negative and word in DASHES:
        return False
    advice = "Write 1 or 0, or leave it empty if it is not known."
    if word == "none" or word in DASHES:
        raise InputError(f"{cell!r} is ambiguous: negative, or not assessed.", advice=advice)
    raise InputError(f"{cell[:40]!r} is neither yes nor no.", advice=advice)


def uses_sign_notation(rows: Iterable[Row], columns: Collection[int | None]) -> bool:
    """Return whether `columns` contain `+`, and no way to write a negative but a dash."""
    words = {row.get_cell(column).casefold() for row in rows for column in columns}
    return "+" in words and not words & _FALSE_WORDS


def is_flag(cell: str) -> bool:
    """Return whether `cell` is a spelling of yes or no."""
    word = cell.casefold()
    return word in _TRUE_WORDS or word in _FALSE_WORDS or word in DASHES


def is_t_category_column(name: str, cells: set[str]) -> bool:
    """A `ColumnFilter` that tells `cT` or `pT` from a yes/no column such as `CT`."""
    return name not in ("ct", "pt") or not all(map(is_flag, cells))


def parse_number(cell: str) -> float | None:
    """Parse `cell`, with a decimal point or comma, or return None if it is blank.

    Raises `InputError` if it is not a finite number, or its comma may be a thousands separator.
    """
    if is_blank(cell):
        return None
    if cell.casefold() == "none":
        advice = "Write 0, or leave it empty if it is not known."
        raise InputError(f"{cell!r} is ambiguous: zero, or not assessed.", advice=advice)
    text = cell.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        advice = "Write it without a thousands separator, or with a decimal point."
        raise InputError(f"The comma in {cell!r} is ambiguous.", advice=advice)
    if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
        number = float(text.replace(",", "."))
        if math.isfinite(number):
            return number
    raise InputError(f"{cell[:40]!r} is not a number.")


def read_table(path: Path | str, max_bytes: int = MAX_BYTES) -> Table:
    """Read the CSV, gzipped CSV or xlsx file at `path`.

    Raises `InputError` if it is unreadable, empty, or exceeds `max_bytes`, `MAX_ROWS` or
    `MAX_CELLS`.
    """
    path = Path(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"The table is larger than {max_bytes // 10**6} MB.")
        data = path.read_bytes()
        data = _decompress_gzip(data, max_bytes) if data.startswith(b"\x1f\x8b") else data
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("This is an old or encrypted Excel file. Save it as xlsx or CSV.")
        sheets = (
            _parse_workbook(data, max_bytes)
            if data.startswith(b"PK\x03\x04")
            else [_build_rows(_parse_csv(data))]
        )
    except OSError as error:
        raise InputError(f"Cannot read this file: {error.strerror}.", path=path) from error
    except csv.Error as error:
        raise InputError(f"This is not a well-formed CSV file ({error}).", path=path) from error
    except InputError as error:
        raise InputError(error.cause, path=path) from error
    if not any(sheets):
        raise InputError("The table is empty.", path=path)
    return Table(path, tuple(sheets))


def write_csv(path: Path, rows: Iterable[Iterable[object]], *, overwrite: bool = True) -> None:
    """Atomically write `rows` to `path`, escaping text that a spreadsheet would run as a formula.

    Raises `OutputError` if `path` cannot be written, or exists while `overwrite` is false.
    """

    def escape_formula(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES)
        return f"'{value}" if is_formula else value

    with (
        write_file_atomically(path, overwrite=overwrite) as staged,
        staged.open("w", encoding="utf-8", newline="") as stream,
    ):
        csv.writer(stream).writerows(map(escape_formula, row) for row in rows)


def _decompress_gzip(data: bytes, max_bytes: int) -> bytes:
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError("This gzip file is truncated or damaged.") from error
    if len(text) > max_bytes:
        raise InputError(f"The table unpacks to more than {max_bytes // 10**6} MB.")
    return text


def _build_rows(grid: Iterable[list[str]]) -> tuple[Row, ...]:
    rows, total = [], 0
    for number, values in enumerate(grid, start=1):
        text = "".join(values)
        verbatim = cells = list(map(_unescape_formula if "'" in text else str.strip, values))
        if not text.isascii():
            cells = list(map(normalise_text, verbatim))
        total += len(cells) or 1
        changed = None if cells == verbatim else tuple(verbatim)
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, tuple(cells), changed))
        if len(rows) > MAX_ROWS + _MAX_HEADER_ROWS + 1:  # The last row may be a total.
            raise InputError(f"The table has more than {MAX_ROWS:,} rows.")
        if total > MAX_CELLS:
            raise InputError(f"The table has more than {MAX_CELLS:,} cells.")
    return tuple(rows)


def _unescape_formula(text: str) -> str:
    """Strip `text`, and remove the apostrophe that `write_csv` puts before a formula character."""
    text = text.strip()
    is_escaped = text.startswith("'") and text[1:].lstrip().startswith(_FORMULA_PREFIXES)
    return text[1:].lstrip() if is_escaped else text


def normalise_text(text: str) -> str:
    """Return `text` stripped, in NFKC form and without zero-width spaces."""
    if not text.isascii():
        text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text))
    return text.strip()


def _parse_csv(data: bytes) -> Iterator[list[str]]:
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError("This is neither a CSV nor an xlsx file.")

    def split_rows(separator: str, part: str, strict: bool) -> Iterator[list[str]]:
        stream = io.StringIO(part, newline="")
        return csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)

    def score_separator(separator: str) -> int:
        # Decimal commas split rows too, but only the true separator also splits the header.
        rows = list(split_rows(separator, text[:100_000], strict=False))[: 4 * _MAX_HEADER_ROWS]
        names = max((sum(c.lower() != c.upper() for c in row) for row in rows), default=0)
        return sum(min(len(row), names) for row in rows)

    return split_rows(max(",;\t|", key=score_separator), text, strict=True)


def _parse_workbook(data: bytes, max_bytes: int) -> list[tuple[Row, ...]]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 5 * max_bytes:
                raise InputError(f"The workbook unpacks to more than {5 * max_bytes // 10**6} MB.")
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()
            grids = (sheet.iter_rows(values_only=True) for sheet in sheets)
            return [
                _build_rows(["" if v is None else str(v) for v in row] for row in g) for g in grids
            ]
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates its zip and XML readers' exceptions.
        raise InputError("This is not a readable xlsx workbook.") from error
