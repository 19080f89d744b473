"""Outline, measure, extract features from and score lymph nodes that are given as files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lymphplanner.errors import InputError
from lymphplanner.imaging.file_names import get_image_suffix
from lymphplanner.nodes.feature_table import SINGLE, FeatureTable
from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS, FeatureSettings
from lymphplanner.planning.node_files import (
    NodeSource,
    extract_source_features,
    load_ct_with_warnings,
    read_node_table,
    read_nodes,
    segment_neck_levels,
)
from lymphplanner.progress import Progress
from lymphplanner.storage.atomic import write_file_atomically

if TYPE_CHECKING:
    from lymphplanner.nodes.classifier import Classifier, NodeScore
    from lymphplanner.planning.structures.nodes import NodeDescription


def write_node_outline(
    image_path: Path,
    series_uid: str | None,
    point_lps: Sequence[float],
    looseness: int,
    output_path: Path,
    report_warning: Callable[[str], None],
    *,
    overwrite: bool,
) -> None:
    """Write the mask of the node at `point_lps` (mm) in the CT at `image_path` to `output_path`.

    `looseness` is that of `outline_node`. Raises `InputError` and `OutputError`.
    """
    from lymphplanner.imaging.image_files import write_image
    from lymphplanner.nodes.outlining import outline_node

    image = load_ct_with_warnings(image_path, series_uid, report_warning).volume
    z, y, x = map(round, image.grid.to_index(point_lps).tolist())
    mask = outline_node(image, (z, y, x), looseness)
    with write_file_atomically(output_path, overwrite=overwrite) as staged_path:
        write_image(staged_path, image.replace_values(mask.to_array().view("uint8")))


def measure_nodes(
    source: NodeSource,
    progress: Progress,
    report_warning: Callable[[str], None],
    *,
    assign_levels: bool,
) -> tuple[Sequence[NodeDescription], bool]:
    """Return the measurements of the nodes in `source`, and whether levels were assigned.

    With `assign_levels`, the CT is segmented if it contains a neck. Raises `InputError`.
    """
    from lymphplanner.planning.structures.nodes import describe_nodes

    ct = load_ct_with_warnings(source.image, source.series, report_warning)
    nodes = read_nodes(source.mask, ct, source.roi, report_warning)
    measurements = describe_nodes(
        ct.volume, nodes, {}
    )  # This rejects invalid nodes before segmenting.
    if assign_levels and (level_masks := segment_neck_levels(ct.volume, progress)):
        return describe_nodes(ct.volume, nodes, level_masks), True
    return measurements, False


def load_feature_table(
    source: NodeSource,
    settings: FeatureSettings,
    progress: Progress,
    report_warning: Callable[[str], None],
    *,
    is_table: bool,
    phase: str = SINGLE,
) -> FeatureTable:
    """Return the features of the nodes in `source`, extracted with `settings` in `phase`.

    With `is_table`, `source.image` is a table of nodes, which may already hold features. Raise
    `InputError` if it is an image or `source` has other fields set.
    """
    if not is_table:
        return FeatureTable.from_rows(
            extract_source_features(source, settings, phase, report_warning=report_warning),
            settings,
        )
    if source.image.is_dir() or get_image_suffix(source.image):
        raise InputError("This image needs a mask as well.", path=source.image)
    if source != NodeSource(source.image, source.image):
        raise InputError("A table names its ROIs, series and phases in its own columns.")
    return read_node_table(source.image, settings, progress, report_warning)


def score_nodes(
    classifier: Classifier,
    source: NodeSource,
    progress: Progress,
    report_warning: Callable[[str], None],
    *,
    is_table: bool,
    phase: str,
) -> tuple[FeatureTable, list[NodeScore]]:
    """Return the table from `load_feature_table`, and the score of `classifier` for each row.

    Raise `InputError` if the table's feature settings differ from the classifier's.
    """
    expected = classifier.manifest.settings
    settings = (expected or DEFAULT_SETTINGS) if is_table else classifier.feature_settings
    table = load_feature_table(
        source, settings, progress, report_warning, is_table=is_table, phase=phase
    )
    if table.settings != expected:
        cause = "These features were not made in the way that the classifier's were."
        advice = f"It takes {expected.to_text()}." if expected else ""
        raise InputError(cause, path=source.image, advice=advice)
    return table, classifier.score_columns(table.phases)
