"""Build the ONNX graph of an nnU-Net U-Net directly from its state dictionary."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lymphplanner.errors import InputError
from lymphplanner.segmentation.bundle import MAX_WEIGHTS_BYTES
from lymphplanner.training.nnunet.plans import Fold, Triple

_UNIT_STRIDE: Triple = (1, 1, 1)
_V2_NAMES = (
    (r"^conv_blocks_context\.", "encoder.stages."),
    (r"^conv_blocks_localization\.", "decoder.stages."),
    (r"^tu\.", "decoder.transpconvs."),
    (r"^seg_outputs\.", "decoder.seg_layers."),
    (r"\.instnorm\.", ".norm."),
)
"""Pairs of (v1 pattern, v2 replacement) for the parameter names of the same plain U-Net."""


def build_model(folds: Sequence[Fold]) -> tuple[onnx.ModelProto, int]:
    """Return an ONNX model that outputs the ensemble logits of `folds`, and its class count.

    Raise `InputError` if the folds' plans differ, or the weights are too large or unrecognised.
    """
    if any(fold.plans != folds[0].plans for fold in folds):
        raise InputError("These folds have different plans.", path=folds[0].path.parent.parent)
    if sum(a.nbytes for fold in folds for a in fold.weights.values()) > 0.99 * MAX_WEIGHTS_BYTES:
        raise InputError("The folds' weights total over 2 GB.", advice="Import fewer folds.")
    graph, window = _GraphBuilder(), folds[0].plans.window
    builders = [_UNetBuilder(graph, fold) for fold in folds]
    outputs = [builder.add_model("image") for builder in builders]
    if len(outputs) == 1:
        graph.add_node("Identity", *outputs)
    elif window.convention == "nnU-Net v2":
        graph.add_node("Mean", *outputs)
    else:
        mean = graph.add_node(
            "Mean", *(graph.add_node("Softmax", each, axis=1) for each in outputs)
        )
        graph.add_node("Log", mean)
    graph.nodes[-1].output[0] = "logits"
    classes, shape = builders[0].classes, window.patch_xyz[::-1]
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, (1, 1, *shape))
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, (1, classes, *shape))
    onnx_graph = helper.make_graph(graph.nodes, "nnU-Net", [image], [logits], graph.constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(onnx_graph, opset_imports=opsets, ir_version=8), classes


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_node(self, kind: str, *inputs: str | NDArray[np.float32], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _add_constant(self, array: NDArray[np.float32]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"w{len(self.constants)}"))
        return self.constants[-1].name


class _UNetBuilder:
    """Graph builder that consumes each weight once; a remaining weight marks an unknown layer."""

    def __init__(self, graph: _GraphBuilder, fold: Fold) -> None:
        self._add_node, self._plans, self._path = graph.add_node, fold.plans, fold.path
        self._unused_weights = {
            _convert_to_v2_name(name): array for name, array in fold.weights.items()
        }
        self.classes = 0

    def add_model(self, features: str) -> str:
        try:
            features = self._add_layers(features)
        except KeyError as error:
            raise self._make_error(f"lacks {error}") from None
        if unknown := [
            name for name in self._unused_weights if not name.startswith("decoder.seg_layers.")
        ]:
            raise self._make_error(f"also has {unknown[0]!r}")
        return features

    def _add_layers(self, features: str) -> str:
        strides = self._plans.strides_zyx
        residual = self._has_prefix("encoder.stem.")
        if residual:
            features = self._add_conv_stack(features, "encoder.stem.", _UNIT_STRIDE)
        skips = []
        for stage, stride in enumerate(strides):
            build = self._add_residual_stack if residual else self._add_conv_stack
            features = build(features, f"encoder.stages.{stage}.", stride)
            skips.append(features)
        for stage, (skip, stride) in enumerate(zip(skips[-2::-1], strides[:0:-1], strict=True)):
            weights = self._pop_weights(f"decoder.transpconvs.{stage}.")
            upsampled = self._add_node("ConvTranspose", features, *weights, strides=stride)
            concatenated = self._add_node("Concat", upsampled, skip, axis=1)
            features = self._add_conv_stack(concatenated, f"decoder.stages.{stage}.", _UNIT_STRIDE)
        head = self._pop_weights(f"decoder.seg_layers.{len(strides) - 2}.")
        self.classes = len(head[0])
        return self._add_node("Conv", features, *head)

    def _add_conv_stack(self, features: str, prefix: str, stride: Triple) -> str:
        """Add the convolution blocks under `prefix`, in checkpoint order. Only the first is
        strided.
        """
        names = [
            n for n in self._unused_weights if n.startswith(prefix) and n.endswith(".conv.weight")
        ]
        if not names:
            raise KeyError(prefix.rstrip("."))
        for name in names:
            features = self._add_activation(
                self._add_conv_and_norm(features, name.removesuffix("conv.weight"), stride)
            )
            stride = _UNIT_STRIDE
        return features

    def _add_residual_stack(self, features: str, prefix: str, stride: Triple) -> str:
        for block in self._iterate_prefixes(f"{prefix}blocks."):
            inner = self._add_activation(
                self._add_conv_and_norm(features, f"{block}conv1.", stride)
            )
            inner = self._add_conv_and_norm(inner, f"{block}conv2.", _UNIT_STRIDE)
            if max(stride) > 1:
                features = self._add_node(
                    "AveragePool", features, kernel_shape=stride, strides=stride
                )
            if self._has_prefix(projection := f"{block}skip.{int(max(stride) > 1)}."):
                features = self._add_conv_and_norm(features, projection, _UNIT_STRIDE)
            features, stride = (
                self._add_activation(self._add_node("Add", inner, features)),
                _UNIT_STRIDE,
            )
        return features

    def _add_conv_and_norm(self, features: str, prefix: str, stride: Triple) -> str:
        weights = self._pop_weights(f"{prefix}conv.")
        pads = [size // 2 for size in weights[0].shape[2:]] * 2
        features = self._add_node("Conv", features, *weights, strides=stride, pads=pads)
        norm, kind = self._pop_weights(f"{prefix}norm."), "InstanceNormalization"
        if self._has_prefix(f"{prefix}norm.running_"):
            norm += [
                self._unused_weights.pop(f"{prefix}norm.running_{name}") for name in ("mean", "var")
            ]
            kind = "BatchNormalization"
        return self._add_node(kind, features, *norm, epsilon=self._plans.epsilon)

    def _add_activation(self, features: str) -> str:
        return self._add_node("LeakyRelu", features, alpha=self._plans.slope)

    def _pop_weights(self, prefix: str) -> list[NDArray[np.float32]]:
        weight, bias = (
            self._unused_weights.pop(f"{prefix}weight"),
            self._unused_weights.pop(f"{prefix}bias", None),
        )
        return [weight] if bias is None else [weight, bias]

    def _has_prefix(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._unused_weights)

    def _iterate_prefixes(self, prefix: str) -> Iterator[str]:
        return takewhile(self._has_prefix, (f"{prefix}{number}." for number in count()))

    def _make_error(self, difference: str) -> InputError:
        cause = f"This model cannot be imported: unlike nnU-Net's own U-Nets, it {difference}."
        return InputError(cause, path=self._path)


def _convert_to_v2_name(name: str) -> str:
    for pattern, replacement in _V2_NAMES:
        name = re.sub(pattern, replacement, name)
    return name
