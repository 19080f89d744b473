import numpy as np
import openpyxl
import pytest

from lymphplanner.errors import InputError
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.spread import Midline

NAN = np.nan
FLAT_TABLE = """\
id,subsite,t_stage,side,crosses_midline,MRI left II,MRI right II,pathology left Ia,pathology left Ib
a,C09.9,2,left,no,1,0,0,0
b,tongue,pT4a,right,yes,1,0,,0
c,C32.1,T1,central,,0,,,1
"""
LYDATA = """\
patient,tumor,tumor,tumor,CT,CT,CT,CT,PET,positive_dissected
{0},{1},{1},{1},{2},ipsi,ipsi,contra,ipsi,ipsi
id,subsite,t_stage,extension,date,IIa,IIb,III,II,II
1,C01,3,True,2020-01-01,False,True,False,False,4
2,C09,0,,2020-01-01,False,False,,True,0
"""


def read_cohort_text(tmp_path, text, name="cohort.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_cohorts([tmp_path / name])


def assert_matches_flat_table(cohort):
    assert cohort.subsite.tolist() == ["C09", "C02", "C32.1"]
    assert cohort.t_category.tolist() == [2, 4, 1]
    assert cohort.midline.tolist() == [Midline.LATERAL, Midline.CROSSING, Midline.CENTRAL]
    np.testing.assert_array_equal(cohort.imaging_calls[:, 1], [[1, 0, 0], [0, 1, NAN]])
    np.testing.assert_array_equal(cohort.pathology_calls[:, 0], [[0, NAN, 1], [NAN, NAN, NAN]])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "Our patients, 2020\n\n" + text.replace(",", ";").replace("\n", "\r\n;;\r\n"),
        lambda text: "\ufeff" + text.upper().replace(",", "\t"),
        lambda text: text.replace("MRI left II", "Left level 2 (MR)").replace("t_stage", "T"),
        lambda text: text.replace(",1", ", TRUE").replace(",0", ", neg").replace(",,", ",n/a,"),
    ],
)
def test_flat_table_variants_parse_identically(tmp_path, change):
    assert_matches_flat_table(read_cohort_text(tmp_path, change(FLAT_TABLE)))


def test_xlsx_data_sheet_is_detected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    for line in FLAT_TABLE.splitlines():
        sheet.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
    workbook.save(tmp_path / "cohort.xlsx")
    assert_matches_flat_table(read_cohorts([tmp_path]))


@pytest.mark.parametrize("words", [("core", "core", "core"), ("#", "1", "info")])
def test_both_lydata_layouts_are_parsed(tmp_path, words):
    cohort = read_cohort_text(tmp_path, LYDATA.format(*words))
    assert cohort.midline.tolist() == [Midline.CROSSING, Midline.UNKNOWN]
    assert set(cohort.calls) == {"CT", "PET"}
    np.testing.assert_array_equal(cohort.calls["CT"][0, 1], [1, 0])
    np.testing.assert_array_equal(cohort.imaging_calls[0, 1], [1, 1])
    # 0.81 * 0.21 against 0.24 * 0.86, then 0.19 * 0.79 against 0.76 * 0.14.
    np.testing.assert_array_equal(cohort.consensus_calls[0, 1], [0, 1])


def test_error_lists_every_invalid_row(tmp_path):
    text = FLAT_TABLE.replace("tongue", "toe").replace("T1", "T7") + "a,C09,1,left,no,0,0,0,0\n"
    with pytest.raises(InputError) as caught:
        read_cohort_text(tmp_path, text + "e,C09,1,left,no,maybe,0,0,0\nf,C09,1,,no,0,0,0,0\n")
    for part in (
        "cohort.csv: 5 rows",
        "Row 3: In 'subsite'",
        "Row 4: In 't_stage'",
        "Row 5: It has the same id as row 2",
        "Row 6: In 'MRI left II': 'maybe'",
        "Row 7: The tumour's side",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subsite,age\nC09,50\n", "no column named 't_stage'"),
        ("subsite,T,age\nC09,1,50\n", "No column holds findings"),
        ("subsite,T,left II\nC09,1,0\n", "no column 'side'"),
        ("subsite,T,ipsi II,III\nC09,1,0,0\n", "Only some findings name a side"),
        ("subsite,T,CT ipsi II,ipsi 2 CT\nC09,1,0,0\n", "the same finding"),
        ("subsite,T,ipsi II\n" + "C09,1,1\nC09,1,\n" * 10, "No level is negative"),
        ("subsite,T,ipsi II\n", "no rows"),
    ],
)
def test_invalid_table_raises_input_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_cohort_text(tmp_path, text)


def test_duplicate_table_raises_input_error(tmp_path):
    read_cohort_text(tmp_path, FLAT_TABLE)
    with pytest.raises(InputError, match="twice"):
        read_cohorts([tmp_path, tmp_path / "cohort.csv"])
