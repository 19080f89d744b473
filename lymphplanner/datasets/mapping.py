"""The mapping from a dataset's structure names to regions: proposal, reading and writing."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from lymphplanner.anatomy.regions import Region, guess_region, parse_region
from lymphplanner.errors import InputError
from lymphplanner.storage.tables import Row, is_blank, normalise_text, read_table, write_csv

NameMapping = Mapping[str, Region | None]
"""The region of each structure name; None if the structure is not used."""

_SUBLEVEL_II_PATTERN = re.compile(r"(?:(?<![IViv\d])(?:II|ii|Ii)|(?<!\d)2)([abAB])(?![a-z])")


def normalise_name(name: str) -> str:
    """Return `name` with Unicode form, case and whitespace normalised, for comparison."""
    return " ".join(normalise_text(name).casefold().split())


def propose_mapping(
    names: Collection[str], institution_names: Mapping[str, str]
) -> dict[str, Region | None]:
    """Guess the region of each of `names`. IIa and IIb map to level II only as a pair.

    `institution_names` maps standard ROI names to the institution's export names.
    """
    standard = {normalise_name(local): name for name, local in institution_names.items()}
    guesses = {name: guess_region(standard.get(normalise_name(name), name)) for name in names}
    sublevels = {
        name: (guess_region(name[: match.start(1)] + name[match.end(1) :]), match[1].lower())
        for name in names
        if (match := _SUBLEVEL_II_PATTERN.search(name))
    }
    for name, (region, _) in sublevels.items():
        if {(region, "a"), (region, "b")} <= set(sublevels.values()):
            guesses[name] = region
    return guesses


def find_unpaired_sublevels(names: Collection[str]) -> set[str]:
    """Return those of `names` (all of one region) that are IIa without IIb, or the reverse."""
    letters = {
        name: match[1].lower() for name in names if (match := _SUBLEVEL_II_PATTERN.search(name))
    }
    return set(letters) if len(set(letters.values())) == 1 else set()


def read_mapping(path: Path) -> dict[str, Region | None]:
    """Read the table at `path`, with the columns `name` and `structure`.

    Raises:
        InputError: A column is missing, or a row is invalid or contradicts another.
    """
    table = read_table(path)
    header = table.find_header(
        {"name": ("roi", "roi name", "local name", "label"), "structure": ("level", "levels")}
    )
    seen: dict[str, Region | None] = {}

    def parse_row(row: Row) -> tuple[str, Region | None]:
        name = row.get_verbatim_cell(header.columns["name"])
        text = row.get_cell(header.columns["structure"])
        unused = is_blank(text) or text.casefold() in ("-", "none", "ignore", "not used")
        region = None if unused else parse_region(text)
        if region and not name:
            raise InputError(f"{region} is given for no name.")
        if seen.setdefault(normalise_name(name), region) != region:
            raise InputError(f"{name!r} is mapped to two different structures.")
        return name, region

    return dict(table.parse_rows(header, parse_row))


def write_mapping(path: Path, name_mapping: NameMapping, *, overwrite: bool = True) -> None:
    """Write `name_mapping` to `path` as a CSV file that `read_mapping` reads."""
    rows = ((name, str(region or "")) for name, region in name_mapping.items())
    write_csv(path, [("name", "structure"), *rows], overwrite=overwrite)
