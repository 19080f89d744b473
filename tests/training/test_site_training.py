"""`lymphplanner train`, from a dataset to a bundle."""

import csv
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from lymphplanner.commissioning import contour_sources
from lymphplanner.datasets.dataset import open_dataset
from lymphplanner.dicom.ct import open_ct
from lymphplanner.errors import CancelledError, InputError, OutputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.segmentation.bundle import load_builtin_bundle, load_bundle
from lymphplanner.segmentation.sliding_window import predict_in_patches
from lymphplanner.training.site.options import ARCHITECTURE_DEFAULTS, Architecture, Options
from tests.support.case_fixtures import neck_phantom, run_cli
from tests.support.datasets import (
    get_region_mask,
    write_boxes,
    write_case,
    write_lnctvseg,
    write_patient,
)

torch = pytest.importorskip("torch", reason="needs the train extra")

from lymphplanner.training.site import run  # noqa: E402
from lymphplanner.training.weights import load_unet  # noqa: E402

__all__ = ["neck_phantom", "run_cli"]
SMALL_PATCH = "--patch 32 32 8"


@pytest.fixture
def box_segmenter(neck_phantom, monkeypatch):
    """Replace inference on whole scans with the phantom's box-shaped levels."""
    for module in (run, contour_sources):
        monkeypatch.setattr(module, "segment", lambda *_: neck_phantom.segmentation)


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_fine_tuning_moves_a_held_out_scan_toward_a_wider_style(
    demo_directory, demo_segmentation, tmp_path, monkeypatch
):
    """The held-out scan is only a noisy copy: benchmarks/fine_tuning.py uses other patients."""
    volume = open_ct(demo_directory).volume
    masks = {
        k: apply_margin(get_region_mask(demo_segmentation, k), 5) for k in ("L-II-IVa", "R-II-IVa")
    }
    noise = np.random.default_rng(0).integers(-30, 30, volume.hu.shape, np.int16)
    write_case(tmp_path / "set", "a", volume, masks)
    write_case(tmp_path / "set", "b", CtImage(volume.grid, volume.hu + noise), masks, "Ts")
    monkeypatch.setattr(run, "segment", lambda *_: demo_segmentation)
    options = Options(steps=24, patch_zyx=(24, 48, 48), held_out_share=0)
    trained = run.train_dataset(open_dataset(tmp_path / "set"), tmp_path / "out", options)
    assert trained.evaluation.mean_dice > trained.baseline.mean_dice + 0.05
    assert f"{trained.evaluation.mean_dice:.3f}" in load_bundle(tmp_path / "out").manifest.accuracy


def test_lnctvseg_with_mixup_then_fine_tuned_again(run_cli, neck_phantom, box_segmenter, tmp_path):
    root, out = write_lnctvseg(tmp_path / "set", neck_phantom), tmp_path / "out"
    status, stdout, stderr = run_cli(
        f"train --steps 2 --mixup {SMALL_PATCH} --name Ours", root, "-o", out
    )
    assert status == 0 and "Step 2 of 2" in stderr and "Bundled level network: Mean Dice" in stdout
    groups = [row["group"] for row in read_rows(out / "split.csv")]
    assert groups == ["training"] * 2 + ["held out"] * 2 + ["test"] * 2
    assert [row["step"] for row in read_rows(out / "curves.csv")] == ["0", "2"]
    assert (out / "curves.png").exists() and (out / "evaluation" / "report.pdf").exists()
    manifest = load_bundle(out).manifest
    assert manifest.name == "Ours" and "2 CTs of 1 patient" in manifest.trained_on
    assert "4 scans of 3 patients" in manifest.accuracy
    assert manifest.sha256 != load_builtin_bundle("levels").manifest.sha256

    assert "trained on this scan" in run_cli("evaluate", root, "--model", out, "-o", root / "e")[2]
    second_run = (
        f"train --steps 1 --hold-out 0 {SMALL_PATCH} --from",
        out,
        tmp_path / "few",
        "-o",
        out,
    )
    write_boxes(tmp_path / "few", neck_phantom)
    assert "There is a network here" in run_cli(*second_run)[2]
    assert run_cli(*second_run, "--overwrite")[0] == 0
    assert "fine-tuned from Ours" in load_bundle(out).manifest.trained_on
    assert "Not measured" in load_bundle(out).manifest.accuracy
    assert not list(out.glob("evaluation*/*")) and not (out / run.WORK_DIRECTORY).exists()


def test_a_bundle_of_release_0_1_0_is_fine_tuned_from_its_own_weights(
    run_cli, neck_phantom, box_segmenter, tmp_path
):
    released_directory = Path(__file__).parents[1] / "released" / "0.1.0" / "unet-model"
    root, output_directory = write_boxes(tmp_path / "set", neck_phantom), tmp_path / "out"
    command = f"train --steps 1 --hold-out 0 {SMALL_PATCH} --from", released_directory, root
    assert run_cli(*command, "-o", output_directory)[0] == 0
    before, after = load_bundle(released_directory), load_bundle(output_directory)
    assert after.manifest.classes == before.manifest.classes
    assert after.manifest.spacing_xyz_mm == (2, 2, 3)
    hu = neck_phantom.volume.hu[16:24, 40:72, 40:72]
    difference = after.create_predictor()(hu) - before.create_predictor()(hu)
    assert 0 < np.abs(difference).max() < 0.01


def test_an_interrupted_run_resumes_to_the_same_weights(
    neck_phantom, box_segmenter, tmp_path, monkeypatch
):
    configuration_type = partial(run.TrainingConfiguration, checkpoint_interval=2)
    monkeypatch.setattr(run, "TrainingConfiguration", configuration_type)
    masks = {"Level II li": get_region_mask(neck_phantom.segmentation, "L-II")}
    write_patient(tmp_path / "set" / "p1", neck_phantom, masks)
    dataset = open_dataset(tmp_path / "set")
    options = Options(steps=3, patch_zyx=(8, 32, 32), held_out_share=0)

    def interrupt_run(line):
        if line.startswith("Step 3"):
            raise CancelledError

    uninterrupted = run.train_dataset(dataset, tmp_path / "whole", options)
    with pytest.raises(CancelledError):
        run.train_dataset(dataset, tmp_path / "out", options, say=interrupt_run)
    assert not (tmp_path / "out" / "manifest.json").exists()
    with pytest.raises(OutputError, match="unfinished run with other"):
        run.train_dataset(dataset, tmp_path / "out", replace(options, mixup=True))
    lines = []
    resumed = run.train_dataset(dataset, tmp_path / "out", options, say=lines.append)
    assert lines[0].startswith("Resuming") and not any("Preparing" in line for line in lines)
    assert resumed.bundle.weights == uninterrupted.bundle.weights


@pytest.mark.parametrize(
    ("architecture", "widths", "patch_zyx"),
    [
        (Architecture.UNET, (4, 4, 4), (8, 32, 32)),
        (Architecture.DYNUNET, (4, 4, 4, 4, 4), (16, 32, 48)),
        (Architecture.SWINUNETR, (12,), (32, 32, 64)),
    ],
)
def test_each_architecture_gives_a_bundle_that_computes_what_was_trained(
    neck_phantom, box_segmenter, tmp_path, monkeypatch, architecture, widths, patch_zyx
):
    monkeypatch.setitem(
        ARCHITECTURE_DEFAULTS,
        architecture,
        replace(ARCHITECTURE_DEFAULTS[architecture], widths=widths),
    )
    models, train_model = [], run.train_model

    def capture_model(model, *arguments):
        models.append(model)
        train_model(model, *arguments)

    monkeypatch.setattr(run, "train_model", capture_model)
    options = Options(
        "", architecture, from_scratch=True, steps=1, batch=1, patch_zyx=patch_zyx, held_out_share=0
    )
    dataset = open_dataset(write_boxes(tmp_path / "set", neck_phantom))
    run.train_dataset(dataset, tmp_path / "out", options)
    bundle, hu = load_bundle(tmp_path / "out"), neck_phantom.volume.hu[tuple(map(slice, patch_zyx))]
    with torch.no_grad():
        expected = models[0](torch.tensor(hu).float()[None, None])[0]
    np.testing.assert_allclose(bundle.create_predictor()(hu), expected, atol=5e-3)
    if architecture is Architecture.DYNUNET:
        box = np.array([(-20, -20, 40), (20, 20, 80)], float)
        prediction = predict_in_patches(bundle, neck_phantom.volume, box)
        assert prediction.sum_classes(prediction.by_class).max() == pytest.approx(1, abs=0.01)
        with pytest.raises(InputError, match="cannot be fine-tuned"):
            load_unet(bundle)


def test_invalid_scans_are_excluded_with_their_cause(
    run_cli, neck_phantom, box_segmenter, tmp_path
):
    root, out = (
        write_boxes(tmp_path / "set", neck_phantom, "ab", ("L-II", "R-II")),
        tmp_path / "out",
    )
    swapped = {
        "L-II": get_region_mask(neck_phantom.segmentation, "R-II"),
        "R-II": get_region_mask(neck_phantom.segmentation, "L-II"),
    }
    write_case(root, "c", neck_phantom.volume, swapped)
    cropped = neck_phantom.volume.crop_to_box((slice(0, 40), slice(0, 128), slice(0, 112)))
    shutil.move(root / "labelsTr" / "b.nii", tmp_path)
    write_case(root, "b", cropped, swapped)
    shutil.move(tmp_path / "b.nii", root / "labelsTr" / "b.nii")
    line = f"train --steps 1 --hold-out 0 {SMALL_PATCH}", root, "-o"
    assert run_cli(*line, out)[0] == 0
    valid_cause, grid_cause, side_cause = (
        row["left out because"] for row in read_rows(out / "split.csv")
    )
    assert (
        not valid_cause
        and "grids of the CT and of its labels differ" in grid_cause
        and "swapped" in side_cause
    )

    (root / "labelsTr" / "a.nii").unlink()
    status, _, stderr = run_cli(*line, tmp_path / "none")
    assert (
        status == 1 and "No scan can be trained on" in stderr and "112 x 128 x 40 against" in stderr
    )
    assert not (tmp_path / "none").exists()


def test_files_in_the_output_directory_are_kept(run_cli, neck_phantom, tmp_path):
    (tmp_path / "mapping.csv").write_text("mine")
    status, _, stderr = run_cli(
        "train", write_boxes(tmp_path / "set", neck_phantom, "ab"), "-o", tmp_path
    )
    assert status == 1 and "--overwrite" in stderr
    assert (tmp_path / "mapping.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--steps 0", "steps must be"),
        ("--mixup --batch 1", "2 with mixup"),
        ("--patch 30 32 8", "multiples of 16, 16, 8"),
        ("--spacing 1 1 3", "keeps its spacing"),
        ("--architecture dynunet --from x", "--from fine-tunes a unet"),
        ("--hold-out 1", "--hold-out must be"),
        ("", "one patient"),
    ],
)
def test_invalid_options_are_rejected_with_their_cause(
    run_cli, neck_phantom, tmp_path, options, message
):
    status, _, stderr = run_cli(
        f"train {options}", write_boxes(tmp_path, neck_phantom), "-o", tmp_path / "o"
    )
    assert status == 1 and message in stderr and not (tmp_path / "o").exists()
