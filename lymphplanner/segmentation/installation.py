"""Installation of a bundle into the institution's model library, without torch or nnU-Net."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.segmentation.bundle import Bundle, load_bundle
from lymphplanner.segmentation.label_fusion import describe_bundled_contribution
from lymphplanner.segmentation.library import check_destination, get_model_directory
from lymphplanner.segmentation.model_validation import validate_on_demo

UNCHECKED_NOTE = "Its labels were not checked on the demo patient."


@dataclass(frozen=True, eq=False)
class InstalledBundle:
    bundle: Bundle
    notes: tuple[str, ...]
    """Messages for the user about the validation and the model's coverage."""


def add_bundle(
    source: Path,
    output: Path | None = None,
    *,
    name: str | None = None,
    check: bool = True,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> InstalledBundle:
    """Copy the bundle in `source` to `output`, by default into the library, without activating it.

    `name` replaces the manifest's name. With `check`, validate the labels on the demo patient.
    Raise `InputError` if validation fails, and `OutputError` if the destination exists and
    `overwrite` is false.
    """
    progress(0.0, "Reading the network")
    bundle = assign_destination(load_bundle(source), output, name, overwrite=overwrite)
    if check:
        step = "Trying the network on the demo patient"
        validation = validate_on_demo(
            replace(bundle, directory=source), scale_progress(progress, 0, 1, step)
        )
        notes = validation.check_labels()
    else:
        replace(bundle, directory=source).create_predictor()
        notes = [UNCHECKED_NOTE]
    return write_installed_bundle(bundle, notes, overwrite=overwrite, progress=progress)


def assign_destination(
    bundle: Bundle, output: Path | None, name: str | None, *, overwrite: bool
) -> Bundle:
    """Return `bundle` with its final `name` and destination directory.

    Raise `OutputError` if the destination holds a bundle and `overwrite` is false.
    """
    manifest = bundle.manifest.model_copy(update={"name": name or bundle.manifest.name})
    directory = output or get_model_directory(manifest.name)
    check_destination(directory, overwrite=overwrite)
    return replace(bundle, directory=directory, manifest=manifest)


def write_installed_bundle(
    bundle: Bundle, notes: Iterable[str], *, overwrite: bool, progress: Progress
) -> InstalledBundle:
    """Write `bundle` to its directory, and return it with `notes` and a description of its
    coverage.
    """
    progress(1.0, "Writing the bundle")
    bundle.write_files(bundle.directory, overwrite=overwrite)
    return InstalledBundle(
        bundle, tuple(filter(None, (*notes, describe_bundled_contribution(bundle.manifest))))
    )
