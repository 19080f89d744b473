"""Node features, one-click outlines, classifier training and the staging fit.

pyradiomics has no wheels for current Pythons. To time it alongside, set PYRADIOMICS_PYTHON to an
interpreter that has it; docs/nodes.md says how to build one.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, print_table
from benchmarks.public_scans import PUBLIC_SCANS
from lymphplanner.dicom.loaded_ct import load_ct
from lymphplanner.imaging.margins import pad_box
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.nodes.outlining import outline_node
from lymphplanner.nodes.radiomics.extraction import extract_features
from lymphplanner.nodes.radiomics.settings import FeatureSettings
from lymphplanner.planning.node_files import read_node_table, read_nodes
from tests.support.synthetic_nodes import (
    load_golden_node,
    simulate_dissections,
    simulate_feature_table,
)

GOLDEN = DATA / "radiomics" / "golden"
BINS = {"hu_bincount32": FeatureSettings(), "hu_binwidth25": FeatureSettings(bin_width=25)}
CLINICIANS_NODES = {"0522c0002": ("GTV #2", "GTV #3"), "HN-CHUM-001": ("GTV PV",)}
PEER = """
import json, logging, sys, time, timeit
import numpy as np, SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
logging.disable(logging.WARNING)
stored = np.load(sys.argv[1])
images = [sitk.GetImageFromArray(stored[name]) for name in ("image", "mask")]
for image in images:
    image.SetSpacing(stored["spacing_xyz"].tolist())
extractor = RadiomicsFeatureExtractor(additionalInfo=False, **json.loads(sys.argv[2]))
kinds = "Original Wavelet Square SquareRoot Logarithm Exponential Gradient LBP2D".split()
extractor.enableImageTypes(**{kind: {} for kind in kinds})
assert len(extractor.execute(*images)) == 1409
print(np.median(timeit.repeat(lambda: extractor.execute(*images), timer=time.process_time,
                              number=1, repeat=9)))
"""


def measure_cpu_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return float(np.median(times)), result


def time_pyradiomics(volume, node, settings):
    """Return pyradiomics' CPU seconds for `node`, or None if PYRADIOMICS_PYTHON is unset."""
    if not (python := os.environ.get("PYRADIOMICS_PYTHON")):
        return None
    box = pad_box(volume.grid, node.box, settings.margin_mm)
    bins = (
        {"binWidth": settings.bin_width} if settings.bin_width else {"binCount": settings.bin_count}
    )
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        image, mask = np.clip(volume.hu[box], *settings.clip_hu), node.to_array(box).view(np.uint8)
        np.savez(file.name, image=image, mask=mask, spacing_xyz=volume.grid.spacing_zyx_mm[::-1])
        return float(subprocess.check_output([python, "-c", PEER, file.name, json.dumps(bins)]))


def benchmark_features():
    volume, node = load_golden_node(DATA)
    golden = list(csv.DictReader((GOLDEN / "pyradiomics_3.1.0_1409.csv").read_text().splitlines()))
    for column, settings in BINS.items():
        seconds, feature_values = measure_cpu_seconds(
            lambda s=settings: extract_features(volume, node, s), 9
        )
        pairs = [(feature_values[row["feature"]], float(row[column])) for row in golden]
        same = sum(
            abs(actual - expected) <= max(1e-9, 1e-6 * abs(expected)) for actual, expected in pairs
        )
        peer = time_pyradiomics(volume, node, settings)
        yield (
            column,
            f"{same} of {len(pairs)}",
            f"{seconds:.3f}",
            f"{peer:.3f}" if peer else "not run",
        )


def benchmark_outlines():
    from lymphplanner.dicom.discovery import find_series

    for patient, names in CLINICIANS_NODES.items():
        directory = PUBLIC_SCANS.extract_archive(patient)
        longest = max(find_series(directory).series, key=lambda series: series.slice_count)
        scan = load_ct(directory, longest.uid)
        for name in names:
            [node] = read_nodes(directory, scan, name)
            seed_index = tuple(
                np.rint(scan.volume.grid.to_index(node.mask.centroid_lps)).astype(int)
            )
            seconds, draft = measure_cpu_seconds(
                lambda v=scan.volume, c=seed_index: outline_node(v, c), 1
            )
            sizes = (f"{mask.volume_cc:.1f}" for mask in (node.mask, draft))
            yield (
                f"{patient}, {name}",
                *sizes,
                f"{compute_dice(draft, node.mask):.2f}",
                f"{seconds:.2f}",
            )


def benchmark_training():
    from lymphplanner.training.nodes.pipeline import train_classifier

    def shuffle_labels(table):
        labels = np.random.default_rng(0).permutation([node.label for node in table.nodes])
        nodes = (replace(n, label=bool(x)) for n, x in zip(table.nodes, labels, strict=True))
        return replace(table, nodes=tuple(nodes))

    planted = simulate_feature_table(140, features=1409)
    real = read_node_table(DATA / "radiomics" / "Zhang2024B.csv.gz")
    tables = planted, shuffle_labels(planted), real, shuffle_labels(real)
    for models in zip(*(train_classifier(table).models for table in tables), strict=True):
        yield models[0], *(model.predictions.compute_auc() for model in models)


def write_registry(path, count):
    """Write `count` simulated patients (alpha 1.41, beta 5.08) with survival to `path`."""
    cohort, diseased = simulate_dissections(count)
    survival_time = np.minimum(
        np.random.default_rng(1).exponential(np.where(diseased, 40, 120)), 120
    )
    rows = np.column_stack(
        [cohort.examined, cohort.positive, cohort.t_category, survival_time, survival_time < 120]
    )
    np.savetxt(path, rows, "%d", ",", header="examined,positive,t_stage,months,dead", comments="")


def benchmark_staging(directory):
    from lymphplanner.nodes.staging import survival  # noqa: F401  (excludes the import from timing)
    from lymphplanner.reports.staging import fit_table

    write_registry(path := directory / "registry.csv", 220_000)
    seconds, fit = measure_cpu_seconds(lambda: fit_table(path), 3)
    start = time.perf_counter()
    subprocess.check_output([sys.executable, "-m", "lymphplanner", "nss", "fit", path])
    command_seconds = time.perf_counter() - start
    yield f"{seconds:.2f}", f"{command_seconds:.2f}", fit.fits["published"].spread, fit.model.spread


def main():
    print_table(
        ("Bins", "Equal to pyradiomics", "CPU s", "pyradiomics, CPU s"), benchmark_features()
    )
    with tempfile.TemporaryDirectory() as name:
        header = ("220,000 rows with survival: CPU s", "Whole command, s", "Published", "Truncated")
        print_table(header, benchmark_staging(Path(name)))
        header = ("Clinician's nodal GTV", "cc", "One click, cc", "Dice", "CPU s")
        print_table(header, benchmark_outlines())
    print_table(
        ("Held-out AUC", "Planted", "Shuffled", "Zhang2024B", "Shuffled"), benchmark_training()
    )


if __name__ == "__main__":
    main()
