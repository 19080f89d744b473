"""The learning curves of a run: its loss, and Dice on fixed patches of held-out patients."""

import json
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.tables import write_csv
from lymphplanner.training.classes import CLASS_INDEX, CLASS_NAMES, IGNORE_INDEX, LEVEL_CLASS_NAMES
from lymphplanner.training.labelled_scan import Patch, ScanFile
from lymphplanner.training.tensor_images import DEVICE, make_point_grid, to_device
from lymphplanner.training.trainer import SegmentationModel, TrainingConfiguration

TABLE_FILE, PLOT_FILE = "curves.csv", "curves.png"


@dataclass(frozen=True)
class CurvePoint:
    """One row of the curves; a value that was not measured is None."""

    step: int
    loss: float | None
    held_out_dice: float | None


class ValidationPatches:
    """One patch, without augmentation, on each side of the neck of each of `scan_files`."""

    def __init__(
        self,
        scan_files: Sequence[ScanFile],
        configuration: TrainingConfiguration,
        class_names: Collection[str],
    ) -> None:
        self._classes = [CLASS_INDEX[name] for name in LEVEL_CLASS_NAMES if name in class_names]
        self._patches: list[Patch] = []
        shape_zyx = configuration.patch_zyx
        extent_xyz_mm = np.subtract(shape_zyx[::-1], 1) * configuration.spacing_xyz_mm
        offsets = make_point_grid(shape_zyx, extent_xyz_mm)
        for scan in (file.load_scan() for file in scan_files):
            for side in ("_L", "_R"):
                present = scan.points_by_class.keys() & self._classes
                points = [scan.points_by_class[k] for k in present if CLASS_NAMES[k].endswith(side)]
                if points:
                    centre_lps = to_device(np.concatenate(points).mean(axis=0))
                    self._patches.append(scan.sample_at(offsets + centre_lps))

    @torch.no_grad()
    def compute_dice(self, model: SegmentationModel) -> float | None:
        """Return the mean Dice of the levels, each pooled over the patches; None without any."""
        model.to(DEVICE).eval()
        count = len(CLASS_NAMES)
        confusion = np.zeros((count, count))
        for hu, labels, *_ in self._patches:
            predicted = model(hu[None, None])[0].max(dim=0).indices
            pairs = (labels * count + predicted)[labels != IGNORE_INDEX].cpu().numpy()
            confusion += np.bincount(pairs, minlength=count**2).reshape(count, count)
        true_sizes, predicted_sizes = confusion.sum(axis=1), confusion.sum(axis=0)
        scores = [
            2 * confusion[k, k] / (true_sizes[k] + predicted_sizes[k])
            for k in self._classes
            if true_sizes[k]
        ]
        return round(float(np.mean(scores)), 4) if scores else None


class LearningCurves:
    """Curves in `output_directory`. A resumed run restores their points from `state_path`."""

    def __init__(self, state_path: Path, output_directory: Path) -> None:
        self._state_path, self._output_directory = state_path, output_directory
        rows = json.loads(state_path.read_bytes()) if state_path.exists() else []
        self.points = [CurvePoint(*row) for row in rows]

    def add_point(self, point: CurvePoint) -> None:
        """Replace any points from the step of `point` on with it, and rewrite the files."""
        self.points = [*(old for old in self.points if old.step < point.step), point]
        rows = [astuple(point) for point in self.points]
        with write_file_atomically(self._state_path) as path:
            path.write_text(json.dumps(rows), encoding="ascii")
        write_csv(self._output_directory / TABLE_FILE, [("step", "loss", "held_out_dice"), *rows])
        steps, *series = np.array(rows, float).T
        titles = zip(("Training loss", "Dice on held-out patches"), series, strict=True)
        panels = {title: values for title, values in titles if np.isfinite(values).any()}
        figure = Figure(figsize=(4.5 * len(panels), 3.4), layout="constrained")
        row = figure.subplots(1, len(panels), sharex=True, squeeze=False)[0]
        for axes, (title, values) in zip(row, panels.items(), strict=True):
            axes.plot(steps, values, ".-", color="#0072b2")
            axes.set(title=title, xlabel="Step")
            axes.grid(color="0.9")
        with write_file_atomically(self._output_directory / PLOT_FILE) as path:
            figure.savefig(path, dpi=100)
