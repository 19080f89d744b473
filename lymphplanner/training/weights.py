"""The torch weights in a U-Net's bundle, from which it is fine-tuned."""

from pathlib import Path

import numpy as np
import onnx
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from lymphplanner.errors import InputError
from lymphplanner.segmentation.bundle import TORCH_WEIGHTS_FILE, Bundle
from lymphplanner.training.classes import CLASS_NAMES
from lymphplanner.training.unet import UNet


def round_kernels(model: UNet) -> None:
    """Round the convolution kernels of `model` to float16 precision, in place."""
    model.load_state_dict(_get_stored_state(model))


def write_weights(model: UNet, bundle_directory: Path) -> None:
    """Write the weights of `model` into `bundle_directory`."""
    payload = safetensors.torch.save(_get_stored_state(model))
    (bundle_directory / TORCH_WEIGHTS_FILE).write_bytes(payload)


def load_unet(bundle: Bundle) -> UNet:
    """Return the torch model of `bundle`, verified against ONNX Runtime's output for it.

    Raise `InputError` if the bundle is not a U-Net that this package trained.
    """
    manifest, path = bundle.manifest, bundle.torch_weights_path
    error = InputError(
        f"This model cannot be fine-tuned: it is not the bundled kind of U-Net, or its "
        f"{TORCH_WEIGHTS_FILE} is missing or belongs to another model.",
        path=bundle.directory,
        advice="Start from the bundled model, or from a unet that `train` made.",
    )
    if manifest.window or manifest.classes != CLASS_NAMES[: len(manifest.classes)]:
        raise error
    try:
        state = safetensors.torch.load_file(path) if path else _migrate_0_1_0(bundle.weights)
        stage_count = sum(key.startswith("down.") and key.endswith("matrix") for key in state)
        blocks = "stem", *(f"down.{stage}" for stage in range(stage_count))
        model = UNet([len(state[f"{block}.matrix"]) for block in blocks], len(manifest.classes))
        model.eval().load_state_dict(state, strict=False)
    except (KeyError, IndexError, ValueError, RuntimeError, SafetensorError) as cause:
        raise error from cause
    shape_zyx = np.multiply(manifest.size_multiple_xyz[::-1], 2)
    hu = np.random.default_rng(0).normal(0, 100, shape_zyx).astype(np.float32)
    with torch.no_grad():
        logits = model(torch.from_numpy(hu)[None, None])[0].numpy()
    if not np.allclose(logits, bundle.create_predictor()(hu), rtol=1e-2, atol=1e-2):
        raise error
    return model


def _get_stored_state(model: UNet) -> dict[str, Tensor]:
    state = model.state_dict()
    return {key: value.half() if key.endswith("matrix") else value for key, value in state.items()}


def _migrate_0_1_0(onnx_payload: bytes) -> dict[str, Tensor]:
    """Return the weights of a bundle of release 0.1.0, which holds only ONNX.

    In that release's graph, each batch norm's parameters follow the split of its block's kernel.
    """
    graph = onnx.load_model_from_string(onnx_payload).graph
    constants = {c.name: torch.tensor(onnx.numpy_helper.to_array(c)) for c in graph.initializer}
    operands: dict[str, list[list[Tensor]]] = {}
    for node in graph.node:
        if inputs := [constants[name] for name in node.input if name in constants]:
            operands.setdefault(node.op_type, []).append(inputs)
            if node.op_type == "Identity":  # Equal tensors are stored once.
                constants[node.output[0]] = inputs[0]
    stages = range(len(operands["Split"]) // 4)
    blocks = ["stem", *(f"{part}.{stage}" for stage in stages for part in ("down", "refine"))]
    blocks += [f"{part}.{stage}" for stage in reversed(stages) for part in ("narrow", "up")]
    [context_weight], [head_weight, bias] = sorted(operands["Conv"], key=len)
    state = {"head.weight": head_weight.flatten(1), "head.bias": bias}
    state |= {"context_head.weight": context_weight.flatten(1), "context_head.bias": 0 * bias}
    layers = zip(blocks, operands["Split"], operands["BatchNormalization"], strict=True)
    for block, (kernel, *_), norm in layers:
        state[f"{block}.matrix"] = kernel.movedim(1, -1).flatten(1)
        for key, value in zip(("weight", "bias", "running_mean", "running_var"), norm, strict=True):
            state[f"{block}.norm.{key}"] = value
    return state
