"""Import of results written by the nnU-Net packages, and rejection of invalid ones."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lymphplanner.errors import InputError
from lymphplanner.imaging.image_files import read_image, write_image
from lymphplanner.segmentation.bundle import load_bundle
from lymphplanner.segmentation.sliding_window import predict_label_map
from lymphplanner.training.nnunet import importing
from lymphplanner.training.nnunet.label_names import read_labels
from lymphplanner.training.nnunet.unpickling import read_checkpoint
from tests.support.cli import run_main
from tests.support.nnunet import (
    IMAGES,
    MASKED_SCHEMES,
    ORIENTATIONS,
    REQUIRED_AGREEMENT,
    RESULTS,
    compute_agreement,
    enable_mask_normalisation,
    make_zero_padded_image,
)

V1_CHECKPOINT, V2_CHECKPOINT = "fold_0/model_final_checkpoint.model", "fold_0/checkpoint_final.pth"


@pytest.fixture
def import_bundle(tmp_path):
    def import_result(source, output="bundle", **options):
        options = {"labels": "lnctvseg", "check": False, **options}
        return importing.import_network(source, tmp_path / output, **options).bundle

    return import_result


@pytest.fixture
def copy_result(tmp_path):
    return lambda name: shutil.copytree(RESULTS / name, tmp_path / "download" / name)


def measure_agreement(bundle, name, kind):
    reference = read_image(RESULTS / name / f"{kind}.nii.gz").values
    assert len(np.unique(reference)) >= 3
    return compute_agreement(predict_label_map(bundle, IMAGES[kind]()), reference)


@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize("name", ORIENTATIONS)
def test_labels_agree_with_nnunet_predictor(import_bundle, name, kind):
    bundle = load_bundle(import_bundle(RESULTS / name, orientation=ORIENTATIONS[name]).directory)
    assert measure_agreement(bundle, name, kind) >= REQUIRED_AGREEMENT


@pytest.mark.parametrize(("name", "scheme"), MASKED_SCHEMES)
def test_masked_normalisation_agrees_with_nnunet_predictor(
    import_bundle, copy_result, name, scheme
):
    enable_mask_normalisation(result := copy_result(name), scheme)
    bundle = load_bundle(import_bundle(result, orientation=ORIENTATIONS[name]).directory)
    expected = read_image(RESULTS / name / f"masked-{scheme}.nii.gz").values
    assert len(np.unique(expected)) >= 3
    actual = predict_label_map(bundle, make_zero_padded_image())
    assert compute_agreement(actual, expected) >= REQUIRED_AGREEMENT


def test_mirrored_orientation_lowers_agreement_and_changes_hash(import_bundle):
    right = import_bundle(RESULTS / "v2", "right", orientation="LAS")
    mirrored = import_bundle(RESULTS / "v2", "mirrored", orientation="RAS")
    assert measure_agreement(mirrored, "v2", "even") < 0.9
    assert right.manifest.sha256 != mirrored.manifest.sha256


def test_v1_folds_are_averaged_as_probabilities(import_bundle):
    patch = np.random.default_rng(0).normal(size=(8, 16, 24))
    first, second, both = (
        torch.from_numpy(
            import_bundle(RESULTS / "v1", fold, folds=[fold]).create_predictor()(patch)
        ).softmax(0)
        for fold in ("0", "1", "each")
    )
    assert (first - second).abs().max() > 0.05
    torch.testing.assert_close(both, (first + second) / 2)


def test_legacy_checkpoint_imports_from_nested_directories(import_bundle, copy_result, tmp_path):
    """Checkpoints before torch 1.6 are not zips, and some downloads have only `plans.pkl`."""
    result = copy_result("v1")
    content = read_checkpoint(result / V1_CHECKPOINT)
    old = {"state_dict": content["state_dict"], "plot_stuff": [np.float32(1), np.arange(3.0)]}
    torch.save(old, result / V1_CHECKPOINT, _use_new_zipfile_serialization=False)
    (result / f"{V1_CHECKPOINT}.pkl").unlink()
    assert (
        measure_agreement(import_bundle(tmp_path / "download"), "v1", "even") >= REQUIRED_AGREEMENT
    )


def test_legacy_checkpoint_tensors_equal_those_that_torch_saved(tmp_path):
    matrix = torch.arange(24.0).reshape(4, 6)
    expected = {
        "matrix": matrix,
        "shared_storage": matrix[1:, 2:].T,
        "half": matrix.half(),
        "step": torch.tensor(7),
        "empty": torch.zeros(0),
        "parameter": torch.nn.Parameter(-matrix),
    }
    path = tmp_path / "legacy.model"
    _save_legacy_format(expected, path)
    torch.testing.assert_close(read_checkpoint(path), expected, rtol=0, atol=0)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="damaged"):
        read_checkpoint(path)


def test_import_and_run_on_the_command_line(tmp_path, capsys):
    assert (
        run_main("model", "import", RESULTS / "v1", "--labels=LNCTVSeg", "--no-check", "--use") == 0
    )
    assert "not checked on the demo patient" in capsys.readouterr().err
    assert run_main("model", "list") == 0
    assert "* lnctvseg" in capsys.readouterr().out
    volume = IMAGES["even"]()
    write_image(tmp_path / "ct.nii", volume)
    assert (
        run_main("model", "run", "lnctvseg", tmp_path / "ct.nii", "-o", tmp_path / "out.nii") == 0
    )
    predicted, reference = (
        read_image(tmp_path / "out.nii"),
        read_image(RESULTS / "v1" / "even.nii.gz"),
    )
    assert compute_agreement(predicted.values, reference.values) >= REQUIRED_AGREEMENT


class MkdirPayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def _save_legacy_format(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)


def _save_pickle(value, path):
    path.write_bytes(pickle.dumps(value))


@pytest.mark.parametrize(
    ("name", "file", "save"),
    [
        ("v1", V1_CHECKPOINT, torch.save),
        ("v1", V1_CHECKPOINT, _save_legacy_format),
        ("v1", f"{V1_CHECKPOINT}.pkl", _save_pickle),
        ("v1", "plans.pkl", _save_pickle),
        ("v2", V2_CHECKPOINT, torch.save),
    ],
)
def test_pickle_with_disallowed_global_is_rejected(
    import_bundle, copy_result, tmp_path, name, file, save
):
    result, marker_path = copy_result(name), tmp_path / "executed"
    (result / f"{V1_CHECKPOINT}.pkl").unlink(missing_ok=True)
    save({"state_dict": MkdirPayload(marker_path)}, result / file)
    with pytest.raises(InputError, match=r"tries to run code \(\w+\.mkdir\)") as error:
        import_bundle(result)
    assert error.value.path == result / file
    assert not marker_path.exists() and not (tmp_path / "bundle").exists()


def _get_configuration(plans):
    return plans["configurations"]["3d_fullres"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda p: _get_configuration(p)["architecture"].update(network_class_name="os.system"),
            "a system",
        ),
        (
            lambda p: _get_configuration(p)["architecture"]["arch_kwargs"].update(
                nonlin="torch.nn.GELU"
            ),
            "GELU",
        ),
        (lambda p: _get_configuration(p).update(patch_size=[16, 24]), "2d network"),
        (
            lambda p: _get_configuration(p).update(patch_size=[8, 16, 25]),
            r"\(25, 16, 8\) is not a multiple",
        ),
        (lambda p: _get_configuration(p).update(previous_stage="3d_lowres"), "cascade"),
        (
            lambda p: _get_configuration(p)["normalization_schemes"].append("CTNormalization"),
            "2 images",
        ),
        (
            lambda p: _get_configuration(p)["resampling_fn_data_kwargs"].update(order=1),
            "resampling_fn_data",
        ),
        (
            lambda p: _get_configuration(p).update(resampling_fn_data="resample_torch_fornnunet"),
            "resampling_fn_data",
        ),
        (lambda p: _get_configuration(p).update(spacing=[0.001, 1, 1]), "spacing"),
        (lambda p: _get_configuration(p).pop("spacing"), "'spacing' is missing"),
        (
            lambda p: _get_configuration(p)["architecture"]["arch_kwargs"]["strides"].pop(),
            "it also has",
        ),
    ],
)
def test_unsupported_plans_are_rejected(import_bundle, copy_result, change, cause):
    path = copy_result("v2") / "plans.json"
    plans = json.loads(path.read_text())
    change(plans)
    path.write_text(json.dumps(plans))
    with pytest.raises(InputError, match=cause):
        import_bundle(path.parent)


def test_corrupt_and_ambiguous_results_are_rejected(import_bundle, copy_result, tmp_path):
    with pytest.raises(InputError, match="neither a model bundle nor a result"):
        import_bundle(tmp_path)
    with pytest.raises(InputError, match="holds 3 results"):
        import_bundle(RESULTS)
    with pytest.raises(InputError, match=r"no fold '4'\. It has: 0, 1"):
        import_bundle(RESULTS / "v1", folds=["4"])
    path = copy_result("v2") / V2_CHECKPOINT
    content = torch.load(path, weights_only=False)
    next(iter(content["network_weights"].values())).fill_(np.nan)
    torch.save(content, path)
    with pytest.raises(InputError, match="non-finite values"):
        import_bundle(path.parents[1])
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="damaged"):
        import_bundle(path.parents[1])


def test_missing_torch_error_names_the_train_extra(import_bundle, monkeypatch):
    monkeypatch.setattr(importing, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="`train` extra"):
        import_bundle(RESULTS / "v1")


def _write_mapping(directory, *texts):
    lines = (f'{number} = "{text}"' for number, text in enumerate(texts, start=1))
    path = Path(directory, "labels.toml")
    path.write_text("\n".join(("version = 1", 'name = "Custom"', "[labels]", *lines)))
    return path


def test_mapping_file_sets_class_names(import_bundle, tmp_path):
    texts = "level 2 left", "R-II-IVa", "B-VIIa", "Parotid_L", "ignore", "Ia"
    manifest = import_bundle(RESULTS / "v1", labels=_write_mapping(tmp_path, *texts)).manifest
    assert manifest.name == "Custom"
    assert manifest.classes == (
        "background",
        "LN_Neck_II_L",
        "LN_Neck_II_R+LN_Neck_III_R+LN_Neck_IVA_R",
        "LN_Neck_VIIA_L+LN_Neck_VIIA_R",
        "Parotid_L",
        "background",
        "LN_Neck_IA",
    )


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["L-II"] * 5, "labels 1 to 6"),
        (["L-II"] * 5 + ["III"], "Label 6: 'III' is not a level"),
        (["ignore"] * 6, "No label is mapped to a level"),
    ],
)
def test_invalid_mapping_is_rejected(import_bundle, tmp_path, texts, cause):
    with pytest.raises(InputError, match=cause):
        import_bundle(RESULTS / "v1", labels=_write_mapping(tmp_path, *texts))


def test_hnlnl_preset_orders_left_before_right():
    classes = read_labels("hnlnl").make_class_names(21, "")
    assert classes[4:6] == ("LN_Neck_II_L", "LN_Neck_II_R")
    assert classes[12] == "LN_Neck_VA_L+LN_Neck_VB_L"


def test_lnctvseg_preset_matches_published_label_map(shared_data):
    image = read_image(shared_data / "neck-masks" / "lnctvseg0001.nii.gz")
    coarse = image.values[:, ::4, ::4]
    names = read_labels("lnctvseg").labels
    z, y, x = ({} for _ in range(3))
    for number, name in names.items():
        z[name], y[name], x[name] = np.argwhere(coarse == number).mean(axis=0)
    for part in ("Ib", "II+III+Va", "IVa+Vb+Vc"):
        assert x[f"L-{part}"] > x[f"R-{part}"]
    assert z["L-II+III+Va"] > z["L-IVa+Vb+Vc"]
    assert y["L-Ib"] < y["L-II+III+Va"]
