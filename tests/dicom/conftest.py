import json
import tarfile

import pytest

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from tests.support.dicom import make_noise_ct


@pytest.fixture(scope="session")
def corpus_directory(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    with tarfile.open(shared_data / "dicom" / "dicom-corpus.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "dicom-corpus"


@pytest.fixture(scope="session")
def expected_values(shared_data):
    return json.loads((shared_data / "dicom" / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def ct_image():
    return make_noise_ct()


@pytest.fixture
def ct_directory(tmp_path):
    return tmp_path / "ct"


@pytest.fixture
def ct_files(ct_directory, ct_image):
    """Six slices in `ct_directory`, from inferior to superior."""
    return write_ct_series(ct_directory, ct_image, uid_seed="six slices")


@pytest.fixture
def ct_series(ct_directory, ct_files):
    return open_ct(ct_directory)
