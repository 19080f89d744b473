"""`lymphplanner model`, and the use of the selected model by every command that segments."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.case import Case
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.sign_off import append_sign_off, hash_components, standing
from lymphplanner.progress import ignore_progress
from lymphplanner.segmentation import pipeline
from lymphplanner.segmentation.bundle import WEIGHTS_FILE
from lymphplanner.segmentation.library import get_library_directory, load_network
from lymphplanner.settings import load_settings
from lymphplanner.workflows.inbox_service import segment_item
from tests.support import model_variants
from tests.support.cli import run_main


@pytest.fixture(autouse=True)
def settings_file(tmp_path, monkeypatch):
    path = tmp_path / "site" / "settings.toml"
    path.parent.mkdir()
    path.write_text("version = 1\n# Our comment\nlevel_threshold = 0.07\n")
    monkeypatch.setenv("LYMPHPLANNER_SETTINGS", str(path))
    return path


@pytest.fixture
def external_bundle(tmp_path):
    """The directory of a bundle outside the model library."""
    model_variants.make_merged_bundle(model_variants.LNCTVSEG, name="Our neck").write_files(
        tmp_path / "stick"
    )
    return tmp_path / "stick"


def test_add_select_and_deselect_model(external_bundle, settings_file, capsys):
    assert run_main("model", "add", external_bundle) == 0
    assert "6 labels lie on the side they name" in capsys.readouterr().err
    assert load_settings().network is None
    append_sign_off(hash_components(Policy.load()), "A. Physicist")

    assert run_main("model", "use", "Our Neck") == 0
    assert load_network().manifest.name == "Our neck"
    assert "# Our comment" in settings_file.read_text() and load_settings().level_threshold == 0.07
    assert "level network" in standing(Policy.load()).changed_components
    run_main("model", "list")
    assert [arguments[:10] for arguments in capsys.readouterr().out.splitlines()] == [
        "  bundled ",
        "* our-neck",
    ]
    assert run_main("model", "add", external_bundle, "--no-check") == 1
    assert "--overwrite" in capsys.readouterr().err

    assert run_main("model", "use", "bundled") == 0
    assert standing(Policy.load()).is_commissioned


def test_selected_model_is_recorded_in_plan_and_case(external_bundle, demo_directory, tmp_path):
    assert run_main("model", "add", external_bundle, "--no-check", "--use") == 0
    sha256, output_directory = load_network().manifest.sha256, tmp_path / "out"
    findings = "--site=C09", "--t-stage=2", "--side=left", "--positive=none"
    assert run_main("plan", demo_directory, *findings, "-o", output_directory) == 0
    assert json.loads((output_directory / "plan.json").read_text())["network"]["sha256"] == sha256
    case = Case.open(next(output_directory.glob("*.lymphcase")))
    assert (
        case.state.segmentation_model.sha256
        == sha256
        == hash_components(case.policy)["level network"].sha256
    )
    assert "L-VIIa is from the bundled network." in case.structures["LN_Neck_VIIA_L"].flags
    assert not case.level_masks[Level.parse("R-III")].is_empty


def test_inbox_segments_with_selected_model(
    external_bundle, demo_directory, demo_segmentation, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        pipeline,
        "segment",
        lambda _, used, __: replace(demo_segmentation, model_info=used.model_info),
    )
    shutil.copytree(demo_directory, tmp_path / "received" / "dicom")
    run_main("model", "use", external_bundle)
    case = segment_item(
        SimpleNamespace(input_path=tmp_path / "received" / "dicom"),
        load_settings(),
        ignore_progress,
    )
    assert case.state.segmentation_model.name == "Our neck"


def test_segment_runs_selected_model_without_torch_or_onnx(external_bundle, tmp_path):
    script = """
import sys
sys.modules.update(torch=None, onnx=None)
from lymphplanner.cli.main import main
for line in (["model", "add", sys.argv[1], "--no-check", "--use"], ["segment", *sys.argv[2:]]):
    try:
        main(line)
    except SystemExit as stop:
        assert not stop.code
"""
    ct, output = get_resource_path("resources", "demo-neck.nrrd"), tmp_path / "out.nrrd"
    subprocess.run([sys.executable, "-c", script, external_bundle, ct, "-o", output], check=True)
    assert json.loads((tmp_path / "out.json").read_text())["network"]["name"] == "Our neck"


def test_bundle_with_wrong_hash_is_rejected_by_every_command(external_bundle, tmp_path, capsys):
    run_main("model", "use", external_bundle)
    weights = bytearray((external_bundle / WEIGHTS_FILE).read_bytes())
    weights[len(weights) // 2] ^= 1
    (external_bundle / WEIGHTS_FILE).write_bytes(weights)
    segment_arguments = (
        "segment",
        get_resource_path("resources", "demo-neck.nrrd"),
        "-o",
        tmp_path / "out.nrrd",
    )
    for arguments in (
        ("model", "add", external_bundle),
        ("model", "use", external_bundle),
        segment_arguments,
    ):
        assert run_main(*arguments) == 1
        assert "do not match the hash" in capsys.readouterr().err
    assert not get_library_directory().exists() and not (tmp_path / "out.nrrd").exists()


@pytest.mark.parametrize(("name", "directory_name"), [("../../a b", "a-b"), ("Hals/Ü", "hals-ü")])
def test_model_name_is_sanitised_to_library_subdirectory(external_bundle, name, directory_name):
    assert run_main("model", "add", external_bundle, "--no-check", "--name", name) == 0
    assert [path.name for path in get_library_directory().iterdir()] == [directory_name]


def test_unknown_reserved_and_ambiguous_names_are_refused(external_bundle, monkeypatch, capsys):
    assert run_main("model", "use", "hnlnl") == 1
    assert "Use one of bundled" in capsys.readouterr().err
    assert run_main("model", "add", external_bundle, "--name", "Bundled") == 1
    assert "cannot be called" in capsys.readouterr().err
    run_main("model", "add", external_bundle, "--no-check", "--name", "stick")
    monkeypatch.chdir(external_bundle.parent)
    assert run_main("model", "use", "stick") == 1
    assert "Both a folder and a network" in capsys.readouterr().err
    assert run_main("model", "use", "./stick") == 0
    assert load_settings().network == external_bundle
