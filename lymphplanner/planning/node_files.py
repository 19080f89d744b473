"""Reading of nodes and their radiomic features from CTs with label maps or RTSTRUCTs.

Modules that need scipy or SimpleITK are imported on use, since a table of features needs neither.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.loaded_ct import LoadedCt, load_ct
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.feature_table import (
    ARTERIAL,
    MAX_TABLE_BYTES,
    SINGLE,
    VENOUS,
    Features,
    FeatureTable,
    NodeMetadata,
    find_node_header,
    has_features,
    read_features,
)
from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS, FeatureSettings
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.storage.tables import Row, read_table, uses_sign_notation

if TYPE_CHECKING:
    from lymphplanner.planning.structures.nodes import Node

_LIST_COLUMNS = {
    "image": ("ct", "arterial", "arterial image", "image path"),
    "mask": ("arterial mask", "mask path", "rtstruct", "structures"),
    "roi": ("roi name", "mask label"),
    "series": ("series uid", "arterial series"),
    "venous": ("venous image",),
    "venous_mask": (),
    "venous_series": (),
}


@dataclass(frozen=True)
class NodeSource:
    """The image and mask files of one patient. With `venous`, `image` is the arterial phase."""

    image: Path
    mask: Path
    roi: str = ""
    """An ROI name or a label value; by default, all labels or all nodal GTVs."""
    series: str | None = None
    venous: Path | None = None
    venous_mask: Path | None = None
    venous_series: str | None = None


def _ignore_warning(_: str) -> None:
    pass


def load_ct_with_warnings(
    path: Path, series_uid: str | None, report_warning: Callable[[str], None]
) -> LoadedCt:
    """Return `load_ct(path, series_uid)`, and pass each of its warnings to `report_warning`."""
    scan = load_ct(path, series_uid)
    for warning in scan.warnings:
        report_warning(f"{path}: {warning}")
    return scan


def read_nodes(
    path: Path,
    scan: LoadedCt,
    roi: str = "",
    report_warning: Callable[[str], None] = _ignore_warning,
) -> list[Node]:
    """Return one node per connected component of the masks in `path`, on the grid of `scan`.

    `roi` selects a name, a label value or one component (`GTV #2`). The default is all nodal GTVs,
    or all labels of a label map that names none. Raises `InputError` if nothing matches.
    """
    from lymphplanner.planning.mask_files import read_mask_file
    from lymphplanner.planning.structures.nodes import split_nodes

    mask_file = read_mask_file(path, scan)
    requested = roi.strip().casefold()
    selected = mask_file.select_masks(requested)
    nodes = [
        node
        for entry in selected
        for node in split_nodes(entry.unique_name, entry.mask)
        if not requested or requested in (*entry.keys, node.name.casefold())
    ]
    if not nodes:
        cause = f"There is no {roi!r} here." if requested else "No ROI is named as a node."
        names = ", ".join(entry.unique_name for entry in mask_file.masks)
        raise InputError(cause, path=path, advice=f"Name one of: {names}.")
    for warning in mask_file.list_warnings(selected):
        report_warning(f"{path}: {warning}")
    return nodes


def segment_neck_levels(
    volume: CtImage, progress: Progress = ignore_progress
) -> Mapping[Level, Mask]:
    """Segment `volume` with the configured model and return its levels; empty if it contains no
    neck.
    """
    from lymphplanner.planning.policy import Policy
    from lymphplanner.segmentation.bundle import load_bundle_or_builtin
    from lymphplanner.segmentation.pipeline import NoNeckError, segment

    bundle_directory = Policy.load().network
    try:
        return segment(volume, load_bundle_or_builtin(bundle_directory), progress).levels
    except NoNeckError:
        return {}


def extract_node_features(
    node: Mask,
    scans: Mapping[str, LoadedCt],
    settings: FeatureSettings = DEFAULT_SETTINGS,
    second_mask: Mask | None = None,
) -> Features:
    """Extract the features of `node`, a mask on the first of `scans`, in each phase.

    In the second phase the node is `second_mask`, or else is propagated by registration. Raises
    `InputError` if the phases have different patient IDs.
    """
    from lymphplanner.nodes.radiomics.extraction import extract_features

    first, *others = scans.values()
    masks = [node]
    for other in others:
        from lymphplanner.registration.node_phases import propagate_node

        if first.series and other.series and first.series.patient.id != other.series.patient.id:
            raise InputError("The two phases have different patient IDs.")
        masks.append(second_mask or propagate_node(node, first.volume, other.volume))
    return {
        phase: extract_features(scan.volume, mask, settings)
        for (phase, scan), mask in zip(scans.items(), masks, strict=True)
    }


def extract_source_features(
    source: NodeSource,
    settings: FeatureSettings = DEFAULT_SETTINGS,
    phase: str = SINGLE,
    load_scan: Callable[[Path, str | None], LoadedCt] | None = None,
    report_warning: Callable[[str], None] = _ignore_warning,
) -> list[tuple[NodeMetadata, Features]]:
    """Extract the features of each node in `source` with `settings`.

    `phase` names the phase of a single image, and `load_scan` reads a CT from a path and a series
    UID. The readers' warnings go to `report_warning`.
    """
    load_scan = load_scan or partial(load_ct_with_warnings, report_warning=report_warning)
    if (source.venous_mask or source.venous_series) and not source.venous:
        raise InputError("A venous mask or series needs a venous image.")
    scan = load_scan(source.image, source.series)
    nodes, scans = read_nodes(source.mask, scan, source.roi, report_warning), {phase: scan}
    venous_masks: list[Mask | None] = [None] * len(nodes)
    if source.venous:
        scans = {ARTERIAL: scan, VENOUS: load_scan(source.venous, source.venous_series)}
    if source.venous_mask:
        venous_nodes = read_nodes(source.venous_mask, scans[VENOUS], source.roi, report_warning)
        venous_masks = [
            _find_corresponding_mask(node, nodes, venous_nodes, source.venous_mask)
            for node in nodes
        ]
    rows = []
    for node, venous_mask in zip(nodes, venous_masks, strict=True):
        try:
            rows.append(
                (
                    NodeMetadata(node.name),
                    extract_node_features(node.mask, scans, settings, venous_mask),
                )
            )
        except InputError as error:
            raise InputError(f"Node {node.name}: {error}", path=source.mask) from error
    return rows


def read_node_table(
    path: Path,
    settings: FeatureSettings = DEFAULT_SETTINGS,
    progress: Progress = ignore_progress,
    report_warning: Callable[[str], None] = _ignore_warning,
) -> FeatureTable:
    """Read the table at `path`: either features, or image and mask paths from which the features
    are extracted with `settings`.

    Raises `InputError`, with the row number, for a missing file or a mask with several nodes.
    """
    table = read_table(path, MAX_TABLE_BYTES)
    header = find_node_header(table, _LIST_COLUMNS)
    if has_features(header) or not {"image", "mask"} & header.columns.keys():
        return read_features(table, header)
    if missing := {"image", "mask"} - header.columns.keys():
        raise InputError(f"There is no column named {missing.pop()!r}.", path=path)
    has_signs = uses_sign_notation(header.body, [header.columns.get("label")])

    def parse_row(row: Row) -> tuple[NodeMetadata, NodeSource]:
        text = {key: row.get_verbatim_cell(header.columns.get(key)) for key in _LIST_COLUMNS}
        files: dict[str, Path | None] = {}
        for key in ("image", "mask", "venous", "venous_mask"):
            files[key] = file = path.parent / text[key].replace("\\", "/") if text[key] else None
            if file is None and key != "venous_mask" and key in header.columns:
                raise InputError(f"It names no {key}.")
            if file is not None and not file.exists():
                raise InputError("There is no such file or folder.", path=file)
        assert files["image"] and files["mask"]
        first = NodeSource(files["image"], files["mask"], text["roi"], text["series"] or None)
        return NodeMetadata.from_row(header, row, dash_is_negative=has_signs), replace(
            first,
            venous=files["venous"],
            venous_mask=files["venous_mask"],
            venous_series=text["venous_series"] or None,
        )

    entries, rows = table.parse_rows(header, parse_row), []
    load_scan = lru_cache(2)(partial(load_ct_with_warnings, report_warning=report_warning))
    for row_index, (details, source) in enumerate(entries):
        progress(
            row_index / len(entries),
            f"Working out features: {row_index // 10 * 10} of {len(entries)}",
        )
        try:
            found = extract_source_features(source, settings, SINGLE, load_scan, report_warning)
            if len(found) > 1:
                names = ", ".join(repr(node.node) for node, _ in found[:10])
                raise InputError(f"It holds several nodes. Name one in the column 'roi': {names}.")
        except InputError as error:
            raise InputError(f"Row {details.row}: {error}", path=path) from error
        rows.append((details, found[0][1]))
    return FeatureTable.from_rows(rows, settings)


def _find_corresponding_mask(
    node: Node, nodes: list[Node], candidates: list[Node], path: Path
) -> Mask:
    """Return the mask in `candidates` that has the label of `node` and is one connected
    component.
    """
    if len(nodes) == len(candidates) == 1 and node.name == node.structure:
        return candidates[0].mask
    matches = [other for other in candidates if other.name == other.structure == node.name]
    if not matches:
        advice = "Give each node its own label or ROI name, the same in both phases."
        raise InputError(f"Nothing here matches node {node.name}.", path=path, advice=advice)
    return matches[0].mask
