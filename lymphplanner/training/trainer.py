"""The training loop, which resumes from its checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.training.labelled_scan import ScanFile
from lymphplanner.training.losses import compute_loss, sample_voxels
from lymphplanner.training.monai_networks import MonaiNetwork
from lymphplanner.training.muon import Muon
from lymphplanner.training.patch_sampling import Batch, PatchSampler
from lymphplanner.training.tensor_images import DEVICE, Shape
from lymphplanner.training.unet import UNet

type SegmentationModel = UNet | MonaiNetwork

_FINAL_PHASE_START = 0.88


@dataclass(frozen=True)
class TrainingConfiguration:
    """The hyperparameters of one run."""

    spacing_xyz_mm: tuple[float, float, float]
    patch_zyx: Shape
    batch_size: int
    step_count: int
    learning_rate: float
    final_patch_zyx: Shape | None = None
    """If set, the last steps use half the batch of these patches and frozen batch norm statistics,
    which is closer to inference on a whole neck."""
    negative_fraction: float = 0.02
    """The fraction of patches that show no neck."""
    mixup_alpha: float = 0.0
    """Patches are blended in pairs with a weight from Beta(alpha, alpha); 0 disables mixup."""
    freezes_batch_norm: bool = False
    """Keep batch norm's statistics, so that a few scans cannot shift a trained model."""
    checkpoint_interval: int = 100


def train_model(
    model: SegmentationModel,
    configuration: TrainingConfiguration,
    scan_files: Sequence[ScanFile],
    checkpoint_path: Path,
    on_step: Callable[[int, Tensor], None],
) -> None:
    """Train `model` in place on `scan_files`, resuming from `checkpoint_path` if it exists.

    `on_step` receives each step's number and loss. The model ends on the CPU, in evaluation mode.
    """
    model.to(DEVICE)
    sampler = PatchSampler(
        scan_files, configuration.spacing_xyz_mm, configuration.negative_fraction
    )
    torch.backends.cudnn.benchmark = True
    optimisers = _create_optimisers(model, configuration.learning_rate)
    completed_steps = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location="cpu", weights_only=True)
        completed_steps = checkpoint["step"]
        model.load_state_dict(checkpoint["model"])
        for optimiser, state in zip(optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(state)

    step_count = configuration.step_count
    for step in range(completed_steps + 1, step_count + 1):
        rng = np.random.default_rng([step_count, step])
        torch.manual_seed(step)
        shape_zyx, batch_size = configuration.patch_zyx, configuration.batch_size
        is_frozen = configuration.freezes_batch_norm
        if configuration.final_patch_zyx and step > _FINAL_PHASE_START * step_count:
            shape_zyx, batch_size = configuration.final_patch_zyx, max(1, batch_size // 2)
            is_frozen = True
        for module in model.modules():
            module.training = not (is_frozen and isinstance(module, nn.BatchNorm3d))
        batch = sampler.sample_batch(batch_size, shape_zyx, rng)
        loss = _compute_batch_loss(model, batch, configuration.mixup_alpha, rng)
        model.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        warm_up = step / min(60, step_count // 10 + 1)
        factor = min(1.0, warm_up, 0.01 + (1 - step / step_count) / 0.7)
        for optimiser, learning_rate in optimisers.items():
            optimiser.param_groups[0]["lr"] = learning_rate * factor
            optimiser.step()
        on_step(step, loss.detach())
        if step % configuration.checkpoint_interval == 0 or step == step_count:
            states = [optimiser.state_dict() for optimiser in optimisers]
            with write_file_atomically(checkpoint_path) as path:
                torch.save({"step": step, "model": model.state_dict(), "optimisers": states}, path)
    model.cpu().eval()


def _create_optimisers(
    model: SegmentationModel, learning_rate: float
) -> dict[torch.optim.Optimizer, float]:
    """Return Muon for the U-Net's kernels and AdamW for the rest, with peak learning rates."""
    parameters = dict(model.named_parameters())
    matrices = [parameters.pop(name) for name in list(parameters) if name.endswith("matrix")]
    adam = torch.optim.AdamW(parameters.values(), betas=(0.9, 0.99), weight_decay=0.0)
    optimisers: dict[torch.optim.Optimizer, float] = {adam: 2 * learning_rate}
    if matrices:
        optimisers[Muon(matrices, learning_rate)] = learning_rate
    return optimisers


def _compute_batch_loss(
    model: SegmentationModel, batch: Batch, mixup_alpha: float, rng: Generator
) -> Tensor:
    """With mixup (Zhang et al., ICLR 2018), a blend is scored against both patches' labels."""
    hu, targets = batch.hu, [(1.0, batch)]
    if mixup_alpha:
        weight = float(rng.beta(mixup_alpha, mixup_alpha))
        partner = Batch(*(tensor.roll(1, 0) for tensor in batch))
        hu, targets = torch.lerp(partner.hu, hu, weight), [(weight, batch), (1 - weight, partner)]
    samples = [sample_voxels(target.labels) for _, target in targets]
    index_bzyx = torch.cat([sample.index_bzyx for sample in samples])
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=_supports_bfloat16(model, hu)):
        logits = model.compute_logits_at(hu[:, None], index_bzyx)
    terms = zip(targets, samples, logits.float().chunk(len(samples)), strict=True)
    losses = [
        weight * compute_loss(part, target, sample) for (weight, target), sample, part in terms
    ]
    return torch.stack(losses).sum()


def _supports_bfloat16(model: SegmentationModel, hu: Tensor) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if hu.shape[1] < 3 * model.z_stride:  # oneDNN's gradients are wrong on two slices.
        return False
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
