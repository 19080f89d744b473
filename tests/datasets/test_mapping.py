"""Proposing regions for local structure names, and reading mapping tables."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import ALL_LEVELS
from lymphplanner.anatomy.regions import Region, parse_region
from lymphplanner.datasets.mapping import propose_mapping, read_mapping, write_mapping
from lymphplanner.errors import InputError
from tests.support.datasets import write_boxes

PROPOSALS = {
    "LN_Neck_IVA_L": "L-IVa",
    "Level 2-4 left": "L-II+III+IVa",
    "LK Level III re": "R-III",
    "CTVn_R_II+III+Va": "R-II+III+Va",
    "Lt Level V": "L-Va+Vb",
    "level 1a": "Ia",
    "Parotis li": "Parotid_L",
    "Parotid(R) - CTV": None,
    "CTVn^L_Ib": "L-Ib without gland",
    **dict.fromkeys(
        ("CTV 2 L", "CTV_5600", "Level II", "Level II L R", "PTV II L", "L_II_IV", "IIa_L", "Body")
    ),
}


def test_only_unambiguous_names_are_mapped():
    proposed = propose_mapping(PROPOSALS, {})
    assert {name: region and str(region) for name, region in proposed.items()} == PROPOSALS


def test_institution_export_names_are_recognised():
    assert propose_mapping(["hals2"], {"LN_Neck_II_R": "Hals2"}) == {"hals2": parse_region("R-II")}


@given(st.frozensets(st.sampled_from(ALL_LEVELS), min_size=1), st.booleans())
def test_region_round_trips_through_text(levels, spares):
    region = Region(levels, spares_gland=spares and bool(Region(levels).contained_glands))
    assert parse_region(str(region)) == region


@pytest.mark.parametrize(
    "content",
    [
        "name,structure\nHals ü,L-II+III\nCTV,\n".encode(),
        "Mapping\r\n\r\nROI name;Level\r\nHals ü; l-ii+iii \r\nCTV;-\r\n".encode("utf-8-sig"),
        "structure\tname\nL-II-III\tHals ü\nnot used\tCTV\n".encode("utf-16"),
    ],
)
def test_mapping_table_variants_parse_identically(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)
    assert read_mapping(tmp_path / "m.csv") == {"Hals ü": parse_region("L-II+III"), "CTV": None}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,II", "not a level"), (",L-II", "no name"), ("a,L-II\nA,R-II", "two different structures")],
)
def test_invalid_mapping_row_raises_error_with_cause(tmp_path, rows, cause):
    (tmp_path / "m.csv").write_text(f"name,structure\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_mapping(tmp_path / "m.csv")


def test_proposed_mapping_round_trips_with_corrections(run_cli, neck_phantom, tmp_path):
    root, first = write_boxes(tmp_path / "set", neck_phantom), tmp_path / "first.csv"
    assert run_cli("train", root, "--propose", first)[0] == 0
    first.write_text(first.read_text("utf-8-sig").replace("R-II,R-II", "R-II,") + "Typo,L-Va\n")
    assert run_cli("evaluate", root, "--propose", first)[0] == 1
    status, _, error_text = run_cli(
        "evaluate", root, "--mapping", first, "--propose", tmp_path / "2.csv"
    )
    assert status == 0 and "lacks these names of the mapping: Typo" in error_text
    assert read_mapping(tmp_path / "2.csv") == {
        "L-II": parse_region("L-II"),
        "L-III+IVa": parse_region("L-III+IVa"),
        "R-II": None,
    }


@pytest.mark.parametrize(
    "name",
    [
        "LN\N{FULLWIDTH LEFT PARENTHESIS}左\N{FULLWIDTH RIGHT PARENTHESIS}",
        "Lymphknoten ²",
        "Re\N{COMBINING ACUTE ACCENT}gion",
        "-old; II",
        "Total",
    ],
)
def test_name_survives_writing_and_reading(tmp_path, name):
    expected = {"Body": None, name: parse_region("L-II")}
    write_mapping(tmp_path / "mapping.csv", expected)
    assert read_mapping(tmp_path / "mapping.csv") == expected
