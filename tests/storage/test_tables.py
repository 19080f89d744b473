import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.errors import InputError
from lymphplanner.storage import tables
from lymphplanner.storage.tables import parse_flag, parse_number, read_table, write_csv

REQUIRED_COLUMNS = {"centre": (), "size_mm": ("size",)}


def read_rows(path):
    table = read_table(path)
    header = table.find_header(REQUIRED_COLUMNS)
    centre, size = (header.columns[key] for key in REQUIRED_COLUMNS)
    return table.parse_rows(
        header, lambda row: (row.get_cell(centre), parse_number(row.get_cell(size)))
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "centre,size_mm\nZürich,1.5\nLyon,\n",
        "Centre;Size (mm)\r\nZürich;1,5\r\nLyon;NA\r\n",
        "sep=;\nExport, Bern, final\n\nSIZE;centre;;\n1,5;Zürich;;\n;;;\n;Lyon\n",
        "centre,size\nZürich,1.5\nLyon,\nTotal:,1.5\n",
        'centre\tsize\r"Zürich"\t1.5\xa0\rcentre\tsize\rLyon',
    ],
)
def test_separator_and_encoding_do_not_change_the_rows(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_rows(tmp_path / "t.csv") == [("Zürich", 1.5), ("Lyon", None)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 cut off", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        (b"\x89PNG\x00\x00\x00\x81\x8d", "neither a CSV"),
        (b'centre,size\n"Bern,1\nLyon,2\n', "well-formed"),
        (b"centre,size\nBern,1,5\n", "Row 2: It has more cells"),
        (b"centre;size\n\nBern;1,500\n", "Row 3: The comma"),
        (b"centre,size,size mm\nBern,1,2\n", "could both be"),
    ],
)
def test_malformed_table_is_refused(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=message) as caught:
        read_rows(tmp_path / "t.csv")
    assert caught.value.path == tmp_path / "t.csv"


def test_row_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 5)
    path = tmp_path / "t.csv"
    path.write_text("Title\ncentre,size\n" + "Bern,1\n" * 5 + "Total,5\n")
    assert len(read_rows(path)) == 5
    for row_count in (6, 100):
        path.write_text("centre,size\n" + "Bern,1\n" * row_count)
        with pytest.raises(InputError, match="more than 5 rows"):
            read_rows(path)


@pytest.mark.parametrize(("limit", "value"), [("MAX_CELLS", 6), ("max_bytes", 12)])
def test_size_limits_are_exact(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(tables, "MAX_CELLS", value if limit == "MAX_CELLS" else 100)
    path, max_bytes = tmp_path / "t.csv", value if limit == "max_bytes" else 100
    path.write_bytes(b"a,b\n" * 3)
    assert len(read_table(path, max_bytes).sheets[0]) == 3
    path.write_bytes(b"a,b\n" * 3 + b"c")
    with pytest.raises(InputError, match=r"more than|larger than"):
        read_table(path, max_bytes)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_parse_number_round_trips(number):
    assert parse_number(repr(number)) == number


def test_parse_flag_accepts_common_spellings():
    assert [parse_flag(cell) for cell in ("Yes", "FALSE", "1.0", "n/a")] == [
        True,
        False,
        True,
        None,
    ]
    with pytest.raises(InputError):
        parse_flag("2")


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(tmp_path / "t.csv", [["=1+1", " @x", "-a", -1.5, "a,b"]])
    with (tmp_path / "t.csv").open(newline="") as stream:
        assert next(csv.reader(stream)) == ["'=1+1", "' @x", "'-a", "-1.5", "a,b"]
