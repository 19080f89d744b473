"""Individual lymph nodes in a mask: their levels, measurements and size criteria."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.criteria import Criterion, evaluate_size_criteria
from lymphplanner.nodes.measurement import Measurement, measure_node
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.structures.components import find_significant_components
from lymphplanner.planning.structures.level_overlap import find_overlapping_levels


@dataclass(frozen=True, eq=False)
class Node:
    """One lymph node: a connected component of a structure or label."""

    name: str
    structure: str
    """The name of the ROI or label that contains it."""
    mask: Mask


@dataclass(frozen=True, eq=False)
class NodeDescription:
    """A node with its levels, its measurements and the size criteria that apply to it."""

    node: Node
    levels: frozenset[Level]
    measurement: Measurement
    criteria: tuple[Criterion, ...]

    def format_lines(self) -> list[str]:
        """Return the levels, axes, volume and density as lines of text."""
        measurement = self.measurement
        return [
            f"Level: {format_levels(self.levels)}",
            f"Axes: {measurement.short_axis_mm:.1f} x {measurement.long_axis_mm:.1f} mm, "
            f"{measurement.height_mm:.0f} mm high",
            f"Volume: {measurement.volume_cc:.2f} cc",
            f"Density: {measurement.mean_hu:.0f} HU (SD {measurement.sd_hu:.0f})",
        ]


def split_nodes(name: str, mask: Mask) -> list[Node]:
    """Return one node per connected component of `mask`. Several are named `name #1`, `name #2`
    and so on, in descending volume.
    """
    components = find_significant_components(name, mask)
    if len(components) == 1:
        return [Node(name, name, components[0])]
    return [
        Node(f"{name} #{number}", name, component) for number, component in enumerate(components, 1)
    ]


def describe_nodes(
    volume: CtImage,
    nodes: list[Node],
    levels: Mapping[Level, Mask],
    others: Iterable[Measurement] = (),
) -> list[NodeDescription]:
    """Measure `nodes` on `volume`, and assign them to `levels`.

    With empty `levels` the general size limit applies. `others` are further nodes that count toward
    the cluster criterion.
    """
    measurements = []
    for node in nodes:
        try:
            measurements.append(measure_node(volume, node.mask))
        except InputError as error:
            raise InputError(f"{node.name}: {error}") from error
    level_masks = {level: mask for level, mask in levels.items() if not mask.is_empty}
    node_levels, all_measurements = (
        (find_overlapping_levels(node.mask, level_masks) for node in nodes),
        [*measurements, *others],
    )
    return [
        NodeDescription(
            node,
            overlapping,
            measurement,
            evaluate_size_criteria(measurement, overlapping, all_measurements),
        )
        for node, overlapping, measurement in zip(nodes, node_levels, measurements, strict=True)
    ]
