"""The geometry of the neck diagram."""

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.reports import neck_diagram


def test_diagram_has_radiological_orientation_and_disjoint_levels():
    shapes = {shape.level: shape for shape in neck_diagram.SHAPES}
    assert shapes.keys() == set(PREDICTED_LEVELS)
    for level, shape in shapes.items():
        assert neck_diagram.find_level_at(*shape.label_position) == level
        others = (other for other in shapes.values() if other is not shape)
        assert not any(
            other.contains_point(*point) for other in others for point in shape.outline[::3]
        )
    left, right = (shapes[Level.parse(name)].label_position[0] for name in ("L-II", "R-II"))
    assert neck_diagram.SIDE_LETTERS["R"][0] < right < left < neck_diagram.SIDE_LETTERS["L"][0]
    assert neck_diagram.find_level_at(2, 2) is None
