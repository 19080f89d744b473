"""Parsing and rasterisation of the outlines in models/labels."""

import numpy as np
import pytest

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.locations import get_resource_path
from lymphplanner.training.classes import CLASS_INDEX
from lymphplanner.training.labelling.outlines import read_outlines
from lymphplanner.training.labelling.rasterisation import rasterise_outlines

LABEL_PATHS = sorted(get_resource_path("models", "labels").glob("*.txt"))
GRID = Grid.from_origin((-10, -10, 0), (1, 1, 3), (70, 60, 22))


@pytest.fixture
def slanted_column(tmp_path):
    path = tmp_path / "neck.txt"
    path.write_text(
        "format 1\ncentre 10 0\nplane c1_process 60\nplane hyoid 30\nplane cricoid 0\n"
        "L-jugular 3 0,0 20,0 20,30 0,30\nL-jugular 57 10,0 30,0 30,30 10,30\n"
    )
    return read_outlines(path)


def test_a_column_is_interpolated_and_split_at_its_landmarks(slanted_column):
    labels = rasterise_outlines(slanted_column, CtImage(GRID, np.zeros(GRID.shape_zyx, np.int16)))
    classes, counts = np.unique(labels[labels > 0], return_counts=True)
    assert list(classes) == [CLASS_INDEX["LN_Neck_II_L"], CLASS_INDEX["LN_Neck_III_L"]]
    assert counts * 0.003 == pytest.approx([18.0, 16.2], rel=0.03)
    assert GRID.x_mm[labels[10].any(axis=0)].mean() == pytest.approx(25, abs=1)


def test_bone_is_removed_but_a_bright_vein_at_the_border_is_kept(slanted_column):
    y, x = np.meshgrid(GRID.y_mm, GRID.x_mm, indexing="ij")
    is_vein, is_bone = np.hypot(x - 30, y - 8) < 7, np.hypot(x - 25, y - 38) < 14
    hu = np.zeros(GRID.shape_zyx, np.int16)
    unenhanced = rasterise_outlines(slanted_column, CtImage(GRID, hu.copy()))[10]
    hu[:, is_vein | is_bone] = 900
    labels = rasterise_outlines(slanted_column, CtImage(GRID, hu))[10]
    assert unenhanced[is_bone].any() and not unenhanced[is_vein].all()
    np.testing.assert_array_equal(labels, unenhanced * ~is_bone)


def test_an_invalid_line_is_reported_by_number(tmp_path):
    (tmp_path / "neck.txt").write_text("format 1\nL-jugular 3 0,0 1,1\n")
    with pytest.raises(InputError, match="Line 2"):
        read_outlines(tmp_path / "neck.txt")


@pytest.mark.parametrize("path", LABEL_PATHS, ids=lambda path: path.stem)
def test_every_left_shape_is_left_of_its_right_counterpart(path):
    shapes = read_outlines(path).shapes
    names = {"jugular", "posterior", "Ib", "VIIa"} | (
        {"parotid"} if "L-parotid" in shapes else set()
    )
    for name in names:
        left, right = shapes[f"L-{name}"], shapes[f"R-{name}"]
        for z_mm, polygons in left.items():
            counterpart = right[min(right, key=lambda other: abs(other - z_mm))]
            assert polygons[0][:, 0].mean() > counterpart[0][:, 0].mean()
