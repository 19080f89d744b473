"""The user's options for a training run. This module does not import torch."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from lymphplanner.errors import InputError

Triple = tuple[int, int, int]
MAX_STEP_COUNT, MAX_BATCH_SIZE, MAX_PATCH_SIDE = 10_000_000, 64, 512


class Architecture(StrEnum):
    """The project's U-Net, or one of MONAI's models."""

    UNET = "unet"
    DYNUNET = "dynunet"
    SWINUNETR = "swinunetr"


@dataclass(frozen=True)
class ArchitectureDefaults:
    """The hyperparameters with which an architecture is trained from scratch."""

    widths: tuple[int, ...]
    patch_zyx: Triple
    patch_multiple_zyx: Triple
    learning_rate: float


ARCHITECTURE_DEFAULTS = {
    Architecture.UNET: ArchitectureDefaults((16, 32, 64, 96, 128), (48, 80, 80), (8, 16, 16), 3e-3),
    Architecture.DYNUNET: ArchitectureDefaults(
        (32, 64, 128, 256, 320), (64, 112, 128), (8, 16, 16), 5e-4
    ),
    Architecture.SWINUNETR: ArchitectureDefaults((48,), (64, 96, 128), (32, 32, 32), 2e-4),
}
DEFAULT_SPACING_XYZ_MM = 1.5, 1.5, 2.5
FINE_TUNING_LEARNING_RATE, FINE_TUNING_STEP_COUNT, SCRATCH_STEP_COUNT = 1e-3, 2_000, 20_000
MIXUP_ALPHA = 0.2


@dataclass(frozen=True)
class Options:
    """The options of `train_dataset`; None selects the default. Raises `InputError` if invalid."""

    name: str = ""
    architecture: Architecture = Architecture.UNET
    start_from: Path | None = None
    """The directory of a bundle to fine-tune instead of the bundled model."""
    from_scratch: bool = False
    steps: int | None = None
    batch: int = 2
    patch_zyx: Triple | None = None
    spacing_xyz_mm: tuple[float, float, float] | None = None
    mixup: bool = False
    held_out_share: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        if self.start_from and not self.is_fine_tuning:
            raise InputError(
                "--from fine-tunes a unet: it excludes --from-scratch and other architectures."
            )
        if self.spacing_xyz_mm and self.is_fine_tuning:
            raise InputError("A fine-tuned model keeps its spacing.", advice="Add --from-scratch.")
        if self.spacing_xyz_mm and not all(0.7 <= mm <= 8 for mm in self.spacing_xyz_mm):
            raise InputError(f"--spacing must be from 0.7 to 8 mm, not {self.spacing_xyz_mm}.")
        if self.steps is not None and not 1 <= self.steps <= MAX_STEP_COUNT:
            raise InputError(f"--steps must be from 1 to {MAX_STEP_COUNT:,}, not {self.steps}.")
        if not 1 + self.mixup <= self.batch <= MAX_BATCH_SIZE:
            raise InputError(
                f"--batch must be from 1 (2 with mixup) to {MAX_BATCH_SIZE}, not {self.batch}."
            )
        if not 0 <= self.held_out_share < 1:
            raise InputError(f"--hold-out must be from 0 to below 1, not {self.held_out_share}.")
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}.")
        patch = self.effective_patch_zyx
        multiple = ARCHITECTURE_DEFAULTS[self.architecture].patch_multiple_zyx
        sides = zip(patch, multiple, strict=True)
        if patch == multiple or any(n % m or not 0 < n <= MAX_PATCH_SIDE for n, m in sides):
            raise InputError(
                f"--patch for {self.architecture} must be multiples of "
                f"{', '.join(map(str, multiple[::-1]))} voxels, larger than that along one "
                f"axis, and at most {MAX_PATCH_SIDE}, not {patch[::-1]}."
            )

    @property
    def is_fine_tuning(self) -> bool:
        return self.architecture is Architecture.UNET and not self.from_scratch

    @property
    def effective_patch_zyx(self) -> Triple:
        return self.patch_zyx or ARCHITECTURE_DEFAULTS[self.architecture].patch_zyx
