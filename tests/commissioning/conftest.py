import pytest

from lymphplanner.commissioning import contour_sources
from tests.support.case_fixtures import neck_phantom, run_cli

__all__ = ["neck_phantom", "run_cli"]


@pytest.fixture
def box_segmentation(neck_phantom, monkeypatch):
    """Box-shaped levels stand in for the network."""
    monkeypatch.setattr(contour_sources, "segment", lambda *_: neck_phantom.segmentation)
