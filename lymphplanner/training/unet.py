"""The 3D U-Net of the bundled models."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

Triple = tuple[int, int, int]


class _ConvolutionBlock(nn.Module):
    """Convolution, batch norm and ReLU. The kernel is stored as a matrix, which Muon requires."""

    def __init__(
        self,
        input_width: int,
        output_width: int,
        kernel: Triple = (3, 3, 3),
        stride: Triple = (1, 1, 1),
    ) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride
        fan_in = input_width * kernel[0] * kernel[1] * kernel[2]
        self.matrix = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(output_width, fan_in)))
        self.norm = nn.BatchNorm3d(output_width, momentum=0.03)

    def forward(self, features: Tensor) -> Tensor:
        weight = self.matrix.view(self.matrix.shape[0], *self.kernel, -1).permute(0, 4, 1, 2, 3)
        padding = tuple(size // 2 for size in self.kernel)
        if features.ndim == 4:
            return self._convolve_slices(features, weight, padding[1:])
        return self.norm(functional.conv3d(features, weight, None, self.stride, padding)).relu_()

    def _convolve_slices(self, slices: Tensor, weight: Tensor, padding: tuple[int, ...]) -> Tensor:
        """Evaluate the block on `slices` (z, channel, y, x) with 2D convolutions.

        Batch norm is folded into the kernel, with its running statistics.
        """
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight / (norm.running_var + norm.eps).sqrt()
        bias = norm.bias - scale * norm.running_mean
        kernels = (weight * scale[:, None, None, None, None]).unbind(dim=2)
        step, stride = self.stride[0], self.stride[1:]
        if len(kernels) == 1:
            return functional.conv2d(slices, kernels[0], bias, stride, padding).relu()
        centre = slices if step == 1 else slices[::step]
        neighbours = slices if step == 1 else slices[1::step]
        below, above = (
            functional.conv2d(neighbours, k, None, stride, padding) for k in kernels[::2]
        )
        below = functional.pad(below, (0, 0, 0, 0, 0, 0, 1, -1))
        if step == 1:
            above = functional.pad(above, (0, 0, 0, 0, 0, 0, -1, 1))
        return (functional.conv2d(centre, kernels[1], bias, stride, padding) + below + above).relu()


class UNet(nn.Module):
    """Maps HU to logits. The first stage is in-plane only, since slices are thick.

    Batch norm, unlike instance norm, lets a model trained on patches run on a whole neck at once.
    The attribute names are the keys of stored weights.
    """

    def __init__(self, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        in_plane, cubic = (1, 3, 3), (3, 3, 3)
        self.strides = [(1, 2, 2)] + [(2, 2, 2)] * (len(widths) - 2)
        self.z_stride, self.class_count = 2 ** (len(widths) - 2), class_count
        stages = list(zip(widths[:-1], widths[1:], self.strides, strict=True))
        self.stem = _ConvolutionBlock(2, widths[0], in_plane)
        self.down = nn.ModuleList(_ConvolutionBlock(a, b, cubic, stride) for a, b, stride in stages)
        self.refine = nn.ModuleList(_ConvolutionBlock(b, b) for _, b, _ in stages)
        self.narrow = nn.ModuleList(_ConvolutionBlock(b, a, (1, 1, 1)) for a, b, _ in stages)
        self.up = nn.ModuleList(
            _ConvolutionBlock(a, a, cubic if stride[0] == 2 else in_plane)
            for a, _, stride in stages
        )
        self.head = nn.Linear(widths[0], class_count)
        self.context_head = nn.Linear(widths[1], class_count)

    def extract_features(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's features at full and at half in-plane resolution."""
        skips = [self.stem(apply_windows(hu))]
        for down, refine in zip(self.down, self.refine, strict=True):
            downsampled = down(skips[-1])
            skips.append(downsampled + refine(downsampled))
        for stage in reversed(range(len(self.up))):
            narrowed = self.narrow[stage](skips[stage + 1])
            merged = _add_upsampled(skips[stage], narrowed, self.strides[stage])
            skips[stage] = self.up[stage](merged)
        return skips[0], skips[1]

    def forward(self, hu: Tensor) -> Tensor:
        """Evaluate one scan (1, 1, z, y, x) as a batch of slices: ONNX Runtime is faster in 2D."""
        detail, context = self.extract_features(hu[0].transpose(0, 1))
        # The head runs on a few slices at a time, which bounds its temporary arrays.
        chunk_size = detail.shape[0] // self.z_stride
        chunks = (slice(n * chunk_size, (n + 1) * chunk_size) for n in range(self.z_stride))
        return torch.cat([self._apply_head(detail[z], context[z]) for z in chunks], dim=2)

    def _apply_head(self, detail: Tensor, context: Tensor) -> Tensor:
        context_logits = functional.conv2d(context, self.context_head.weight[..., None, None])
        bias = self.head.bias + self.context_head.bias
        logits = functional.conv2d(detail, self.head.weight[..., None, None], bias)
        logits = logits + functional.interpolate(context_logits, scale_factor=2, mode="bilinear")
        return logits.transpose(0, 1)[None]

    def compute_logits_at(self, hu: Tensor, index_bzyx: Tensor) -> Tensor:
        """Return the logits (voxel, class) at `index_bzyx` only, which saves most of the head."""
        detail, context = self.extract_features(hu)
        batch, z, y, x = index_bzyx.unbind(-1)
        rows, columns = _find_neighbours(y, context.shape[3]), _find_neighbours(x, context.shape[4])
        corners = _gather_features(context, batch, z, rows[:, None], columns[None, :])
        nearest, beside, opposite, farthest = corners.view(4, len(z), -1)
        interpolated = (9 * nearest + 3 * (beside + opposite) + farthest) / 16
        return self.head(_gather_features(detail, batch, z, y, x)) + self.context_head(interpolated)


def apply_windows(hu: Tensor) -> Tensor:
    """Return two channels for `hu`: a soft-tissue window and a wide window."""
    return torch.cat([(hu / 110).clamp(-1.8, 2.0), (hu / 500).clamp(-2.0, 2.0)], 1)


def _add_upsampled(skip: Tensor, features: Tensor, factors: Triple) -> Tensor:
    """Return `skip` plus `features` upsampled by nearest neighbour."""
    if skip.ndim == 5:  # Broadcasting keeps the channels-last layout; `interpolate` does not.
        batch_size, width, nz, ny, nx = features.shape
        blocks = skip.reshape(batch_size, width, nz, factors[0], ny, factors[1], nx, factors[2])
        return (blocks + features[:, :, :, None, :, None, :, None]).reshape(skip.shape)
    if factors[0] == 2:
        features = features[torch.arange(2 * features.shape[0], device=features.device) // 2]
    return skip + functional.interpolate(features, scale_factor=factors[1:])


def _find_neighbours(index: Tensor, size: int) -> Tensor:
    """Return the nearer and the farther half-resolution neighbour of each `index`."""
    return torch.stack([index // 2, (index // 2 + 2 * (index % 2) - 1).clamp(0, size - 1)])


def _gather_features(features: Tensor, batch: Tensor, z: Tensor, y: Tensor, x: Tensor) -> Tensor:
    _, width, nz, ny, nx = features.shape
    rows = features.movedim(1, -1).reshape(-1, width)
    return rows.index_select(0, (((batch * nz + z) * ny + y) * nx + x).flatten())
