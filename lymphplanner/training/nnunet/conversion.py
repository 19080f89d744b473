"""Convert nnU-Net checkpoints to a bundle, and validate its orientation and label sides."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, scale_progress
from lymphplanner.segmentation.bundle import Bundle, Manifest
from lymphplanner.segmentation.class_names import format_class_name, mirror_class_name
from lymphplanner.segmentation.model_validation import (
    DemoValidation,
    compare_with_guide,
    segment_demo_ct,
    validate_on_demo,
)
from lymphplanner.segmentation.prediction import Prediction
from lymphplanner.training.nnunet.discovery import get_fold_name
from lymphplanner.training.nnunet.graph import build_model
from lymphplanner.training.nnunet.label_names import (
    PRESETS,
    LabelMapping,
    guess_labels,
    read_labels,
)
from lymphplanner.training.nnunet.plans import read_fold

_ORIENTATIONS = ("LPS", "RAS", "LPI", "RAI")
_SUFFICIENT_AGREEMENT = 0.85
_MAX_CLASSES = 256


@dataclass(frozen=True, eq=False)
class UnvalidatedBundle:
    """A converted bundle that has not yet been validated on the demo CT."""

    bundle: Bundle
    from_preset: bool
    notes: tuple[str, ...]


def convert_checkpoints(
    checkpoints: list[Path], labels: str | Path | None, *, may_guess: bool
) -> UnvalidatedBundle:
    """Convert `checkpoints`, one per fold, into one unvalidated bundle.

    `labels` is a preset name or a mapping file. If it is None, the dataset's label names are used,
    or, with `may_guess`, the preset of equal label count. Raise `InputError` otherwise.
    """
    guess: str | Path | LabelMapping | None = labels
    mapping = None if labels is None else read_labels(labels)
    folds = [read_fold(path) for path in checkpoints]
    plans, directory = folds[0].plans, checkpoints[0].parent.parent
    model, class_count = build_model(folds)
    if class_count > _MAX_CLASSES:
        raise InputError(
            f"Model has {class_count - 1} labels; the limit is {_MAX_CLASSES - 1}.", path=directory
        )
    origin = f"{plans.window.convention}, {plans.trainer}, fold " + "+".join(
        map(get_fold_name, checkpoints)
    )
    notes = [f"Read {origin} ({checkpoints[0].name})."]
    from_preset = str(labels).casefold() in PRESETS
    if mapping is None:
        guess = guess_labels(class_count, plans.label_names, directory)
        if isinstance(guess, LabelMapping):
            mapping = guess
        elif may_guess:
            # An equal label count does not identify the model: omit the preset's description.
            mapping, from_preset = LabelMapping(read_labels(guess).labels), True
            notes.append(
                f"Its {class_count - 1} labels are taken to be those of the preset {guess}."
            )
        else:
            raise InputError("Without the check, --labels must be given.", path=directory)
    z, y, x = np.prod(plans.strides_zyx, axis=0).tolist()
    manifest = Manifest(
        format=1,
        name=mapping.name or directory.parent.name or directory.name,
        classes=mapping.make_class_names(class_count, labels or directory),
        spacing_xyz_mm=plans.spacing_xyz_mm,
        size_multiple_xyz=(x, y, z),
        typical_cc={},
        trained_on=mapping.trained_on,
        accuracy=f"{mapping.accuracy} Imported from {origin}.",
        licence=mapping.licence,
        sha256="",
        window=plans.window,
    )
    return UnvalidatedBundle(
        Bundle(directory, manifest, model.SerializeToString()), from_preset, tuple(notes)
    )


def replace_manifest_fields(bundle: Bundle, **fields: Any) -> Bundle:
    """Return a copy of `bundle` whose manifest has `fields` replaced."""
    return replace(bundle, manifest=bundle.manifest.model_copy(update=fields))


def replace_orientation(bundle: Bundle, orientation: str) -> Bundle:
    """Return a copy of `bundle` that takes images in `orientation`, such as "RAS"."""
    assert bundle.manifest.window
    window = bundle.manifest.window.model_copy(update={"orientation": orientation})
    return replace_manifest_fields(bundle, window=window)


def validate_and_orient(
    draft: UnvalidatedBundle, orientation: str | None, progress: Progress
) -> tuple[Bundle, list[str]]:
    """Infer the training images' orientation on the demo CT, and validate the label sides.

    nnU-Net does not record the orientation; a given `orientation` skips the search. Return the
    bundle and notes for the user. Raise `InputError` if labels are empty or misplaced.
    """

    def validate_orientation(code: str) -> DemoValidation:
        step = f"Trying the network on the demo patient, stored as {code}"
        return validate_on_demo(
            replace_orientation(draft.bundle, code), scale_progress(progress, 0, 1, step)
        )

    assert draft.bundle.manifest.window
    default_orientation = draft.bundle.manifest.window.orientation
    validations: dict[str, DemoValidation] = {}
    for code in (
        [orientation] if orientation else dict.fromkeys((default_orientation, *_ORIENTATIONS))
    ):
        validations[code] = validate_orientation(code)
        if validations[code].agreement >= _SUFFICIENT_AGREEMENT:
            break
    best = max(validations, key=lambda code: validations[code].agreement)
    validation, notes = validations[best], []
    # A mirrored result scores equally. LAS is as common as RAS, so retry with it. RPS is rare,
    # so after LPS the label names are the likelier cause.
    if validation.is_mirrored and not orientation and best.startswith("RA"):
        best = f"L{best[1:]}"
        validation = validate_orientation(best)
    if draft.from_preset and validation.swapped and not validation.on_both_sides:
        names = ", ".join(map(format_class_name, validation.swapped))
        notes.append(
            f"Left and right are the reverse of the preset's, and were exchanged: {names}."
        )
        validation = _swap_label_sides(validation)
    notes = [f"It takes images stored as {best}.", *notes, *validation.check_labels()]
    return replace_manifest_fields(
        validation.bundle, typical_cc=validation.measure_volumes_cc()
    ), notes


def add_weights_hash(bundle: Bundle) -> Bundle:
    """Set the manifest's SHA-256. Classes and preprocessing are embedded in the hashed weights."""
    model = onnx.load_from_string(bundle.weights)
    model.doc_string = bundle.manifest.model_dump_json(
        include={"classes", "spacing_xyz_mm", "window"}
    )
    weights = model.SerializeToString()
    return replace_manifest_fields(
        replace(bundle, weights=weights), sha256=hashlib.sha256(weights).hexdigest()
    )


def _swap_label_sides(validation: DemoValidation) -> DemoValidation:
    def rename_class(name: str) -> str:
        mirrored_name = mirror_class_name(name)
        return (
            mirrored_name
            if name in validation.swapped or mirrored_name in validation.swapped
            else name
        )

    bundle = replace_manifest_fields(
        validation.bundle, classes=tuple(map(rename_class, validation.bundle.manifest.classes))
    )
    by_class = {rename_class(name): p for name, p in validation.prediction.by_class.items()}
    return compare_with_guide(
        bundle, Prediction(validation.prediction.grid, by_class), segment_demo_ct()[1]
    )
