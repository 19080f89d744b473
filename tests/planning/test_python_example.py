"""The examples of docs/python.md, as they are printed, with the real network."""

import re
from pathlib import Path

import pydicom
import pytest

from lymphplanner.imaging.grid import Grid
from tests.support.synthetic_nodes import make_ellipsoid, simulate_ct

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
PLAN, RISK, NODE, *_ = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)


def test_plan_example_writes_rtstruct_and_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(PLAN, {})
    names = {roi.ROIName for roi in pydicom.dcmread("RS.dcm").StructureSetROISequence}
    assert {"LN_Neck_II_L", "CTVn_6300", "CTVn_5600", "PTVn_5600"} <= names
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")


def test_risk_example_prints_estimate_and_levels(capsys):
    exec(RISK, {})
    estimate, levels, *assumed = capsys.readouterr().out.splitlines()
    assert "risk=0." in estimate and {"L-II", "R-III"} <= set(levels.split()) and assumed


def test_node_example_prints_short_axis_and_staging_risk(capsys):
    grid, centre = Grid.from_origin((0, 0, 0), (1, 1, 2), (40, 40, 20)), (20, 20, 20)
    names = {
        "volume": simulate_ct(grid, [(make_ellipsoid(grid, centre, (6, 8, 8)), 60)]),
        "point_lps": centre,
    }
    exec(NODE, names)
    short_axis_mm, risk = map(float, capsys.readouterr().out.split())
    assert short_axis_mm == pytest.approx(12, abs=1.5) and len(names["features"]) == 1409
    assert risk == pytest.approx(0.0423, abs=1e-4)
