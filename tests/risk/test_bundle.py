import json
import shutil

import numpy as np
import pytest

from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.risk.bundle import load_risk_model, write_risk_model


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(get_resource_path("models", "risk"), tmp_path / "risk")


def test_bundle_round_trips(tmp_path):
    model = load_risk_model()
    write_risk_model(tmp_path, model)
    reloaded = load_risk_model(tmp_path / "manifest.json")
    assert (reloaded.calibration, reloaded.patients) == (model.calibration, model.patients)
    np.testing.assert_array_equal(
        reloaded.fitted.accuracy.to_array(), model.fitted.accuracy.to_array()
    )
    np.testing.assert_array_equal(reloaded.fitted.weights["C05"], model.fitted.weights["C05"])
    for actual, expected in (
        (reloaded.fitted.crossing, model.fitted.crossing),
        (reloaded.fitted.log_odds_ratios, model.fitted.log_odds_ratios),
        (reloaded.fitted.sublevels.coefficients, model.fitted.sublevels.coefficients),
    ):
        assert expected
        np.testing.assert_equal(actual, expected)


def test_bundled_model_has_licence_and_calibration():
    model = load_risk_model()
    assert model.licence == "CC BY-SA 4.0"
    assert "lyDATA" in model.credit
    assert "2,831" in model.calibration.summary


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format 99"),
        ({"format": "levels"}, "not a risk model"),
        ({"samples_sha256": "0"}, "not the file"),
        ({"components": ["A"]}, "do not fit"),
        ({"split_levels": ["I", "II", "III"]}, "do not fit"),
        ({"covariates": []}, "do not fit"),
        ({"model": None}, "damaged"),
        ({"calibration": {"method": 1}}, "damaged"),
    ],
)
def test_invalid_manifest_raises_input_error(bundle_directory, change, message):
    path = bundle_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=message) as caught:
        load_risk_model(bundle_directory)
    assert caught.value.path == bundle_directory


@pytest.mark.parametrize("name", ["manifest.json", "samples.npz"])
def test_truncated_or_missing_file_raises_input_error(bundle_directory, name):
    (bundle_directory / name).write_bytes((bundle_directory / name).read_bytes()[:500])
    with pytest.raises(InputError):
        load_risk_model(bundle_directory)
    (bundle_directory / name).unlink()
    with pytest.raises(InputError, match="no readable risk model"):
        load_risk_model(bundle_directory)
