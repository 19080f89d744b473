"""Read the architecture and preprocessing of a model from nnU-Net v1 or v2 plans.

Trainer code is never loaded. Layers are inferred from the weights' names, and plans with other
known layers or resampling are rejected.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.segmentation.bundle import MAX_WEIGHTS_BYTES, SlidingWindow
from lymphplanner.training.nnunet.unpickling import (
    MAX_PLANS_BYTES,
    read_checkpoint,
    read_pickle,
    require_size,
)

Triple = tuple[int, int, int]
_OTHER_V1_LAYERS = r"GeLU|Mish|ReLU|_GN|_FRN|Resenc|resample33|Regions|^nnUNetTrainer(CE|NoDA)?$"
_V2_RESAMPLING = {"data": 3, "probabilities": 1}
_MAX_PATCH_VOXELS = 20_000_000


@dataclass(frozen=True)
class Plans:
    """Model parameters in the axis order of the training images, before nnU-Net's transpose."""

    trainer: str
    window: SlidingWindow
    spacing_xyz_mm: tuple[float, float, float]
    strides_zyx: tuple[Triple, ...]
    """Stride at the input of each encoder stage."""
    slope: float = 0.01
    epsilon: float = 1e-5
    label_names: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fold:
    path: Path
    plans: Plans
    weights: dict[str, NDArray[np.float32]]


class _UnsupportedError(Exception):
    pass


def read_fold(path: Path) -> Fold:
    """Read the checkpoint at `path` with its plans. Raise `InputError` if invalid or
    unsupported.
    """
    checkpoint = read_checkpoint(path)
    try:
        if path.suffix == ".model":
            (plans, axes), state = _read_v1_plans(path), checkpoint["state_dict"]
        else:
            (plans, axes), state = _read_v2_plans(path, checkpoint), checkpoint["network_weights"]
        return Fold(path, plans, _convert_weights(state, axes))
    except _UnsupportedError as error:
        raise InputError(f"This model cannot be imported: {error}.", path=path) from None
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        missing = f": {error} is missing" if isinstance(error, KeyError) else ""
        cause = f"This checkpoint or its plans do not have nnU-Net's structure{missing}."
        raise InputError(cause, path=path) from error


def _read_v1_plans(path: Path) -> tuple[Plans, list[int]]:
    sidecar_path = path.with_name(f"{path.name}.pkl")
    if sidecar_path.exists():
        record = read_pickle(sidecar_path)
        plans, trainer, stage_index = record["plans"], record["name"], record["init"][5]
    else:
        plans = read_pickle(path.parent.parent / "plans.pkl")
        trainer = path.parent.parent.name.partition("__")[0]
        stage_index = 0 if "3d_lowres" in path.parts else None
    stages = plans["plans_per_stage"]
    stage = stages[max(stages) if stage_index is None else stage_index]
    _check_configuration(stage["patch_size"], plans["num_modalities"], "Cascade" in trainer)
    if trainer.startswith("nnUNetTrainer") and re.search(_OTHER_V1_LAYERS, trainer):
        raise _UnsupportedError(f"its trainer {trainer} does not use the standard U-Net")
    if plans.get("preprocessor_name") not in (None, "GenericPreprocessor"):
        raise _UnsupportedError(f"it preprocesses images with {plans['preprocessor_name']}")
    if "segmentation_export_params" in plans:
        raise _UnsupportedError("segmentation_export_params sets non-default resampling")
    scheme = plans["normalization_schemes"][0]
    kind = {"CT": "CT", "nonCT": "scan", "noNorm": "none"}.get(scheme, scheme)
    intensities = (plans["dataset_properties"]["intensityproperties"] or {0: None})[0]
    axes = _invert_transpose(plans.get("transpose_forward") or [0, 1, 2])
    window = SlidingWindow(
        convention="nnU-Net v1",
        patch_xyz=_reorder_to_zyx(stage["patch_size"], axes)[::-1],
        **_parse_normalisation(kind, intensities, "sd"),
        use_nonzero_mask=kind != "none" and bool(plans["use_mask_for_norm"][0]),
    )
    strides = tuple(
        _reorder_to_zyx(each, axes) for each in ([1, 1, 1], *stage["pool_op_kernel_sizes"])
    )
    return _validate_plans(
        Plans(trainer, window, _reorder_to_zyx(stage["current_spacing"], axes)[::-1], strides)
    ), axes


def _read_v2_plans(path: Path, checkpoint: Mapping[str, Any]) -> tuple[Plans, list[int]]:
    plans, dataset = (
        _read_json(path.parent.parent / name) for name in ("plans.json", "dataset.json")
    )
    chain = [plans["configurations"][checkpoint["init_args"]["configuration"]]]
    while "inherits_from" in chain[0] and len(chain) <= len(plans["configurations"]):
        chain.insert(0, plans["configurations"][chain[0]["inherits_from"]])
    stage = {key: value for each in chain for key, value in each.items()}
    schemes = stage["normalization_schemes"]
    _check_configuration(stage["patch_size"], len(schemes), "previous_stage" in stage)
    if any(isinstance(value, list) and len(value) > 1 for value in dataset["labels"].values()):
        raise _UnsupportedError("it was trained on overlapping regions")
    if stage["preprocessor_name"] != "DefaultPreprocessor":
        raise _UnsupportedError(f"it preprocesses images with {stage['preprocessor_name']}")
    for resampled_data, order in _V2_RESAMPLING.items():
        default_kwargs = {"is_seg": False, "order": order, "order_z": 0, "force_separate_z": None}
        function, options = (
            stage[f"resampling_fn_{resampled_data}"],
            stage[f"resampling_fn_{resampled_data}_kwargs"],
        )
        if (function, options) != ("resample_data_or_seg_to_shape", default_kwargs):
            raise _UnsupportedError(
                f"resampling_fn_{resampled_data} or its kwargs set non-default resampling"
            )
    kinds = {"CTNormalization": "CT", "ZScoreNormalization": "scan", "NoNormalization": "none"}
    intensities = plans["foreground_intensity_properties_per_channel"]["0"]
    axes = _invert_transpose(plans["transpose_forward"])
    window = SlidingWindow(
        convention="nnU-Net v2",
        patch_xyz=_reorder_to_zyx(stage["patch_size"], axes)[::-1],
        orientation="RAS" if "Reorient" in plans["image_reader_writer"] else "LPS",
        **_parse_normalisation(kinds.get(schemes[0], schemes[0]), intensities, "std"),
        # v2's other schemes ignore the setting.
        use_nonzero_mask=schemes[0] == "ZScoreNormalization"
        and bool(stage["use_mask_for_norm"][0]),
    )
    strides, slope, epsilon = _parse_v2_architecture(stage)
    names = {int(np.ravel(n)[0]): name for name, n in dataset["labels"].items() if name != "ignore"}
    spacing, strides = (
        _reorder_to_zyx(stage["spacing"], axes),
        tuple(_reorder_to_zyx(each, axes) for each in strides),
    )
    trainer = str(checkpoint["trainer_name"])
    return _validate_plans(
        Plans(trainer, window, spacing[::-1], strides, slope, epsilon, names)
    ), axes


def _parse_v2_architecture(stage: Mapping[str, Any]) -> tuple[Any, float, float]:
    if "architecture" in stage:
        name = stage["architecture"]["network_class_name"].rpartition(".")[2]
        arch_kwargs = stage["architecture"]["arch_kwargs"]
    else:  # Plans from before version 2.3.
        name, arch_kwargs = stage["UNet_class_name"], {"strides": stage["pool_op_kernel_sizes"]}
    if name not in ("PlainConvUNet", "ResidualEncoderUNet"):
        raise _UnsupportedError(f"it is a {name}, not a PlainConvUNet or ResidualEncoderUNet")
    activation = str(arch_kwargs.get("nonlin", "LeakyReLU")).rpartition(".")[2]
    norm = str(arch_kwargs.get("norm_op", "InstanceNorm3d")).rpartition(".")[2]
    if activation not in ("LeakyReLU", "ReLU") or norm not in ("InstanceNorm3d", "BatchNorm3d"):
        raise _UnsupportedError(f"its layers use {norm} and {activation}")
    if arch_kwargs.get("nonlin_first"):
        raise _UnsupportedError("its layers normalise after the activation")
    negative_slope = (arch_kwargs.get("nonlin_kwargs") or {}).get("negative_slope", 0.01)
    epsilon = (arch_kwargs.get("norm_op_kwargs") or {}).get("eps", 1e-5)
    return (
        arch_kwargs["strides"],
        0.0 if activation == "ReLU" else float(negative_slope),
        float(epsilon),
    )


def _check_configuration(patch: list[int], channels: int, cascade: bool) -> None:
    if len(patch) != 3:
        raise _UnsupportedError(f"it is a 2d network, not 3d_fullres (patch_size={patch})")
    if cascade:
        raise _UnsupportedError("it is a cascade, not 3d_fullres")
    if channels != 1:
        raise _UnsupportedError(f"it needs {channels} images of each patient, not one CT")


def _parse_normalisation(kind: str, intensities: Any, sd_key: str) -> dict[str, Any]:
    if kind == "CT":
        return {
            "clip_hu": (intensities["percentile_00_5"], intensities["percentile_99_5"]),
            "mean_and_sd_hu": (intensities["mean"], intensities[sd_key]),
        }
    if kind not in ("scan", "none"):
        raise _UnsupportedError(f"it normalises images by {kind}")
    return {"mean_and_sd_hu": None if kind == "scan" else (0, 1)}


def _invert_transpose(transpose_forward: list[int]) -> list[int]:
    """Return the model's axis index for each of the image's axes z, y and x."""
    return [list(transpose_forward).index(axis) for axis in range(3)]


def _reorder_to_zyx(values: Any, axes: list[int]) -> tuple[Any, Any, Any]:
    z, y, x = (values[axis] for axis in axes)
    return z, y, x


def _validate_plans(plans: Plans) -> Plans:
    if not all(0.1 <= mm <= 20 for mm in plans.spacing_xyz_mm):
        raise _UnsupportedError(f"its spacing of {plans.spacing_xyz_mm} mm is not that of a CT")
    if np.prod(plans.window.patch_xyz) > _MAX_PATCH_VOXELS:
        raise _UnsupportedError(f"its patch has more than {_MAX_PATCH_VOXELS:,} voxels")
    strides = np.array(plans.strides_zyx, int)
    if strides.min() < 1 or np.any(plans.window.patch_xyz[::-1] % strides.prod(axis=0)):
        raise _UnsupportedError(
            f"patch size {plans.window.patch_xyz} is not a multiple of "
            f"the total stride {tuple(strides.prod(axis=0)[::-1].tolist())}"
        )
    return plans


def _convert_weights(
    state: Mapping[str, torch.Tensor], axes: list[int]
) -> dict[str, NDArray[np.float32]]:
    """Convert `state` to float32 arrays, with kernels transposed by `axes` to image order."""
    # v2 saves most tensors under several names.
    tensors = {
        re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor
        for name, tensor in state.items()
        if not re.search(r"all_modules|decoder\.encoder|num_batches_tracked", name)
    }
    if 4 * sum(tensor.numel() for tensor in tensors.values()) > MAX_WEIGHTS_BYTES:
        raise _UnsupportedError("its weights are over 2 GB")
    arrays = {}
    for name, tensor in tensors.items():
        array = tensor.detach().float().numpy()
        if not np.isfinite(array).all():
            raise _UnsupportedError(f"tensor {name!r} has non-finite values, so training diverged")
        arrays[name] = array.transpose(0, 1, *np.add(axes, 2)) if array.ndim == 5 else array
    return arrays


def _read_json(path: Path) -> Any:
    require_size(path, MAX_PLANS_BYTES)
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Invalid JSON: {error}.", path=path) from error
