"""Discovering a dataset's scans in any supported layout, and mapping their names to regions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lymphplanner.anatomy.regions import Region
from lymphplanner.datasets.dicom_layout import find_dicom_scans
from lymphplanner.datasets.image_layouts import find_image_scans, find_label_scans
from lymphplanner.datasets.mapping import NameMapping, normalise_name, propose_mapping
from lymphplanner.datasets.scans import LabelMap, Scan
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.settings import load_settings
from lymphplanner.storage.tables import read_table

MAX_SCANS = 5_000
CASES_FILE = "cases.csv"


@dataclass(frozen=True, eq=False)
class Dataset:
    root: Path
    scans: tuple[Scan, ...]
    name_mapping: NameMapping
    """The region of every name in the dataset, with the mapped names first."""
    notes: tuple[str, ...] = ()

    @property
    def mapped_regions(self) -> frozenset[Region]:
        return frozenset(filter(None, self.name_mapping.values()))

    def corrected(self, corrections: NameMapping) -> Dataset:
        """Return a copy with `corrections` applied to the name mapping; other names are unchanged.

        A numeric name refers to that label value in each label map that has no name for it.
        """
        numbers = {name: (int(name),) for name in corrections if name.isdecimal() and int(name)}
        scans = tuple(_add_numeric_labels(scan, numbers) for scan in self.scans)
        requested = {normalise_name(name): region for name, region in corrections.items()}
        name_mapping = {
            n: requested.get(normalise_name(n), self.name_mapping.get(n))
            for n in _collect_names(scans)
        }
        known = set(map(normalise_name, name_mapping))
        absent = [
            name for name in corrections if corrections[name] and normalise_name(name) not in known
        ]
        note = f"{self.root.name} lacks these names of the mapping: {', '.join(absent[:40])}."
        notes = (*self.notes, note) if absent else self.notes
        return replace(
            self, scans=scans, name_mapping=_sort_mapped_first(name_mapping), notes=notes
        )

    def check_has_levels(self) -> None:
        """Raise `InputError` unless at least one name maps to a lymph-node level."""
        if not any(region.levels for region in self.mapped_regions):
            names = ", ".join(list(self.name_mapping)[:8])
            detail = (
                f"Its names include {names}."
                if names
                else "Its labels have no names but their numbers."
            )
            problem = next(
                (f"{s.name}: {s.error_message}" for s in self.scans if s.error_message), ""
            )
            raise InputError(
                f"No contour is known to be a level. {detail if names else problem or detail}",
                path=self.root,
                advice="Give a mapping: a table with the columns name and structure.",
            )


def open_dataset(
    root: Path, progress: Progress = ignore_progress, *, like: Dataset | None = None
) -> Dataset:
    """List the scans below `root` without reading pixel data, and propose a name mapping.

    If `like` is given, `root` may contain only label maps; those without label names take the names
    of `like`.

    Raises:
        InputError: `root` is missing, has no scans or over `MAX_SCANS`, or has invalid metadata.
    """
    root = Path(root)
    if not root.is_dir():
        raise InputError("There is no such folder.", path=root)
    notes: list[str] = []
    scans = find_image_scans(root, notes)
    if not scans and like:
        maps = (scan.contours for scan in like.scans if isinstance(scan.contours, LabelMap))
        scans = find_label_scans(root, next((label_map.values for label_map in maps), {}))
    scans = scans or find_dicom_scans(root, progress)
    if not scans:
        raise InputError(
            f"There is no dataset here. {' '.join(notes)}".strip(),
            path=root,
            advice="It needs imagesTr and labelsTr folders, or DICOM CTs with structure sets.",
        )
    if len(scans) > MAX_SCANS:
        raise InputError(f"There are more than {MAX_SCANS:,} scans.", path=root)
    scans = list(_make_names_unique(scans))
    if (root / CASES_FILE).is_file():
        scans = _apply_cases_table(scans, root / CASES_FILE)
    name_mapping = _sort_mapped_first(propose_mapping(_collect_names(scans), load_settings().names))
    return Dataset(root, tuple(scans), name_mapping, tuple(notes))


def _collect_names(scans: Sequence[Scan]) -> list[str]:
    return sorted({name for scan in scans for name in scan.structure_names}, key=str.casefold)


def _sort_mapped_first(name_mapping: NameMapping) -> NameMapping:
    return dict(sorted(name_mapping.items(), key=lambda item: item[1] is None))


def _add_numeric_labels(scan: Scan, numbers: dict[str, tuple[int]]) -> Scan:
    if not isinstance(scan.contours, LabelMap):
        return scan
    named = scan.contours.values
    added = {name: value for name, value in numbers.items() if value not in named.values()}
    return replace(scan, contours=replace(scan.contours, values={**named, **added}))


def _make_names_unique(scans: Sequence[Scan]) -> Iterator[Scan]:
    totals, seen = Counter(scan.name for scan in scans), Counter[str]()
    for scan in scans:
        seen[scan.name] += 1
        yield replace(scan, name=scan.name + f" ({seen[scan.name]})" * (totals[scan.name] > 1))


def _apply_cases_table(scans: Sequence[Scan], path: Path) -> list[Scan]:
    """Override patients and cohorts from the table at `path` (`case`, `patient`, `cohort`)."""
    table = read_table(path)
    header = table.find_header({"case": ("scan",)}, {"patient": (), "cohort": ("group",)})
    by_name = {normalise_name(scan.name): scan for scan in scans}
    rows: dict[Scan, tuple[str, str]] = {}
    for row in header.body:
        name, patient, cohort = (
            row.get_cell(header.columns.get(key)) for key in ("case", "patient", "cohort")
        )
        scan = by_name.get(normalise_name(name.replace("\\", "/")))
        if scan is None:
            advice = f"The cases have names such as {scans[0].name!r}."
            raise InputError(f"Row {row.number}: no case is {name!r}.", path=path, advice=advice)
        assignment = patient.casefold() or scan.patient, cohort or scan.cohort
        if rows.setdefault(scan, assignment) != assignment:
            cause = f"Row {row.number}: {name!r} is listed twice, with another patient or cohort."
            raise InputError(cause, path=path)
    return [replace(s, patient=rows[s][0], cohort=rows[s][1]) if s in rows else s for s in scans]
