"""A sign-off holds for exactly what was signed."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.locations import get_resource_path
from lymphplanner.planning import sign_off
from lymphplanner.planning.case import Case
from lymphplanner.planning.policy import Policy
from lymphplanner.reports.plan_report import write_report
from lymphplanner.settings import get_settings_path, get_sign_off_path
from tests.support.dicom import find_tool


@pytest.fixture
def institution_directory():
    """A site with its own copy of everything."""
    directory = get_settings_path().parent
    for name in ("levels", "risk"):
        shutil.copytree(get_resource_path("models", name), directory / name)
    for name in ("protocol.toml", "presets.toml"):
        shutil.copy(get_resource_path("resources", name), directory)
    get_settings_path().write_text(
        'version = 1\nprotocol = "protocol.toml"\npresets = "presets.toml"\n'
        'network = "levels"\nrisk_model = "risk"\nlevel_threshold = 0.05\n'
    )
    return directory


def test_signing_and_withdrawing_keep_the_history(run_cli):
    assert "not commissioned" in run_cli("commission")[1]
    status, stdout, _ = run_cli("commission --note report.pdf --by", 'Dr "Zoë" 李')
    assert status == 0 and 'were commissioned by Dr "Zoë" 李 on 20' in stdout
    elsewhere = [sys.executable, "-X", "utf8", "-m", "lymphplanner", "commission"]
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    assert subprocess.check_output(elsewhere, env=environment).decode() == stdout
    assert "not commissioned: withdrawn by Al" in run_cli("commission --withdraw --by Al")[1]
    history = tomllib.loads(get_sign_off_path().read_text("utf-8"))["sign_offs"]
    assert [entry["note"] for entry in history] == ["report.pdf", ""]


@pytest.mark.parametrize("options", [("--by", " "), ("--by", "A\0"), ("--withdraw",)])
def test_nothing_is_signed_without_a_name(run_cli, options):
    assert run_cli("commission", *options)[0] == 1
    assert not get_sign_off_path().exists()


@pytest.mark.parametrize(
    ("file", "old", "new", "part"),
    [
        ("protocol.toml", 'name = "', 'name = "Our ', "protocol"),
        ("presets.toml", "dose_gy = 56", "dose_gy = 55", "target presets"),
        ("settings.toml", "0.05", "0.08", "thresholds"),
        ("levels/manifest.json", "LN_Neck_II_L", "LN_Neck_II_R", "network manifests"),
    ],
)
def test_a_change_undoes_it_and_is_named(run_cli, institution_directory, file, old, new, part):
    assert "were commissioned" in run_cli("commission --by Ann")[1]
    text = (institution_directory / file).read_text("utf-8")
    (institution_directory / file).write_text(text.replace(old, new, 1), "utf-8")
    assert sign_off.standing(Policy.load()).changed_components == [part]
    (institution_directory / file).write_text(text, "utf-8")
    assert sign_off.standing(Policy.load()).is_commissioned


def test_a_changed_risk_model_undoes_it(run_cli, institution_directory):
    run_cli("commission --by Ann")
    path = institution_directory / "risk" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"name": "Refitted"}))
    assert sign_off.standing(Policy.load()).changed_components == ["risk model"]


@pytest.mark.parametrize("file", ["sign-off.toml", "levels/network.onnx"])
def test_a_damaged_file_is_not_commissioned_and_cannot_be_signed(
    run_cli, institution_directory, file
):
    run_cli("commission --by Ann")
    (institution_directory / file).write_text("[")
    stdout = run_cli("commission")[1]
    assert "not commissioned" in stdout and file.rpartition("/")[2] in stdout
    assert run_cli("commission --by Bob")[0] == 1
    assert (institution_directory / file).read_text() == "["


def test_the_report_says_so_until_the_network_that_drew_it_is_signed(neck_phantom, tmp_path):
    case = Case(neck_phantom.ct, Policy.load())
    case.editor.accept_segmentation(neck_phantom.segmentation)
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    case.set_positive("L-II")

    def read_report_text():
        write_report(tmp_path / "report.pdf", case, overwrite=True)
        text = subprocess.check_output(
            [find_tool("pdftotext"), tmp_path / "report.pdf", "-"], text=True
        )
        return " ".join(text.split())

    sign_off.append_sign_off(sign_off.hash_components(case.policy), "Ann")
    assert "NOT COMMISSIONED" in read_report_text()
    sign_off.append_sign_off(
        sign_off.hash_components(case.policy, case.state.segmentation_model), "Ann"
    )
    signed = read_report_text()
    assert "NOT COMMISSIONED" not in signed and "commissioned by Ann" in signed
