"""Process-wide test configuration and the fixtures that several packages use."""

import os
import tarfile
import tempfile
import uuid
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.environment import make_isolated_environment

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Isolate collection and the fixtures of module or session scope, and their subprocesses."""
    home = tempfile.TemporaryDirectory(prefix="lymphplanner-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    os.environ.update(make_isolated_environment(Path(home.name)))
    # Otherwise each test's subprocesses would rebuild matplotlib's font cache.
    os.environ["MPLCONFIGDIR"] = str(Path(home.name, "matplotlib"))


@pytest.fixture(autouse=True)
def isolated_home(tmp_path_factory):
    """Give each test and its subprocesses empty settings, state, cache and data directories."""
    directory = tmp_path_factory.getbasetemp() / "homes" / uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch:
        for name, value in make_isolated_environment(directory).items():
            patch.setenv(name, value)
        yield directory


@pytest.fixture(scope="session")
def shared_data():
    """Directory of the public datasets, which are not in the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    directory = Path(os.environ.get("LYMPHPLANNER_DATA", default))
    if not directory.is_dir():
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test(f"The public data are not in {directory}; set LYMPHPLANNER_DATA.")
    return directory


@pytest.fixture(scope="session")
def neck_ct(shared_data, tmp_path_factory):
    """Function that extracts a named DICOM archive once and returns its directory."""

    @cache
    def extract_archive(name):
        directory = tmp_path_factory.mktemp("neck-ct")
        with tarfile.open(shared_data / "neck-ct" / f"{name}.tar.xz") as archive:
            archive.extractall(directory, filter="data")
        return directory / name

    return extract_archive


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    from lymphplanner.planning.demo import write_demo

    directory = tmp_path_factory.mktemp("demo")
    write_demo(directory)
    return directory


@pytest.fixture(scope="session")
def demo_segmentation(demo_directory):
    """Segmentation of the demo CT by the bundled model."""
    from lymphplanner.dicom.ct import open_ct
    from lymphplanner.segmentation.pipeline import segment

    return segment(open_ct(demo_directory).volume)
