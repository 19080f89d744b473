"""Progress messages and learning curves during a training run."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean

from torch import Tensor

from lymphplanner.errors import InputError
from lymphplanner.training.site.curves import CurvePoint, LearningCurves, ValidationPatches
from lymphplanner.training.trainer import SegmentationModel

_MAX_POINT_COUNT, _MIN_POINT_INTERVAL, _MESSAGE_INTERVAL_S = 50, 10, 30


@dataclass
class TrainingMonitor:
    """Validates `model` at regular steps, extends `curves` and reports through `print_status`."""

    model: SegmentationModel
    step_count: int
    patches: ValidationPatches
    curves: LearningCurves
    print_status: Callable[[str], None]
    _losses: list[float] = field(default_factory=list)
    _start_time: float = field(default_factory=time.monotonic)
    _message_time: float = field(default_factory=time.monotonic)

    def record_step(self, step: int, loss: Tensor) -> None:
        """Record the `loss` of `step`. Raise `InputError` if it is not finite."""
        self._losses.append(float(loss))
        if not math.isfinite(self._losses[-1]):
            raise InputError(f"Training diverged: the loss is {self._losses[-1]} at step {step}.")
        interval = max(_MIN_POINT_INTERVAL, self.step_count // _MAX_POINT_COUNT)
        mean_loss, now = round(fmean(self._losses[-interval:]), 4), time.monotonic()
        message = f"Step {step} of {self.step_count}: loss {mean_loss:.3f}"
        if step % interval == 0 or step == self.step_count:
            dice = self.patches.compute_dice(self.model)
            self.curves.add_point(CurvePoint(step, mean_loss, dice))
            message += "" if dice is None else f", held-out Dice {dice:.3f}"
        elif now - self._message_time < _MESSAGE_INTERVAL_S:
            return
        self._message_time = now
        remaining_s = (now - self._start_time) / len(self._losses) * (self.step_count - step)
        self.print_status(f"{message}, {remaining_s / 60:.0f} min left")
