"""`lymphplanner nodes features`, `nodes train` and `nodes score`."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.common import (
    AsJson,
    Overwrite,
    SeriesUid,
    create_progress_printer,
    print_warning,
)
from lymphplanner.cli.nodes.arguments import MASK_HELP, RoiName, parse_numbers, validate_output_path
from lymphplanner.errors import InputError
from lymphplanner.nodes.feature_table import ARTERIAL, SINGLE, VENOUS
from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS, FeatureSettings
from lymphplanner.storage.atomic import validate_output_paths
from lymphplanner.storage.documents import attribute_errors_to

ImageOrTable = Annotated[Path, Argument(help="A CT; or, without a mask, a table of nodes.")]
OptionalMask = Annotated[Path | None, Argument(help=MASK_HELP)]
Venous = Annotated[Path | None, Option(help="The venous phase; IMAGE is then the arterial one.")]
VenousMask = Annotated[Path | None, Option(help="Its own mask, instead of a registration.")]
VenousSeries = Annotated[str | None, Option(help="Its UID, where the folder holds several.")]


def write_features(
    image: ImageOrTable,
    output: Annotated[Path, Option("-o", "--output", help="The CSV file.")],
    mask: OptionalMask = None,
    roi: RoiName = "",
    series: SeriesUid = None,
    venous: Venous = None,
    venous_mask: VenousMask = None,
    venous_series: VenousSeries = None,
    bin_count: Annotated[int | None, Option(help="Grey levels per image.  [default: 32]")] = None,
    bin_width: Annotated[float | None, Option(help="Instead, bins of this width.")] = None,
    clip_hu: Annotated[str, Option(metavar="LOW,HIGH")] = "{},{}".format(*DEFAULT_SETTINGS.clip_hu),
    margin_mm: Annotated[float, Option(help="Around the node.")] = DEFAULT_SETTINGS.margin_mm,
    voxel_mm: Annotated[float | None, Option(help="Resample to cubes of this size.")] = None,
    z_score: Annotated[bool, Option("--z-score", help="Standardise each slice.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the 1,409 features per phase, with one row a node."""
    from lymphplanner.planning.node_files import NodeSource
    from lymphplanner.workflows.node_analysis import load_feature_table

    if bin_count is not None and bin_width is not None:
        raise InputError("Give --bin-count or --bin-width, not both.")
    validate_output_path(output, image, mask, venous, venous_mask, overwrite=overwrite)
    low, high = map(round, parse_numbers(clip_hu, 2, "-200,300"))
    count = DEFAULT_SETTINGS.bin_count if bin_count is None else bin_count
    settings = FeatureSettings(count, bin_width, (low, high), margin_mm, voxel_mm, z_score)
    source = NodeSource(image, mask or image, roi, series, venous, venous_mask, venous_series)
    table = load_feature_table(
        source, settings, create_progress_printer(), print_warning, is_table=mask is None
    )
    if table.settings != settings:
        raise InputError("This table already holds features.", path=image)
    table.write_csv(output, overwrite=overwrite)
    print(output)


def train_node_classifier(
    table: Annotated[Path, Argument(help="Labelled nodes: their features, or images and masks.")],
    output: Annotated[Path, Option("-o", "--output", help="A folder for the classifier.")],
    neck: Annotated[
        bool, Option("--neck", help="These are neck nodes, so results may enter the risk model.")
    ] = False,
    external: Annotated[
        list[str] | None, Option(metavar="CENTRE", help="Test on it; else on the smaller ones.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier, and report how it does on held-out patients."""
    from lymphplanner.planning.node_files import read_node_table
    from lymphplanner.reports import node_training
    from lymphplanner.workflows.node_training import RESULT_FILE_NAMES, save_training_result

    if not (find_spec("torch") and find_spec("sklearn")):
        advice = "Install the `train` extra: pip install 'lymphplanner[train]'."
        raise InputError("Training needs torch and scikit-learn.", advice=advice)
    validate_output_paths(*(output / name for name in RESULT_FILE_NAMES), overwrite=overwrite)
    progress = create_progress_printer()
    labelled_table = read_node_table(table, progress=progress, report_warning=print_warning)

    from lymphplanner.training.nodes.pipeline import train_classifier

    with attribute_errors_to(table):
        result = train_classifier(
            labelled_table,
            name=output.resolve().name,
            neck=neck,
            external_centres=external or (),
            seed=seed,
            progress=progress,
        )
    save_training_result(output, result, overwrite=overwrite)
    text, content = (
        node_training.format_training_report(result),
        node_training.build_training_json(result),
    )
    print(json.dumps(content, indent=2) if as_json else text)


def print_scores(
    image: ImageOrTable,
    mask: OptionalMask = None,
    model: Annotated[Path | None, Option(help="A folder from `nodes train`.")] = None,
    roi: RoiName = "",
    series: SeriesUid = None,
    phase: Annotated[
        str | None,
        Option(metavar="arterial|venous", help="Of a lone image, for a two-phase model."),
    ] = None,
    venous: Venous = None,
    venous_mask: VenousMask = None,
    venous_series: VenousSeries = None,
    as_json: AsJson = False,
) -> None:
    """Give each node's chance of metastasis, by a classifier that you trained."""
    from lymphplanner.nodes.classifier import TRAINING_ADVICE, load_classifier
    from lymphplanner.planning.node_files import NodeSource
    from lymphplanner.workflows.node_analysis import score_nodes

    if model is None:
        raise InputError("Name a classifier with --model.", advice=TRAINING_ADVICE)
    if phase and (phase.casefold() not in (ARTERIAL, VENOUS) or venous or not mask):
        raise InputError("--phase is arterial or venous, and is for one image with its mask.")
    classifier = load_classifier(model)
    source = NodeSource(image, mask or image, roi, series, venous, venous_mask, venous_series)
    table, scores = score_nodes(
        classifier,
        source,
        create_progress_printer(),
        print_warning,
        is_table=mask is None,
        phase=(phase or SINGLE).casefold(),
    )
    held_out = scores[0].combination.held_out
    rows = [
        {"node": node.node or f"in row {node.row}", "patient": node.patient or None}
        | {
            "probability": score.probability,
            "positive": score.positive,
            "unusual": score.out_of_distribution,
        }
        for node, score in zip(table.nodes, scores, strict=True)
    ]
    if as_json:
        threshold, accuracy = scores[0].combination.threshold, held_out and asdict(held_out)
        print(json.dumps({"nodes": rows, "threshold": threshold, "held_out": accuracy}, indent=2))
        return
    for row, score in zip(rows, scores, strict=True):
        print(
            f"Node {row['node']}{f' of {patient}' if (patient := row['patient']) else ''}: {score}"
        )
    print(f"{classifier.manifest.description} {held_out or ''}")
