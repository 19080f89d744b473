"""The bundled model, modified to imitate the models that an institution might import."""

import hashlib
from dataclasses import replace

import onnx
from onnx import helper

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.segmentation.bundle import SlidingWindow, load_builtin_bundle
from lymphplanner.segmentation.class_names import BACKGROUND

LNCTVSEG = [f"{side}-{part}" for part in ("II+III+Va", "IVa+Vb+Vc", "Ib") for side in "RL"]


def make_merged_bundle(regions, *, name="Merged", flipped_axes=(), rename=lambda name: name):
    """Return a sliding-window bundle with one class per region in `regions`, and no other level.

    It expects its input reversed along `flipped_axes`, given as indices into (z, y, x).
    """
    bundle = load_builtin_bundle("levels")
    groups = [[level.roi_name for level in sorted(parse_region(r).levels)] for r in regions]
    names = {part: "+".join(group) for group in groups for part in group}
    classes = tuple(rename(names.get(each, BACKGROUND)) for each in bundle.manifest.classes)
    window = SlidingWindow(convention="nnU-Net v2", patch_xyz=(112, 96, 80), mean_and_sd_hu=(0, 1))
    return make_modified_bundle(name, flipped_axes, classes=classes, window=window, typical_cc={})


def make_modified_bundle(name, flipped_axes=(), **fields):
    """Return the bundled model with a new `name`, manifest `fields` and a distinct SHA-256."""
    bundle = load_builtin_bundle("levels")
    model = onnx.load_from_string(bundle.weights)
    model.doc_string = name
    if flipped_axes:
        _flip_graph_axes(model.graph, [axis + 2 for axis in flipped_axes])
    weights = model.SerializeToString()
    fields |= {"name": name, "sha256": hashlib.sha256(weights).hexdigest()}
    return replace(bundle, weights=weights, manifest=bundle.manifest.model_copy(update=fields))


def _flip_graph_axes(graph, axes):
    count, [image], [logits] = len(axes), graph.input, graph.output
    bounds = {"first": [-1] * count, "last": [-(2**31)] * count, "axes": axes, "back": [-1] * count}
    for key, values in bounds.items():
        graph.initializer.append(helper.make_tensor(key, onnx.TensorProto.INT64, [count], values))
    graph.node.insert(0, helper.make_node("Slice", ["stored", *bounds], [image.name]))
    graph.node.append(helper.make_node("Slice", [logits.name, *bounds], ["as stored"]))
    image.name, logits.name = "stored", "as stored"
