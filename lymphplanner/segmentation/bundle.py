"""A segmentation model bundle: a directory with ONNX weights and a manifest."""

import operator
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from scipy.special import softmax

from lymphplanner.anatomy.organs import mirror_roi_name
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.memory import raise_if_out_of_memory
from lymphplanner.segmentation.class_names import list_levels
from lymphplanner.segmentation.result import ModelInfo
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.storage.bundles import MANIFEST_FILE, BundleFormat
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

WEIGHTS_FILE = "network.onnx"
TORCH_WEIGHTS_FILE = "weights.safetensors"
"""An optional file, read only for fine-tuning."""
_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")
MAX_WEIGHTS_BYTES = 2_000_000_000
"""The size limit of a single ONNX file."""
ORIENTATION_PATTERN = "^[LR][PA][SI]$"
_PatchSide = Annotated[int, Field(ge=2, le=1024)]


class SlidingWindow(Schema, frozen=True):
    """Patch size and intensity normalisation for sliding-window inference, as in nnU-Net."""

    convention: Literal["nnU-Net v1", "nnU-Net v2"]
    patch_xyz: tuple[_PatchSide, _PatchSide, _PatchSide]
    orientation: Annotated[str, Field(pattern=ORIENTATION_PATTERN)] = "LPS"
    """The anatomical directions in which the training images' x, y and z indices increase."""
    clip_hu: tuple[float, float] | None = None
    mean_and_sd_hu: tuple[float, PositiveFloat] | None = None
    """None normalises each scan by its own mean and standard deviation."""
    use_nonzero_mask: Annotated[bool, Field(exclude_if=operator.not_)] = False
    """nnU-Net's `use_mask_for_norm`: normalise only within the hole-filled mask of nonzero HU."""


class Manifest(Schema, frozen=True):
    """The description of a model that maps an input of shape (1, 1, z, y, x) to a logit per class.

    Without `window`, the input is HU in LPS order. The module `class_names` defines the class
    names.
    """

    format: Literal[1]
    name: str
    classes: tuple[str, ...]
    spacing_xyz_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    size_multiple_xyz: tuple[PositiveInt, PositiveInt, PositiveInt]
    typical_cc: dict[str, PositiveFloat]
    trained_on: str
    accuracy: str
    licence: str
    sha256: str
    window: SlidingWindow | None = None

    @field_validator("classes")
    @classmethod
    def _validate_classes(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if not list_levels(classes):
            raise ValueError("none of them is a level")
        return classes


SEGMENTATION_BUNDLE = BundleFormat(
    manifest_format=JsonFormat(
        schema=Manifest, noun="model bundle", tag=None, version_key="format", require_all_keys=False
    ),
    payload_name=WEIGHTS_FILE,
    max_payload_bytes=MAX_WEIGHTS_BYTES,
    get_payload_sha256=lambda manifest: manifest.sha256,
)


@dataclass(frozen=True, eq=False)
class Bundle:
    directory: Path
    manifest: Manifest
    weights: bytes
    torch_weights_path: Path | None = None

    @property
    def model_info(self) -> ModelInfo:
        manifest = self.manifest
        return ModelInfo(manifest.name, manifest.sha256, manifest.trained_on, manifest.accuracy)

    def predict_probabilities(
        self, hu: NDArray[np.int16], *, with_mirror: bool = False
    ) -> NDArray[np.float32]:
        """Return probabilities of shape (class, z, y, x) for `hu`.

        With `with_mirror`, average the logits with those of the left-right mirrored image.
        """
        compute_logits, classes = self.create_predictor(), self.manifest.classes
        scores = compute_logits(hu)
        if with_mirror:
            for name, mirrored in zip(classes, compute_logits(hu[..., ::-1]), strict=True):
                scores[classes.index(mirror_roi_name(name))] += mirrored[..., ::-1]
            scores /= 2
        return softmax_in_place(scores)

    def create_predictor(self) -> Callable[[NDArray[Any]], NDArray[np.float32]]:
        """Create an inference session, and return a function from a (z, y, x) image to logits.

        The session is released with that function. Raise `InputError` if the weights do not load.
        """
        try:
            session = self._create_session()
        except Exception as error:  # ONNX Runtime's errors have no other base in common.
            raise_if_out_of_memory(error)
            raise InputError(
                "ONNX Runtime cannot load this network.", path=self.directory
            ) from error

        def compute_logits(image: NDArray[Any]) -> NDArray[np.float32]:
            try:
                name = session.get_inputs()[0].name
                logits = session.run(None, {name: image.astype(np.float32)[None, None]})[0][0]
            except Exception as error:
                raise_if_out_of_memory(error)
                cause = f"The network does not fit its manifest: input shape {image.shape} failed."
                raise InputError(cause, path=self.directory) from error
            if logits.shape != (len(self.manifest.classes), *image.shape):
                cause = (
                    f"The network does not fit its manifest: its output shape is {logits.shape}, "
                    f"and manifest.classes requires {len(self.manifest.classes)} channels."
                )
                raise InputError(cause, path=self.directory)
            return logits

        return compute_logits

    def write_files(self, directory: Path, *, overwrite: bool = False) -> None:
        """Write the bundle into `directory`, with a copy of its torch weights if it has any."""
        with write_directory_atomically(directory, overwrite=overwrite) as stage:
            SEGMENTATION_BUNDLE.write_bundle(stage, self.manifest, self.weights)
            if self.torch_weights_path:
                shutil.copyfile(self.torch_weights_path, stage / TORCH_WEIGHTS_FILE)
        if not self.torch_weights_path:  # Any such file belongs to the replaced model.
            (directory / TORCH_WEIGHTS_FILE).unlink(missing_ok=True)

    def _create_session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.enable_mem_pattern = False
        options.enable_cpu_mem_arena = self.manifest.window is not None  # It pays only on reuse.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
        return onnxruntime.InferenceSession(self.weights, options, providers=providers)


def softmax_in_place(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Apply softmax over axis 0 of `logits`, slice by slice, which is faster than ONNX
    Runtime's.
    """
    for slice_logits in logits.swapaxes(0, 1):
        slice_logits[:] = softmax(slice_logits, axis=0)
    return logits


def load_manifest(directory: Path) -> Manifest:
    """Read a bundle's manifest without its weights. Raises `InputError` if it is invalid."""
    return SEGMENTATION_BUNDLE.manifest_format.read_file(directory / MANIFEST_FILE)


def load_bundle(directory: Path) -> Bundle:
    """Read a bundle. Raises `InputError` if it is invalid or the weights' hash differs."""
    stored = SEGMENTATION_BUNDLE.read_bundle(directory)
    path = stored.directory / TORCH_WEIGHTS_FILE
    return Bundle(
        stored.directory, stored.manifest, stored.payload, path if path.is_file() else None
    )


@cache
def load_builtin_bundle(name: Literal["levels", "locator"]) -> Bundle:
    return load_bundle(get_resource_path("models", name))


def load_bundle_or_builtin(directory: Path | None) -> Bundle:
    """Load the bundle in `directory`, or the bundled level model if it is None."""
    return load_bundle(directory) if directory else load_builtin_bundle("levels")
