"""Checkpoints and predictions made by the real `nnunet` and `nnunetv2` packages.

Their own planners, networks, losses and writers are used. To train in seconds, the plans are shrunk
and the optimiser is Adam, without augmentation and with a class-weighted loss added at first.
"""

import json
import os
import pickle
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk
import torch

from benchmarks.common import DATA

ROOT = Path("nnunet")
"""Relative to the working directory, since checkpoints record their paths."""
for variable in ("raw_data_base", "raw", "preprocessed", "results"):
    os.environ[f"nnUNet_{variable}"] = str(ROOT / variable)
os.environ["RESULTS_FOLDER"] = str(ROOT / "results")

TRAINING_NECKS = ("HN-CHUS-052", "onkodicom-rt-01")
SMALL = {
    "spacing": [6.0, 4.0, 4.0],
    "patch": [32, 40, 56],
    "strides": [[1, 2, 2], [2, 2, 2], [2, 2, 2]],
    "kernels": [[1, 3, 3], [3, 3, 3], [3, 3, 3], [3, 3, 3]],
    "features": 8,
}
HNLNL = {
    "spacing": [3.0, 1.1716, 1.1716],
    "patch": [56, 128, 224],
    "strides": [[1, 2, 2], [2, 2, 2], [2, 2, 2], [2, 2, 2], [1, 2, 2]],
    "kernels": [[1, 3, 3]] + [[3, 3, 3]] * 5,
    "features": 32,
}
TINY = {
    "spacing": [6.0, 4.0, 4.0],
    "patch": [8, 16, 24],
    "strides": [[1, 2, 2], [2, 2, 2]],
    "kernels": [[1, 3, 3], [3, 3, 3], [3, 3, 3]],
    "features": 2,
}
_STEPS = 160


@contextmanager
def redirect_output_to_log():
    ROOT.mkdir(parents=True, exist_ok=True)
    with (ROOT / "log.txt").open("a") as log, redirect_stdout(log):
        yield


def write_image(values, grid, path, orientation="LPS"):
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(grid.spacing_zyx_mm[::-1])
    image.SetOrigin(grid.to_lps((0, 0, 0)).tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(image, orientation), str(path))


def _write_cases(directory, orientation):
    """Write two CTs, model-labelled with LNCTVSeg's six volumes. Return the label names."""
    from lymphplanner.anatomy.regions import parse_region
    from lymphplanner.imaging.grid import Grid
    from lymphplanner.imaging.image_files import read_ct_image, read_image
    from lymphplanner.imaging.mask import Mask
    from lymphplanner.imaging.resample import resample_array, resample_ct
    from lymphplanner.segmentation.pipeline import segment
    from lymphplanner.training.nnunet.label_names import read_labels

    names = read_labels("lnctvseg").labels
    for neck in TRAINING_NECKS:
        image, labels = (ROOT / "necks" / f"{neck}{end}.nii.gz" for end in ("", "-labels"))
        if not labels.exists():
            volume = read_ct_image(DATA / "neck-ct" / f"{neck}.nii.gz")
            levels = segment(volume).levels
            masks = [
                Mask.from_union(volume.grid, (levels[level] for level in parse_region(name).levels))
                for name in names.values()
            ]
            centre = Mask.from_union(volume.grid, masks).centroid_lps
            grid = Grid.from_centre(centre, SMALL["spacing"][::-1], (68, 60, 44))
            fractions = [resample_array(mask.to_array(), volume.grid, grid) for mask in masks]
            values = np.argmax([np.full(grid.shape_zyx, 0.5), *fractions], axis=0)
            write_image(resample_ct(volume, grid).hu, grid, image)
            write_image(values.astype(np.uint8), grid, labels)
        for source, target in ((image, f"imagesTr/{neck}_0000"), (labels, f"labelsTr/{neck}")):
            read = read_image(source)
            write_image(read.values, read.grid, directory / f"{target}.nii.gz", orientation)
    return {0: "background", **names}


def _train_model(model, loss, directory, preprocess, patch, axes=(0, 1, 2)):
    cases = []
    for neck in TRAINING_NECKS:
        labels = sitk.GetArrayFromImage(sitk.ReadImage(directory / "labelsTr" / f"{neck}.nii.gz"))
        image = preprocess([str(directory / "imagesTr" / f"{neck}_0000.nii.gz")])[0][0]
        cases.append(torch.from_numpy(np.stack([image, labels.transpose(axes)], dtype="f")))
    optimiser, random = torch.optim.Adam(model.parameters()), np.random.default_rng(0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=_STEPS)
    losses = []

    def sample_patch(case):
        corner = random.integers(np.subtract(case.shape[1:], patch) + 1)
        return case[:, *(slice(a, a + n) for a, n in zip(corner, patch, strict=True))]

    for step in range(_STEPS):
        batch = torch.stack([sample_patch(case) for case in cases])
        outputs = model(batch[:, :1])
        targets = [torch.nn.functional.interpolate(batch[:, 1:], o.shape[2:]) for o in outputs]
        optimiser.zero_grad()
        value = loss(outputs, targets)
        if step < _STEPS // 2:  # Without class weights, a short run drops small labels.
            weights = torch.tensor([0.05] + [1.0] * (outputs[0].shape[1] - 1))
            labels = targets[0][:, 0].long()
            value = value + torch.nn.functional.cross_entropy(outputs[0], labels, weights)
        value.backward()
        optimiser.step()
        schedule.step()
        losses.append(value.detach().numpy()[()])
    return losses


def make_v1(title, shape=SMALL, labels=6, folds=(0,), trained=True):
    name, result = "Task501_Neck", ROOT / "results" / title
    if (result / f"fold_{folds[-1]}" / "model_final_checkpoint.model.pkl").exists():
        return result
    from nnunet.experiment_planning.DatasetAnalyzer import DatasetAnalyzer
    from nnunet.experiment_planning.experiment_planner_baseline_3DUNet_v21 import (
        ExperimentPlanner3D_v21,
    )
    from nnunet.experiment_planning.utils import crop
    from nnunet.training.network_training.nnUNetTrainerV2 import nnUNetTrainerV2

    raw, cropped = (ROOT / f"raw_data_base/nnUNet_{k}_data" / name for k in ("raw", "cropped"))
    cases = [{"image": f"{neck}.nii.gz", "label": f"{neck}.nii.gz"} for neck in TRAINING_NECKS]
    dataset = {"labels": _write_cases(raw, "LPS"), "modality": {0: "CT"}, "training": cases}
    (raw / "dataset.json").write_text(json.dumps(dataset))
    result.mkdir(parents=True, exist_ok=True)
    crop(name, num_threads=1)
    DatasetAnalyzer(str(cropped), num_processes=1).analyze_dataset()
    planner = ExperimentPlanner3D_v21(str(cropped), str(cropped))
    planner.plan_experiment()
    plans = planner.plans | {"base_num_features": shape["features"], "num_classes": labels}
    plans["plans_per_stage"][0].update(
        current_spacing=np.array(shape["spacing"]),
        patch_size=np.array(shape["patch"]),
        pool_op_kernel_sizes=shape["strides"],
        conv_kernel_sizes=shape["kernels"],
    )
    (result / "plans.pkl").write_bytes(pickle.dumps(plans))
    for fold in folds:
        trainer = nnUNetTrainerV2(str(result / "plans.pkl"), fold, str(result), str(cropped))
        torch.manual_seed(fold)
        trainer.initialize(training=False)
        if trained:
            trainer.all_tr_losses = _train_model(
                trainer.network, trainer.loss, raw, trainer.preprocess_patient, shape["patch"]
            )
        trainer.save_checkpoint(f"{trainer.output_folder}/model_final_checkpoint.model")
    return result


def make_v2(title, orientation, shape=SMALL, residual=False, axes=(0, 1, 2), trained=True):
    name = {"LAS": "Dataset502_Neck", "RAS": "Dataset503_Neck"}[orientation]
    result = ROOT / "results" / title
    if (result / "fold_0" / "checkpoint_final.pth").exists():
        return result
    from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import (
        DatasetFingerprintExtractor,
    )
    from nnunetv2.experiment_planning.experiment_planners import default_experiment_planner as plain
    from nnunetv2.experiment_planning.experiment_planners.residual_unets import (
        residual_encoder_unet_planners as residuals,
    )
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    def transpose_axes(values):
        return [values[axis] for axis in axes]

    raw = ROOT / "raw" / name
    dataset = {
        "labels": {text: number for number, text in _write_cases(raw, orientation).items()},
        "channel_names": {"0": "CT"},
        "numTraining": len(TRAINING_NECKS),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(dataset))
    extractor = DatasetFingerprintExtractor(name, num_processes=1)
    extractor.num_foreground_voxels_for_intensitystats = 100_000
    extractor.run()
    planner = residuals.ResEncUNetPlanner if residual else plain.ExperimentPlanner
    planner(name, plans_name="nnUNetPlans").plan_experiment()
    plans = json.loads((ROOT / "preprocessed" / name / "nnUNetPlans.json").read_text())
    plans.update(transpose_forward=list(axes), transpose_backward=np.argsort(axes).tolist())
    stage = plans["configurations"]["3d_fullres"]
    stage.update(
        spacing=transpose_axes(shape["spacing"]), patch_size=transpose_axes(shape["patch"])
    )
    stages = len(shape["kernels"])
    stage["architecture"]["arch_kwargs"].update(
        {"n_blocks_per_stage": [1, 1, 2, 2][:stages]}
        if residual
        else {"n_conv_per_stage": [2] * stages},
        n_stages=stages,
        features_per_stage=[shape["features"] * times for times in (1, 2, 4, 6)[:stages]],
        kernel_sizes=[transpose_axes(kernel) for kernel in shape["kernels"]],
        strides=[transpose_axes(stride) for stride in ([1, 1, 1], *shape["strides"])],
        n_conv_per_stage_decoder=[1 if residual else 2] * (stages - 1),
    )
    initial_plans = plans | {"continue_training": False}
    trainer = nnUNetTrainer(initial_plans, "3d_fullres", 0, dataset, torch.device("cpu"))
    # The trainer looks here for its data's format, though the cases are prepared below.
    Path(trainer.preprocessed_dataset_folder).mkdir(exist_ok=True)
    Path(trainer.preprocessed_dataset_folder, "none.npz").touch()
    torch.manual_seed(0)
    trainer.initialize()
    prepare = partial(
        trainer.configuration_manager.preprocessor_class(verbose=False).run_case,
        seg_file=None,
        plans_manager=trainer.plans_manager,
        configuration_manager=trainer.configuration_manager,
        dataset_json=dataset,
    )
    losses = [np.float32(1)]
    if trained:
        losses = _train_model(
            trainer.network, trainer.loss, raw, prepare, stage["patch_size"], axes
        )
    trainer.logger.log("train_losses", np.mean(losses), 0)
    (result / "fold_0").mkdir(parents=True, exist_ok=True)
    (result / "plans.json").write_text(json.dumps(plans))
    (result / "dataset.json").write_text(json.dumps(dataset))
    trainer.save_checkpoint(str(result / "fold_0" / "checkpoint_final.pth"))
    return result


def load_v1(result, fold=0):
    from nnunet.training.model_restore import load_model_and_checkpoint_files

    # v1 predates `weights_only=True`. The checkpoint was written by `make_v1`.
    with mock.patch("torch.load", partial(torch.load, weights_only=False)):
        trainer, [weights] = load_model_and_checkpoint_files(
            str(result), fold, False, "model_final_checkpoint"
        )
    trainer.load_checkpoint_ram(weights, False)
    trainer.data_aug_params["do_mirror"] = False
    return trainer


def predict_v1(trainer, image, output):
    trainer.preprocess_predict_nifti([str(image)], str(output), mixed_precision=False)


def load_predictor(result):
    """Return nnU-Net's `predict_v2(image_path, output_path)` for `result`, without mirroring."""
    if (result / "plans.pkl").exists():
        return partial(predict_v1, load_v1(result))
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    v2 = nnUNetPredictor(0.5, use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    v2.initialize_from_trained_model_folder(str(result), (0,))

    def predict_v2(image, output):
        values, properties = v2.plans_manager.image_reader_writer_class().read_images([str(image)])
        v2.predict_single_npy_array(values, properties, None, str(output).removesuffix(".nii.gz"))

    return predict_v2
