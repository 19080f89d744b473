"""Does fine-tuning on a few patients move the contours of other patients toward their style?

The project's model-labelled necks are redrawn in a deliberately different style: II-IVa as one
volume that is 4 mm wider, and Ib 3 mm narrower. Four are trained on, and two are held out.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import print_table
from benchmarks.public_scans import PUBLIC_SCANS
from lymphplanner.anatomy.regions import parse_region
from lymphplanner.commissioning.evaluation import group_by_structure
from lymphplanner.commissioning.job import evaluate_into
from lymphplanner.datasets.dataset import open_dataset
from lymphplanner.imaging.image_files import write_image
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.resample import resample_mask
from lymphplanner.imaging.tissue import TissueClassifier
from lymphplanner.locations import get_resource_path
from lymphplanner.training.level_volumes import extract_levels
from lymphplanner.training.site.options import Options
from lymphplanner.training.site.run import train_dataset

TRAINING = "HN-CHUS-052", "cerr-head-neck", "onkodicom-rt-01", "weasis-head-neck"
HELD_OUT = "0522c0002", "HN-CHUM-001"
STYLE_MM = {"L-II-IVa": 4, "R-II-IVa": 4, "L-Ib": -3, "R-Ib": -3}


def write_patient(name, split, styles):
    """Write scan `name` into each dataset directory in `styles`; restyled where it maps to True."""
    volume = PUBLIC_SCANS.read_volume(name)
    resampled, reference_labels = PUBLIC_SCANS.read_labels(name, volume)
    levels = extract_levels(reference_labels, resampled.grid)
    for root, restyled in styles.items():
        labels = np.zeros(volume.grid.shape_zyx, np.uint8)
        for number, (text, margin_mm) in enumerate(STYLE_MM.items(), start=1):
            parts = [levels[level] for level in parse_region(text).levels]
            mask = apply_margin(Mask.from_union(parts[0].grid, parts), margin_mm * restyled)
            mask = resample_mask(mask, volume.grid)
            mask = TissueClassifier(volume, mask.box).crop_mask(mask, bone=True, air=True)
            labels[mask.box][mask.voxels] = number
        for kind, values in (("images", volume.hu), ("labels", labels)):
            (root / f"{kind}{split}").mkdir(parents=True, exist_ok=True)
            write_image(root / f"{kind}{split}" / f"{name}.nii", volume.replace_values(values))
        key = {text: number for number, text in enumerate(STYLE_MM, start=1)}
        (root / "dataset.json").write_text(json.dumps({"labels": key}))


def format_scores(evaluation):
    scores = group_by_structure(evaluation.cases)
    for kind in ("II-IVa", "Ib"):
        both = scores[f"L-{kind}"] + scores[f"R-{kind}"]
        yield f"{np.mean([score.dice for score in both]):.2f}"
        yield f"{np.mean([score.volume_difference_percent for score in both]):+.0f} %"


def run_benchmark(directory, steps):
    styled, usual, tuned = directory / "styled", directory / "usual", directory / "tuned"
    for name in TRAINING:
        write_patient(name, "Tr", {styled: True})
    for name in HELD_OUT:
        write_patient(name, "Ts", {styled: True, usual: False})
    options = Options(steps=steps, held_out_share=0)
    trained = train_dataset(open_dataset(styled), tuned, options, say=print)
    before, after = (
        evaluate_into(directory / f"usual-{bundle.name}", open_dataset(usual), bundle)
        for bundle in (get_resource_path("models", "levels"), tuned)
    )
    print_table(
        ["Reference", "Network", "II-IVa Dice", "II-IVa volume", "Ib Dice", "Ib volume"],
        [
            ["New style", "Bundled", *format_scores(trained.baseline)],
            ["New style", "Fine-tuned", *format_scores(trained.evaluation)],
            ["Usual style", "Bundled", *format_scores(before)],
            ["Usual style", "Fine-tuned", *format_scores(after)],
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a new directory for the datasets and results")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        run_benchmark(arguments.keep or Path(temporary), arguments.steps)
