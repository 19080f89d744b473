"""Tables of node counts and of node features that could be misread without an error."""

from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.errors import InputError
from lymphplanner.nodes.feature_table import MAX_NODES, MAX_TABLE_BYTES, SINGLE
from lymphplanner.nodes.staging.cohort import read_dissections
from lymphplanner.planning.node_files import read_node_table
from lymphplanner.training.nodes.cohort import NodeCohort
from tests.support.synthetic_nodes import simulate_feature_table


def write_lines(tmp_path, *lines):
    (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    return tmp_path / "table.csv"


@pytest.mark.parametrize("codes", ["99,99", "97,97", "99,0", "96,2", "20,97", "999,0", "12,999"])
def test_registry_codes_are_left_out_under_any_header(tmp_path, codes):
    cohort = read_dissections(write_lines(tmp_path, "examined,positive", "12,1", codes, "7,0"))
    assert cohort.examined.tolist() == [12, 7] and "1 of 3 rows" in cohort.notes[-1]


def test_yield_among_similar_yields_is_not_a_code(tmp_path):
    expected = [88, 93, 96, 99, 104]
    path = write_lines(tmp_path, "examined,positive", *(f"{count},2" for count in expected))
    assert read_dissections(path).examined.tolist() == expected


def test_codes_for_stage_and_survival_are_unknown(tmp_path):
    header = "examined,positive,t_stage,time,event"
    cohort = read_dissections(write_lines(tmp_path, header, "9,0,88,9999,9", "9,2,2,40,1"))
    np.testing.assert_equal(
        [cohort.t_category, cohort.time, cohort.event], [[-1, 2], [np.nan, 40], [np.nan, 1]]
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["id,examined,positive", "007,9,0", "7,9,0"], "Rows 2 and 3 have the same id"),
        (["examined;positive;time;event", "9;0;1.200;1", "9;0;365;0"], "thousands separator"),
        (["examined,positive", "9,none"], "'none' is ambiguous"),
        (["examined,positive", *["9,0", "12,1"] * 25], "not a count"),
        (["examined,positive,time,vital status", "9,0,5,1"], "is ambiguous"),
    ],
)
def test_ambiguous_count_table_is_rejected(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_dissections(write_lines(tmp_path, *lines))


def test_row_index_is_not_a_feature_and_signs_are_labels(tmp_path):
    rows = (f"{row},p{row},{'+-'[row % 2]},{row**2}" for row in range(12))
    table = read_node_table(write_lines(tmp_path, "Unnamed: 0,patient,label,size", *rows))
    assert table.phases[SINGLE].names == ("size",)
    assert [node.label for node in table.nodes] == [True, False] * 6


@pytest.mark.parametrize("cell", ["(0.5)", "1 444.25"])
def test_feature_in_another_notation_is_not_dropped(tmp_path, cell):
    with pytest.raises(InputError, match="In 'size'"):
        read_node_table(write_lines(tmp_path, "patient,size,density", f"a,{cell},3"))


def test_node_listed_under_two_patients_is_rejected():
    table = simulate_feature_table()
    values = table.phases[SINGLE].values.copy()
    values[50] = values[0]
    with pytest.raises(InputError, match="the same features"):
        NodeCohort.from_table(
            replace(table, phases={SINGLE: replace(table.phases[SINGLE], values=values)})
        )


def test_node_limit_is_exact_and_fits_the_size_limit(tmp_path):
    lines = ["patient,size", *(f"p{row},1.5" for row in range(MAX_NODES))]
    assert len(read_node_table(write_lines(tmp_path, *lines)).nodes) == MAX_NODES
    with pytest.raises(InputError, match="limit of 5,000"):
        read_node_table(write_lines(tmp_path, *lines, "extra,1.5"))
    assert MAX_NODES * 2 * 1409 * len("-1.2345678901234567e-100,") < MAX_TABLE_BYTES
