"""The CTV on scans with simulated artefacts, against the CTV on the same scans without them.

With --real, count the artefact flags on the unchanged public scans instead.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks import planned_ctv
from benchmarks.common import CACHE, DATA, print_table
from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.loaded_ct import load_ct
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.segmentation.pipeline import segment
from lymphplanner.segmentation.result import QualityIssue
from tests.support import artefacts

MIN_DICE = 0.9


def list_scans(split):
    """Return the paths of the planning CTs of `split`; `train` includes those in neck-ct/."""
    rows = csv.DictReader((DATA / "planning-ct/index.csv").read_text("utf-8").splitlines())
    paths = [DATA / f"planning-ct/{row['case']}.tar.bz2" for row in rows if row["split"] == split]
    return paths + sorted((DATA / "neck-ct").glob("*z")) if split == "train" else paths


def read_volume(path):
    if ".tar" not in path.suffixes:
        return load_ct(path, None).volume
    directory = CACHE / "artefacts" / path.name
    if not directory.is_dir():
        with tarfile.open(path) as archive:
            archive.extractall(directory, filter="data")
    if image_path := next(directory.rglob("*_ct.nii"), None):
        return load_ct(image_path, None).volume
    entry = max(find_series(directory).series, key=lambda entry: entry.slice_count)
    return load_ct(directory, entry.uid).volume


def select_levels(labels, *names):
    return np.isin(labels, [planned_ctv.LEVELS.index(Level.parse(name)) + 1 for name in names])


def trace_vein(volume, voxels):
    """Yield each slice of `voxels` and the x, y of its largest structure as dense as muscle."""
    grid, indices = volume.grid, np.flatnonzero(voxels.any(axis=(1, 2)))
    centres = []
    for z in indices:
        is_dense = voxels[z] & (volume.hu[z] > 10)
        density = ndimage.gaussian_filter(is_dense.astype(float), 4 / grid.spacing_xy_mm[0])
        row, column = np.unravel_index(density.argmax(), density.shape)
        centres.append((grid.x_mm[column], grid.y_mm[row]))
    return zip(indices, ndimage.median_filter(centres, (7, 1), mode="nearest"), strict=True)


def simulate_conditions(volume, labels):
    """Yield each condition's name and HU array. `labels` holds the clean scan's levels."""
    grid, rng = volume.grid, np.random.default_rng(0)
    hu = volume.hu.copy()
    for side in "LR":
        for z, centre in trace_vein(volume, select_levels(labels, f"{side}-II", f"{side}-III")):
            artefacts.add_vein(hu[z], grid, centre, 550)
    yield "Jugular veins at 600 HU", hu

    hu = volume.hu.copy()
    for z, centre in trace_vein(volume, select_levels(labels, "L-IVa", "L-IVb")):
        artefacts.add_undiluted_contrast(hu[z], grid, centre, rng)
    yield "Undiluted contrast in IVa-IVb", hu

    hu = volume.hu.copy()
    x, y, z_mm = grid.to_lps(ndimage.center_of_mass(select_levels(labels, "L-II", "R-II")))
    for z in np.flatnonzero(np.abs(grid.z_mm - z_mm - 8) < 7):
        for offset_mm in (-22, 22):
            artefacts.add_streaks(hu[z], grid, (x + offset_mm, y - 50), rng)
    yield "Dental streaks", hu

    hu = volume.hu.copy()
    x, y, _ = grid.to_lps(ndimage.center_of_mass(select_levels(labels, "R-II")))
    artefacts.limit_field_of_view(hu, grid, (x + 100, y), 200)
    yield "A 200 mm field through R-II", hu

    yield "Every value 100 HU too high", volume.hu + np.int16(100)


def plan_scans(checkout, directories):
    """Return the results of `planned_ctv` on `directories`, with the program in `checkout`."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-P", planned_ctv.__file__, *directories]
    subprocess.run(command, env=environment, check=True)
    return [dict(np.load(f"{directory}.npz")) for directory in directories]


def score_conditions(volume, checkout):
    """Yield each condition's name, Dice on its changed slices, and the flags that it adds."""

    def list_flags(result):
        return {re.sub(r"[\d.]+ cc|: check .*", "", flag) for flag in result["flags"]}

    with tempfile.TemporaryDirectory() as root:

        def write_scan(name, hu):
            image = CtImage(volume.grid, hu)
            write_ct_series(Path(root, name), image, patient_name="Simulated", uid_seed=name)
            return Path(root, name)

        (clean,) = plan_scans(checkout, [write_scan("clean", volume.hu)])
        conditions = dict(simulate_conditions(volume, clean["labels"]))
        results = plan_scans(checkout, [write_scan(*item) for item in conditions.items()])
    for (name, hu), result in zip(conditions.items(), results, strict=True):
        is_changed = (hu != volume.hu).any(axis=(1, 2))
        expected, actual = clean["ctv"][is_changed], result["ctv"][is_changed]
        dice = 2 * (expected & actual).sum() / (expected.sum() + actual.sum())
        yield name, dice, list_flags(result) - list_flags(clean)


def print_simulated_results(paths, checkout):
    scores = {}
    volumes = [read_volume(path) for path in paths]
    with ThreadPoolExecutor(2) as executor:
        results = executor.map(lambda volume: list(score_conditions(volume, checkout)), volumes)
        for path, conditions in zip(paths, results, strict=True):
            for name, dice, flags in conditions:
                print(path.name, name, f"{dice:.3f}", *sorted(flags), file=sys.stderr)
                scores.setdefault(name, []).append((dice, bool(flags)))
    rows = []
    for name, pairs in scores.items():
        dice, is_flagged = map(np.array, zip(*pairs, strict=True))
        counts = is_flagged.sum(), ((dice < MIN_DICE) & ~is_flagged).sum()
        rows.append([name, f"{dice.mean():.2f}", f"{dice.min():.2f}", *counts])
    header = [f"{len(paths)} scans", "Mean Dice", "Lowest", "Flagged"]
    print_table([*header, f"Under {MIN_DICE} and not flagged"], rows)


def print_real_flags(paths):
    issues = QualityIssue.STREAKED, QualityIssue.CROPPED, QualityIssue.UNUSUAL_HU
    rows = []
    for path in paths:
        flags = segment(read_volume(path)).flags
        messages = (f.message for f in flags if f.issue in issues or "field of view" in f.message)
        rows.append([path.name.split(".")[0], " ".join(dict.fromkeys(messages))])
    print_table(["Scan", "Flags"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--count", type=int, help="use only the first COUNT scans")
    parser.add_argument("--real", action="store_true")
    parser.add_argument(
        "--checkout", type=Path, default=Path(__file__).parents[1], help="such as one of 0.1.0"
    )
    arguments = parser.parse_args()
    paths = list_scans(arguments.split)[: arguments.count]
    if arguments.real:
        print_real_flags(paths)
    else:
        print_simulated_results(paths, arguments.checkout)


if __name__ == "__main__":
    main()
