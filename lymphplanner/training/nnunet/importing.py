"""Import an nnU-Net results directory as a bundle in the institution's model library."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import ORIENTATION_PATTERN
from lymphplanner.segmentation.installation import (
    UNCHECKED_NOTE,
    InstalledBundle,
    add_bundle,
    assign_destination,
    write_installed_bundle,
)
from lymphplanner.storage.bundles import MANIFEST_FILE
from lymphplanner.training.nnunet.discovery import find_checkpoints


def import_network(
    source: Path,
    output: Path | None = None,
    *,
    name: str | None = None,
    labels: str | Path | None = None,
    folds: Sequence[str] = (),
    orientation: str | None = None,
    check: bool = True,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> InstalledBundle:
    """Convert the result or bundle in `source` and write it to `output`, without activating it.

    `output` defaults to the model library. `labels` is a preset name or a mapping file, `folds`
    names the folds to ensemble, and `orientation` is that of the training images. `check` validates
    the model on the demo CT. Raise `InputError` for an unsupported or invalid model.
    """
    orientation = orientation and orientation.strip().upper()
    if orientation and not re.fullmatch(ORIENTATION_PATTERN, orientation):
        advice = "Use L or R, P or A, and S or I, such as LPS or RAS."
        raise InputError(f"Unknown orientation {orientation!r}.", advice=advice)
    if (source / MANIFEST_FILE).exists():
        if labels or folds or orientation:
            raise InputError("A ready bundle has its labels, folds and orientation.", path=source)
        return add_bundle(
            source, output, name=name, check=check, overwrite=overwrite, progress=progress
        )
    checkpoints = find_checkpoints(source, folds)
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError(
            "Reading nnU-Net's checkpoints needs the `train` extra.",
            path=source,
            advice="Install it, or import this where it is installed and add the bundle here.",
        )
    from lymphplanner.training.nnunet import conversion

    progress(0.0, "Reading the network")
    draft = conversion.convert_checkpoints(checkpoints, labels, may_guess=check)
    destination = assign_destination(draft.bundle, output, name, overwrite=overwrite)
    if check:
        bundle, notes = conversion.validate_and_orient(draft, orientation, progress)
    else:
        bundle = (
            conversion.replace_orientation(draft.bundle, orientation)
            if orientation
            else draft.bundle
        )
        bundle = conversion.replace_manifest_fields(
            bundle, accuracy=f"{bundle.manifest.accuracy} {UNCHECKED_NOTE}"
        )
        bundle.create_predictor()
        notes = [UNCHECKED_NOTE]
    bundle = conversion.add_weights_hash(
        conversion.replace_manifest_fields(bundle, name=destination.manifest.name)
    )
    bundle = replace(bundle, directory=destination.directory)
    return write_installed_bundle(
        bundle, (*draft.notes, *notes), overwrite=overwrite, progress=progress
    )
