"""Cohort tables that could be misread without an error."""

import numpy as np
import openpyxl
import pytest

from lymphplanner.errors import InputError
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.covariates import Covariate
from lymphplanner.storage.tables import write_csv
from tests.support.cli import run_main

LEVEL_NAMES = ("II", "III", "IV")


def make_columns(seed=0, count=40):
    rng = np.random.default_rng(seed)
    columns = {
        "id": [f"{index:03}" for index in range(count)],
        "centre": ["Bern"] * count,
        "subsite": ["tonsil"] * count,
        "t_stage": rng.integers(1, 5, count).tolist(),
    }
    for source in ("CT", "pathology"):
        for level in LEVEL_NAMES:
            columns[f"{source} ipsi {level}"] = rng.integers(0, 2, count).tolist()
    return columns


def write_columns(path, columns, rows=slice(None)):
    lines = [list(columns), *list(zip(*columns.values(), strict=True))[rows]]
    if path.suffix == ".csv":
        write_csv(path, lines)
    else:
        workbook = openpyxl.Workbook()
        for line in lines:
            workbook.active.append(line)
        workbook.save(path)
    return path


def read_columns(tmp_path, columns):
    return read_cohorts([write_columns(tmp_path / "cohort.csv", columns)])


def respell_findings(columns, positive, negative):
    return {
        name: [positive if cell else negative for cell in cells] if "ipsi" in name else cells
        for name, cells in columns.items()
    }


@pytest.mark.parametrize("omitted", [(), ("centre",), ("id", "centre")])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(10, 30)])
def test_patients_in_two_files_are_rejected(tmp_path, omitted, rows):
    columns = {name: cells for name, cells in make_columns().items() if name not in omitted}
    write_columns(tmp_path / "a.csv", columns)
    write_columns(tmp_path / "b.xlsx", columns, rows)
    with pytest.raises(InputError, match=r"b\.xlsx: .*a\.csv"):
        read_cohorts([tmp_path])


def test_one_shared_id_at_one_centre_is_rejected(tmp_path):
    write_columns(tmp_path / "a.csv", make_columns())
    write_columns(tmp_path / "b.csv", make_columns(1) | {"id": range(39, 79)})
    with pytest.raises(InputError, match="1 of its patients is also in"):
        read_cohorts([tmp_path])


@pytest.mark.parametrize("centre", ["Bern", "Lyon"])
def test_restarted_numbering_is_not_a_duplicate(tmp_path, centre):
    write_columns(tmp_path / "a.csv", make_columns())
    write_columns(tmp_path / "b.csv", make_columns(1) | {"centre": [centre] * 40})
    assert len(read_cohorts([tmp_path])) == 80


@pytest.mark.parametrize("name", ["T classification", "cT", "pT"])
def test_ct_flag_column_is_not_the_t_category(tmp_path, name):
    columns = make_columns() | {"CT": [1] * 39 + [0]}
    expected = columns.pop("t_stage")
    assert read_columns(tmp_path, columns | {name: expected}).t_category.tolist() == expected
    with pytest.raises(InputError, match="no column named 't_stage'"):
        read_columns(tmp_path, columns)


def test_row_number_column_is_not_the_n_category(tmp_path):
    actual = read_columns(tmp_path, make_columns() | {"N": range(40)})
    assert np.isnan(actual.covariate_inputs[Covariate.N3]).all()


def test_extension_column_is_ambiguous(tmp_path):
    with pytest.raises(InputError, match="'extension' is ambiguous"):
        read_columns(tmp_path, make_columns() | {"Extension": [0, 1] * 20})


@pytest.mark.parametrize("dash", ["-", "\N{MINUS SIGN}", "\N{EN DASH}"])
def test_signs_are_read_as_positive_and_negative(tmp_path, dash):
    actual = read_columns(tmp_path, respell_findings(make_columns(), "+", dash))
    np.testing.assert_equal(actual.calls, read_columns(tmp_path, make_columns()).calls)


@pytest.mark.parametrize("negative", ["none", "None", "-"])
def test_ambiguous_negative_is_rejected(tmp_path, negative):
    with pytest.raises(InputError, match=f"'{negative}' is ambiguous"):
        read_columns(tmp_path, respell_findings(make_columns(), 1, negative))


@pytest.mark.parametrize("involved_cell", ["", 1])
def test_imaging_inferred_from_pathology_is_rejected(capsys, tmp_path, involved_cell):
    columns = make_columns(count=60)
    for level in LEVEL_NAMES:
        pathology = columns[f"pathology ipsi {level}"]
        columns[f"CT ipsi {level}"] = [involved_cell if cell else 0 for cell in pathology]
    path = write_columns(tmp_path / "cohort.csv", columns)
    assert run_main("validate", "--risk-model", "bundled", path) == 1
    assert "inferred from it" in capsys.readouterr().err


def test_true_cn0_cohort_keeps_its_imaging_under_any_ids(tmp_path):
    columns = make_columns() | {f"CT ipsi {level}": [0] * 40 for level in LEVEL_NAMES}
    columns = {name.replace("CT ", ""): cells for name, cells in columns.items()}
    columns["id"] = [f"2023-CLB-{name}" for name in columns["id"]]
    assert read_columns(tmp_path, columns).evaluable_mask.sum() == 120


def test_pathology_per_specimen_is_left_out(tmp_path):
    columns = make_columns() | {f"pathology ipsi {level}": [0, 1] * 20 for level in LEVEL_NAMES}
    cohort = read_columns(tmp_path, columns)
    assert set(cohort.calls) == {"CT"} and "per specimen" in " ".join(cohort.notes)
