"""`lymphplanner train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.cli import dataset_options
from lymphplanner.cli.common import Overwrite, create_typer_app, print_status
from lymphplanner.errors import InputError
from lymphplanner.training.site.options import Architecture, Options

app = create_typer_app()


@app.command()
def train_model(
    dataset: dataset_options.DatasetPath,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A folder for the bundle and its curves.")
    ] = None,
    mapping: dataset_options.MappingPath = None,
    propose: dataset_options.Propose = None,
    name: Annotated[str, typer.Option(help="The network's name; by default the folder's.")] = "",
    start_from: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Fine-tune this bundle, not the bundled one."),
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights.")
    ] = False,
    architecture: Annotated[
        Architecture, typer.Option(help="All but unet are MONAI's, and start from scratch.")
    ] = Architecture.UNET,
    steps: Annotated[int | None, typer.Option(help="2,000 to fine-tune, else 20,000.")] = None,
    batch: Annotated[int, typer.Option(help="Patches in each step.")] = Options.batch,
    patch: Annotated[
        tuple[int, int, int] | None, typer.Option(metavar="X Y Z", help="A patch, in voxels.")
    ] = None,
    spacing: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="A new network's voxels, in mm."),
    ] = None,
    mixup: Annotated[bool, typer.Option("--mixup", help="Train on blends of two patches.")] = False,
    hold_out: Annotated[
        float, typer.Option(help="The share of patients that is kept out of training.")
    ] = Options.held_out_share,
    seed: Annotated[int, typer.Option(help="Picks the held-out patients.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a level network on your own contours. Repeat the command to resume a stopped run."""
    if propose:
        opened_dataset = dataset_options.load_dataset(dataset, mapping)
        dataset_options.write_proposal(propose, opened_dataset, overwrite=overwrite)
        return
    output_directory = dataset_options.require_output_directory(output)
    options = Options(
        name=name,
        architecture=architecture,
        start_from=start_from,
        from_scratch=from_scratch,
        steps=steps,
        batch=batch,
        patch_zyx=patch and patch[::-1],
        spacing_xyz_mm=spacing,
        mixup=mixup,
        held_out_share=hold_out,
        seed=seed,
    )
    required_packages = (
        "torch",
        "onnx",
        *(() if architecture is Architecture.UNET else ("monai", "einops")),
    )
    if missing := [package for package in required_packages if find_spec(package) is None]:
        advice = "Install LymphPlanner with its `train` extra: see docs/training.md."
        raise InputError(f"Training needs {' and '.join(missing)}.", advice=advice)
    from lymphplanner.commissioning.results import format_evaluation, format_headline
    from lymphplanner.training.site.run import train_dataset

    opened_dataset = dataset_options.load_dataset(dataset, mapping)
    trained = train_dataset(
        opened_dataset, output_directory, options, overwrite=overwrite, say=print_status
    )
    for failure in trained.evaluation.failures if trained.evaluation else ():
        print_status(f"Not scored: {failure.name}: {failure.cause}")
    if trained.evaluation and trained.baseline:
        print(format_evaluation(trained.evaluation))
        print(f"{trained.baseline.source.display_name}: {format_headline(trained.baseline.cases)}")
        if trained.evaluation.mean_dice < trained.baseline.mean_dice:
            print_status(
                f"Check: the new network does worse than {trained.baseline.source.display_name}."
            )
    print(output_directory)
    print_status(f"To draw with it: lymphplanner model use {output_directory}")
