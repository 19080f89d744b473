"""Fixtures for a case on the box phantom. A conftest.py imports those that its tests use."""

import pytest

from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.cli.main import main
from lymphplanner.planning.case import Case
from lymphplanner.planning.policy import Policy
from lymphplanner.settings import Settings
from tests.support.box_phantom import BoxPhantom


@pytest.fixture(scope="session")
def neck_phantom(tmp_path_factory):
    return BoxPhantom(tmp_path_factory.mktemp("boxes") / "ct")


@pytest.fixture(scope="session")
def default_policy():
    return Policy.load(Settings())


@pytest.fixture
def segmented_case(neck_phantom, default_policy):
    case = Case(neck_phantom.ct, default_policy)
    case.editor.accept_segmentation(neck_phantom.segmentation)
    return case


@pytest.fixture
def tonsil_case(segmented_case):
    """A left T2 tonsil with a positive L-II."""
    segmented_case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    segmented_case.set_positive("L-II")
    return segmented_case


@pytest.fixture
def run_cli(capsys):
    """Run a command line, and return its status, stdout and stderr."""

    def run_command(text, *more):
        with pytest.raises(SystemExit) as stop:
            main([*text.split(), *map(str, more)])
        return stop.value.code, *capsys.readouterr()

    return run_command
