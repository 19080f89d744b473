"""Sampling, loss, optimiser, training and export, on a phantom with a fat rod beside a bone."""

from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.errors import CancelledError, InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.segmentation.bundle import TORCH_WEIGHTS_FILE, load_bundle
from lymphplanner.training.classes import CLASS_INDEX, CLASS_NAMES

torch = pytest.importorskip("torch", reason="needs the train extra")

from lymphplanner.training import trainer  # noqa: E402
from lymphplanner.training.export import export_bundle  # noqa: E402
from lymphplanner.training.labelled_scan import LabelledScan, ScanFile  # noqa: E402
from lymphplanner.training.losses import compute_loss, sample_voxels  # noqa: E402
from lymphplanner.training.muon import Muon  # noqa: E402
from lymphplanner.training.patch_sampling import Batch, PatchSampler  # noqa: E402
from lymphplanner.training.pathology_augmentation import sample_without_gland  # noqa: E402
from lymphplanner.training.tensor_images import make_point_grid  # noqa: E402
from lymphplanner.training.unet import UNet  # noqa: E402
from lymphplanner.training.weights import load_unet, write_weights  # noqa: E402

GRID = Grid.from_origin((-47, -31, -34.5), (2, 2, 3), (48, 32, 24))
CONFIGURATION = trainer.TrainingConfiguration(
    (4.0, 4.0, 6.0), (8, 16, 24), 2, 90, 0.02, negative_fraction=0, checkpoint_interval=10
)


@pytest.fixture(scope="module")
def scan_file(tmp_path_factory):
    z, y, x = np.meshgrid(GRID.z_mm, GRID.y_mm, GRID.x_mm, indexing="ij")
    hu, labels = np.full(z.shape, 50, np.int16), np.zeros(z.shape, np.uint8)
    hu[np.hypot(x, y) < 8] = 800
    for side, centre_x in (("L", 22), ("R", -22)):
        is_rod = np.hypot(x - centre_x, y) < 11
        is_gland = np.sqrt((x - centre_x) ** 2 + (y + 22) ** 2 + z**2) < 9
        hu[is_rod], hu[is_gland] = -100, 90
        labels[is_gland] = CLASS_INDEX[f"Glnd_Submand_{side}"]
        for name, top_mm in (("II", 40), ("III", 0), ("IVA", -15), ("IVB", -27)):
            labels[is_rod & (z < top_mm)] = CLASS_INDEX[f"LN_Neck_{name}_{side}"]
    path = tmp_path_factory.mktemp("scans") / "phantom.npz"
    LabelledScan(CtImage(GRID, hu), GRID, labels).write_file(path)
    return ScanFile(path)


def make_unet():
    torch.manual_seed(0)
    return UNet((8, 16, 16), len(CLASS_NAMES))


def make_batch(hu, labels):
    is_unlabelled = torch.zeros(len(labels), len(CLASS_NAMES), dtype=torch.bool)
    return Batch(hu, labels, is_unlabelled)


def test_augmentation_preserves_laterality_and_axial_borders(scan_file):
    torch.manual_seed(0)
    sampler = PatchSampler([scan_file], CONFIGURATION.spacing_xyz_mm)
    for labels in sampler.sample_batch(24, (24, 16, 40), np.random.default_rng(0)).labels.numpy():
        left, right = (np.argwhere(labels == CLASS_INDEX[f"LN_Neck_II_{side}"]) for side in "LR")
        assert left[:, 2].mean() > right[:, 2].mean()
        assert not (labels[left[:, 0].min() :] == CLASS_INDEX["LN_Neck_III_L"]).any()


def test_a_resected_gland_leaves_the_image_and_the_labels(scan_file):
    points = make_point_grid(GRID.shape_zyx, (94, 62, 69))
    hu, labels, *_ = sample_without_gland(scan_file.load_scan(), points, np.random.default_rng(1))
    [side] = [side for side in "LR" if not (labels == CLASS_INDEX[f"Glnd_Submand_{side}"]).any()]
    bed_hu = hu[labels == CLASS_INDEX[f"LN_Neck_IB_{side}"]]
    assert len(bed_hu) > 20 and bed_hu.max() < 60


def test_an_unlabelled_class_is_not_penalised_in_the_background():
    batch = make_batch(None, torch.zeros(1, 4, 4, 4, dtype=torch.long))
    sample = sample_voxels(batch.labels)
    logits = torch.zeros(len(sample.weights), len(CLASS_NAMES))
    logits[:, CLASS_INDEX["SpinalCord"]] = 20
    assert compute_loss(logits, batch, sample) > 50
    batch.is_unlabelled[0, CLASS_INDEX["SpinalCord"]] = True
    assert compute_loss(logits, batch, sample) < 1e-3


def test_mixup_weights_each_loss_by_its_fraction_of_the_image():
    class ConstantModel:
        z_stride = 1

        def compute_logits_at(self, hu, index):
            self.hu = hu
            return torch.tensor([0.0, 1, 3]) * (index[:, :1] == 0)

    def evaluate_loss(labels, alpha):
        batch, rng = make_batch(hu, labels), np.random.default_rng(3)
        return trainer._compute_batch_loss(model, batch, alpha, rng).item()

    model, hu = ConstantModel(), torch.tensor([100.0, 0]).view(2, 1, 1, 1).expand(2, 4, 4, 4)
    labels = torch.tensor([1, 2]).view(2, 1, 1, 1).expand(2, 4, 4, 4)
    own_loss, partner_loss = evaluate_loss(labels, 0), evaluate_loss(labels.flip(0), 0)
    mixed_loss, weight = evaluate_loss(labels, 1), model.hu[0].mean().item() / 100
    assert 0.02 < weight < 0.98 and abs(weight - 0.5) > 0.02 and own_loss > partner_loss + 1
    assert mixed_loss == pytest.approx(weight * own_loss + (1 - weight) * partner_loss, rel=1e-4)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_matches_torch_within_bfloat16_precision(shape):
    torch.manual_seed(0)
    actual, expected = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
    reference = torch.optim.Muon([expected], 0.1, 0.05, 0.9, adjust_lr_fn="match_rms_adamw")
    optimiser = Muon([actual], 0.1)
    for _ in range(3):
        actual.grad = torch.randn(shape)
        expected.grad = actual.grad.clone()
        optimiser.step()
        reference.step()
    assert (expected - 1).abs().mean() > 0.02
    torch.testing.assert_close(actual, expected, atol=4e-3, rtol=0)


def test_training_reduces_the_loss(scan_file, tmp_path):
    losses = {}
    trainer.train_model(make_unet(), CONFIGURATION, [scan_file], tmp_path / "a", losses.__setitem__)
    assert torch.stack(list(losses.values())[-10:]).mean() < losses[1] / 8


def test_an_interrupted_run_resumes_to_the_same_weights(scan_file, tmp_path):
    def run_training(checkpoint_name, interrupted_step=None):
        def record_step(step, _loss):
            if step == interrupted_step:
                raise CancelledError

        model = make_unet()
        configuration = replace(CONFIGURATION, step_count=14, final_patch_zyx=(8, 24, 24))
        path = tmp_path / checkpoint_name
        trainer.train_model(model, configuration, [scan_file], path, record_step)
        return model.state_dict()

    with pytest.raises(CancelledError):
        run_training("interrupted", interrupted_step=12)
    torch.testing.assert_close(run_training("interrupted"), run_training("uninterrupted"))


def test_a_bundle_computes_what_training_does_and_holds_its_torch_weights(tmp_path):
    model, directory = make_unet(), tmp_path / "bundle"
    hu = torch.randint(-300, 300, (1, 1, 6, 12, 20)).float()
    index_bzyx = torch.ones(1, 6, 12, 20).nonzero()
    for _ in range(30):  # Moves batch norm's statistics off their initial values.
        model.compute_logits_at(hu, index_bzyx)
    descriptions = dict.fromkeys(("name", "trained_on", "accuracy", "licence"), "phantom")
    export_bundle(model, directory, (2, 2, 3), {}, **descriptions)
    bundle = load_bundle(directory)
    with torch.no_grad():
        expected = model.compute_logits_at(hu, index_bzyx).T.reshape(-1, 6, 12, 20)
    np.testing.assert_allclose(bundle.create_predictor()(hu[0, 0].numpy()), expected, atol=1e-4)
    assert b"unet.py" not in bundle.weights

    bundle.write_files(tmp_path / "copy")
    copied_model = load_unet(load_bundle(tmp_path / "copy"))
    torch.testing.assert_close(copied_model.state_dict(), model.state_dict(), atol=0, rtol=0)
    write_weights(make_unet(), directory)
    with pytest.raises(InputError, match="belongs to another model"):
        load_unet(bundle)
    (directory / TORCH_WEIGHTS_FILE).unlink()
    with pytest.raises(InputError, match="is missing"):
        load_unet(load_bundle(directory))
