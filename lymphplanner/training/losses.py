"""Cross-entropy plus soft Dice, estimated from an importance sample of the voxels of a batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from lymphplanner.training.classes import IGNORE_INDEX
from lymphplanner.training.patch_sampling import Batch
from lymphplanner.training.tensor_images import DEVICE

_SAMPLED_FRACTION = 0.05
_BACKGROUND_DENSITY = 0.08
"""The sampling density far from any structure, relative to that in and next to one."""
_EXCLUDED_LOGIT = -100.0


class VoxelSample(NamedTuple):
    """Voxel indices (voxel, 4) into a batch, and the number of voxels that each represents."""

    index_bzyx: Tensor
    weights: Tensor


def sample_voxels(labels: Tensor) -> VoxelSample:
    """Take a stratified sample of `labels` (batch, z, y, x), densest in and near structures."""
    is_known = labels != IGNORE_INDEX
    is_near = is_foreground = (labels > 0) & is_known
    for axis, shift in ((1, 1), (1, -1), (2, 4), (2, -4), (3, 4), (3, -4)):
        is_near = is_near | is_foreground.roll(shift, axis)
    density = ((_BACKGROUND_DENSITY + is_near) * is_known).flatten()
    cumulative = density.cumsum(0, dtype=torch.float64)
    count = max(5_000, int(_SAMPLED_FRACTION * len(density)))
    interval = cumulative[-1] / count
    positions = torch.arange(count, device=DEVICE) + torch.rand(count, device=DEVICE).double()
    chosen = torch.searchsorted(cumulative, positions * interval).clamp(max=len(density) - 1)
    _, nz, ny, nx = labels.shape
    index = chosen // (nz * ny * nx), chosen // (ny * nx) % nz, chosen // nx % ny, chosen % nx
    weights = is_known.flatten()[chosen] * interval / density[chosen].clamp(min=_BACKGROUND_DENSITY)
    return VoxelSample(torch.stack(index, -1), weights.float())


def compute_loss(logits: Tensor, batch: Batch, sample: VoxelSample) -> Tensor:
    """Score `logits` (voxel, class) at the voxels of `sample` against the labels of `batch`.

    The probability of a class that is unlabelled in a scan counts as background (marginal loss:
    Shi et al., Medical Image Analysis 70, 2021). Labels beyond the model's classes are background.
    """
    index, weights = sample.index_bzyx.unbind(-1), sample.weights
    class_count = logits.shape[1]
    labels = batch.labels[index]
    labels = labels * (labels < class_count)
    is_unlabelled = batch.is_unlabelled[index[0], 1:class_count]
    background_logit, foreground_logits = logits[:, :1], logits[:, 1:]
    unlabelled_logits = foreground_logits.masked_fill(~is_unlabelled, _EXCLUDED_LOGIT)
    marginal_logits = (
        torch.cat([background_logit, unlabelled_logits], 1).logsumexp(1, keepdim=True),
        foreground_logits.masked_fill(is_unlabelled, _EXCLUDED_LOGIT),
    )
    log_probability = torch.cat(marginal_logits, 1).log_softmax(1)
    one_hot = (labels[:, None] == torch.arange(class_count, device=DEVICE)).float()
    cross_entropy = -(weights @ (one_hot * log_probability)).sum() / (weights.sum() + 1)
    probability, true_size = log_probability.exp(), weights @ one_hot
    dice = 2 * weights @ (probability * one_hot) / (weights @ probability + true_size + 1)
    presence = (true_size[1:] / 100).clamp(max=1)  # A sliver at a patch's edge has little weight.
    return 4 * cross_entropy + (1 - dice[1:]) @ presence / (presence.sum() + 1)
