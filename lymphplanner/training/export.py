"""Export of a trained model as a bundle."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.export import Dim

from lymphplanner.segmentation.bundle import SEGMENTATION_BUNDLE, Manifest, SlidingWindow
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.training.classes import CLASS_NAMES
from lymphplanner.training.trainer import SegmentationModel
from lymphplanner.training.unet import UNet
from lymphplanner.training.weights import round_kernels, write_weights


def export_bundle(
    model: SegmentationModel,
    output_directory: Path,
    spacing_xyz_mm: tuple[float, float, float],
    typical_cc: Mapping[str, float],
    *,
    name: str,
    trained_on: str,
    accuracy: str,
    licence: str,
) -> None:
    """Write `model` as ONNX with a manifest and, for a U-Net, the weights to fine-tune from.

    A U-Net's kernels are first rounded in place to the float16 in which they are stored.
    """
    if isinstance(model, UNet):
        round_kernels(model)
        z, y, x = np.prod(model.strides, axis=0).tolist()
        example, window = torch.zeros(1, 1, 3 * z, 4 * y, 5 * x), None
        dynamic_shapes = ({2: z * Dim("z"), 3: y * Dim("y"), 4: x * Dim("x")},)
    else:
        z, y, x = model.patch_zyx
        example, dynamic_shapes = torch.zeros(1, 1, z, y, x), None
        window = SlidingWindow(convention="nnU-Net v2", patch_xyz=(x, y, z), mean_and_sd_hu=(0, 1))
    program = torch.onnx.export(
        model.eval(),
        (example,),
        input_names=["hu"],
        output_names=["logits"],
        dynamic_shapes=dynamic_shapes,
        verbose=False,
    )
    assert program is not None
    payload = _serialise_model(program.model_proto)
    manifest = Manifest(
        format=1,
        name=name,
        classes=CLASS_NAMES[: model.class_count],
        spacing_xyz_mm=spacing_xyz_mm,
        size_multiple_xyz=(x, y, z),
        typical_cc=dict(typical_cc),
        trained_on=trained_on,
        accuracy=accuracy,
        licence=licence,
        window=window,
        sha256=hashlib.sha256(payload).hexdigest(),
    )
    with write_directory_atomically(output_directory) as staging_directory:
        SEGMENTATION_BUNDLE.write_bundle(staging_directory, manifest, payload)
        if isinstance(model, UNet):
            write_weights(model, staging_directory)


def _serialise_model(model: onnx.ModelProto) -> bytes:
    """Serialise `model` without the exporter's stack traces, which hold local paths."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    return model.SerializeToString()
