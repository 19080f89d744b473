"""Train the bundled level model and locator. A repeated command resumes from the cache."""

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from lymphplanner.locations import get_resource_path
from lymphplanner.segmentation.bundle import load_bundle
from lymphplanner.training.classes import CLASS_NAMES
from lymphplanner.training.export import export_bundle
from lymphplanner.training.labelled_scan import ScanFile
from lymphplanner.training.labelling.preparation import prepare_scan, resample_scan
from lymphplanner.training.labelling.public_scans import PublicScans
from lymphplanner.training.level_volumes import compute_typical_volumes
from lymphplanner.training.site.options import (
    ARCHITECTURE_DEFAULTS,
    DEFAULT_SPACING_XYZ_MM,
    Architecture,
)
from lymphplanner.training.trainer import TrainingConfiguration, train_model
from lymphplanner.training.unet import UNet
from lymphplanner.training.weights import load_unet


@dataclass(frozen=True)
class BundledModel:
    """How one bundled model is made."""

    name: str
    widths: tuple[int, ...]
    context_mm: float
    """The margin of CT that is kept around a scan's labels."""
    configuration: TrainingConfiguration
    logit_offsets: dict[str, float] = field(default_factory=dict)
    """Added after training to the classes whose names start with each key."""


BUNDLED_MODELS = {
    "levels": BundledModel(
        "Bundled level network",
        ARCHITECTURE_DEFAULTS[Architecture.UNET].widths,
        context_mm=50,
        configuration=TrainingConfiguration(
            DEFAULT_SPACING_XYZ_MM,
            patch_zyx=(64, 128, 128),
            batch_size=4,
            step_count=12_000,
            learning_rate=3e-3,
            final_patch_zyx=(96, 144, 160),
            checkpoint_interval=500,
        ),
        # Set on training scans. Clinicians contour wider than the model-labelled levels, so these
        # grow by about 1 mm; the organs' offsets match the experts' volumes.
        logit_offsets={"LN_": 2.3, "Glnd_Submand": 2.1, "Parotid": 1.1, "Bone_Mandible": 0.7},
    ),
    "locator": BundledModel(
        "Bundled neck locator",
        (16, 32, 48, 64),
        context_mm=1000,
        configuration=TrainingConfiguration(
            (6.0, 6.0, 9.0),
            patch_zyx=(32, 48, 48),
            batch_size=4,
            step_count=3_000,
            learning_rate=4e-3,
            final_patch_zyx=(48, 64, 64),
            negative_fraction=0.2,
            checkpoint_interval=500,
        ),
    ),
}
_SAMPLING_WEIGHTS = {"TCGA": 0.7, "visible": 0.5}
"""By the prefix of a scan's name: operated necks have estimated borders, and cadavers are short."""


def prepare_training_files(scans: PublicScans, key: str) -> list[ScanFile]:
    """Return the training split as input for the model `key`, writing files that are not cached."""
    model, scan_files = BUNDLED_MODELS[key], []
    for name in scans.list_names("train"):
        path = scans.cache_directory / key / f"{name}.npz"
        if not path.exists():
            spacing_xyz_mm = model.configuration.spacing_xyz_mm
            scan = resample_scan(prepare_scan(scans, name), spacing_xyz_mm, model.context_mm)
            scan.write_file(path)
        scan_files.append(ScanFile(path, _SAMPLING_WEIGHTS.get(name.partition("-")[0], 1.0)))
    return scan_files


def offset_logits(model: UNet, key: str, sign: int) -> None:
    """Add the logit offsets of the bundled model `key` to `model`, or subtract if `sign` is -1."""
    with torch.no_grad():
        for prefix, offset in BUNDLED_MODELS[key].logit_offsets.items():
            for index, name in enumerate(CLASS_NAMES[: model.class_count]):
                if name.startswith(prefix):
                    model.head.bias[index] += sign * offset


def write_bundled_model(model: UNet, key: str, scan_files: list[ScanFile]) -> None:
    """Export `model`, which was trained on `scan_files`, as the bundled model `key`."""
    offset_logits(model, key, +1)
    export_bundle(
        model,
        get_resource_path("models", key),
        BUNDLED_MODELS[key].configuration.spacing_xyz_mm,
        compute_typical_volumes(scan_files),
        name=BUNDLED_MODELS[key].name,
        trained_on=f"{len(scan_files)} CTs with model-labelled levels, most with experts' organs. "
        "No clinician drew its training levels. The model card gives the origin of its weights.",
        accuracy="See the model card. Not measured against clinicians' individual levels.",
        licence="Apache-2.0. The model card credits the training scans and gives their terms.",
    )


def rebuild_model(scans: PublicScans, key: str, fine_tuning_steps: int | None) -> None:
    """Train the bundled model `key`, and replace its bundle.

    Start from random weights, or with `fine_tuning_steps` from the bundled weights, on batches
    that are small enough for a CPU.
    """
    configuration = BUNDLED_MODELS[key].configuration
    torch.manual_seed(0)
    if fine_tuning_steps:
        model = load_unet(load_bundle(get_resource_path("models", key)))
        offset_logits(model, key, -1)
        configuration = replace(
            configuration,
            patch_zyx=(48, 80, 80),
            final_patch_zyx=(64, 96, 112),
            batch_size=2,
            step_count=fine_tuning_steps,
            learning_rate=configuration.learning_rate / 2,
            checkpoint_interval=50,
        )
    else:
        model = UNet(BUNDLED_MODELS[key].widths, len(CLASS_NAMES))

    def print_progress(step: int, loss: Tensor) -> None:
        if step % 100 == 0:
            print(f"{key}: step {step} of {configuration.step_count}, loss {loss:.3f}", flush=True)

    scan_files = prepare_training_files(scans, key)
    checkpoint_path = scans.cache_directory / key / "checkpoint.pt"
    train_model(model, configuration, scan_files, checkpoint_path, print_progress)
    write_bundled_model(model, key, scan_files)
    checkpoint_path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with planning-ct/ and neck-ct/")
    parser.add_argument("cache", type=Path, help="a directory for prepared scans and checkpoints")
    parser.add_argument("--only", choices=list(BUNDLED_MODELS), help="rebuild one model only")
    parser.add_argument(
        "--fine-tune", type=int, metavar="STEPS", help="start from the bundled weights"
    )
    arguments = parser.parse_args()
    for key in [arguments.only] if arguments.only else BUNDLED_MODELS:
        rebuild_model(PublicScans(arguments.data, arguments.cache), key, arguments.fine_tune)


if __name__ == "__main__":
    main()
