"""MONAI's architectures, wrapped in the interface of the project's U-Net."""

from collections.abc import Sequence

from torch import Tensor, nn

from lymphplanner.training.unet import Triple, apply_windows


class MonaiNetwork(nn.Module):
    """Maps HU to class logits. Instance normalisation requires a fixed patch size, `patch_zyx`."""

    def __init__(
        self, architecture: str, widths: Sequence[int], class_count: int, patch_zyx: Triple
    ) -> None:
        from monai.networks.nets.dynunet import DynUNet
        from monai.networks.nets.swin_unetr import SwinUNETR

        super().__init__()
        self.patch_zyx, self.class_count = patch_zyx, class_count
        self.z_stride = 32 if architecture == "swinunetr" else 2 ** (len(widths) - 2)
        self.body: nn.Module
        if architecture == "swinunetr":
            norm = "instance", {"affine": True}  # Without weights, it cannot be exported.
            self.body = SwinUNETR(2, class_count, feature_size=widths[0], norm_name=norm)
        else:
            strides = [(1, 1, 1), (1, 2, 2)] + [(2, 2, 2)] * (len(widths) - 2)
            kernels = [(1, 3, 3)] + [(3, 3, 3)] * (len(widths) - 1)
            self.body = DynUNet(3, 2, class_count, kernels, strides, strides[1:], filters=widths)

    def forward(self, hu: Tensor) -> Tensor:
        return self.body(apply_windows(hu))

    def compute_logits_at(self, hu: Tensor, index_bzyx: Tensor) -> Tensor:
        """Return the class logits of `hu` at the voxel indices `index_bzyx`."""
        return self(hu).movedim(1, -1)[index_bzyx.unbind(-1)]
