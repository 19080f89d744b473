"""Compare imported models with nnU-Net's own predictors. See docs/networks.md for the setup.

python -m benchmarks.nnunet agreement
python -m benchmarks.nnunet speed [--one-patch]
python -m benchmarks.nnunet fixtures
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import CACHE, print_table, run_command
from tests.support.nnunet import (
    IMAGES,
    MASKED_SCHEMES,
    ORIENTATIONS,
    REQUIRED_AGREEMENT,
    RESULTS,
    compute_agreement,
    enable_mask_normalisation,
    make_zero_padded_image,
)

NECK = "0522c0002"
PROJECT = Path(__file__).resolve().parents[1]


def measure_agreement(work_directory, _):
    from benchmarks import nnunet_peers as peers
    from benchmarks.public_scans import PUBLIC_SCANS
    from lymphplanner.anatomy.regions import parse_region
    from lymphplanner.imaging.image_files import read_ct_image, read_image
    from lymphplanner.imaging.mask import Mask
    from lymphplanner.imaging.metrics import compute_dice
    from lymphplanner.segmentation.pipeline import segment
    from lymphplanner.segmentation.sliding_window import predict_label_map
    from lymphplanner.training.nnunet.importing import import_network
    from lymphplanner.training.nnunet.label_names import read_labels

    factories = {
        "v1": ("LPS", lambda: peers.make_v1("v1")),
        "v2, plain": ("LAS", lambda: peers.make_v2("v2-plain", "LAS")),
        "v2, residual, transposed": (
            "RAS",
            lambda: peers.make_v2("v2-residual", "RAS", residual=True, axes=(2, 0, 1)),
        ),
    }
    ct_image = PUBLIC_SCANS.read_volume(NECK)
    neck = Mask.from_union(ct_image.grid, segment(ct_image).levels.values())
    thin = ct_image.crop_to_box(ct_image.grid.find_box_between(*neck.compute_bounds_lps(35)))
    thick = thin.crop_to_box((slice(None, None, 2), slice(None), slice(None)))
    regions = [parse_region(name).levels for name in read_labels("lnctvseg").labels.values()]
    rows, lowest = [], 1.0
    for number, (title, (stored, make)) in enumerate(factories.items()):
        with peers.redirect_output_to_log():
            result = make()
            predict = peers.load_predictor(result)
        imported = import_network(result, work_directory / str(number))
        print(title, *imported.notes, sep="\n  ", file=sys.stderr)
        bundle, agreements = imported.bundle, []
        for volume in (thick, thin):
            image, output = work_directory / "ct.nii", work_directory / "reference.nii.gz"
            peers.write_image(volume.hu, volume.grid, image, stored)
            with peers.redirect_output_to_log():
                predict(image, output)
            reference = read_image(output).values
            agreements.append(
                compute_agreement(predict_label_map(bundle, read_ct_image(image)), reference)
            )
        lowest = min(lowest, *agreements)
        postprocessed = segment(thin, bundle).levels
        masks = [Mask.from_array(thin.grid, reference == k) for k in range(1, len(regions) + 1)]
        scores = [
            compute_dice(
                mask, Mask.from_union(thin.grid, (postprocessed[level] for level in region))
            )
            for mask, region in zip(masks, regions, strict=True)
        ]
        rows.append(
            [
                title,
                f"{stored} / {bundle.manifest.window.orientation}",
                f"{sum(mask.volume_cc for mask in masks):.0f}",
                *(f"{100 * fraction:.3f}" for fraction in agreements[::-1]),
                f"{np.mean(scores):.2f}",
            ]
        )
        print(" ", *rows[-1], file=sys.stderr)
    header = ["Network", "Stored / found", "Foreground, cc", "Agreement at 3 mm, %", "At 6 mm, %"]
    print_table([*header, "Dice of the finished levels"], rows)
    if not lowest >= REQUIRED_AGREEMENT:
        sys.exit(f"Agreement is {lowest:.4f}; {REQUIRED_AGREEMENT} is required.")


def write_fixtures(work_directory, _):
    """Write the tests' untrained nnU-Net results, with nnU-Net's labels for each synthetic
    image.
    """
    from benchmarks import nnunet_peers as peers

    tiny = {"shape": peers.TINY, "trained": False}
    with peers.redirect_output_to_log():
        results = {
            "v1": peers.make_v1("tiny-v1", folds=(0, 1), **tiny),
            "v2": peers.make_v2("tiny-v2", "LAS", **tiny),
            "v2-residual": peers.make_v2(
                "tiny-residual", "RAS", residual=True, axes=(2, 0, 1), **tiny
            ),
        }
    shutil.rmtree(RESULTS, ignore_errors=True)
    for name, result in results.items():
        shutil.copytree(result, RESULTS / name, ignore=shutil.ignore_patterns("*.txt"))
        for kind, make in IMAGES.items():
            volume = make()
            peers.write_image(volume.hu, volume.grid, work_directory / "ct.nii", ORIENTATIONS[name])
            with peers.redirect_output_to_log():
                peers.load_predictor(result)(
                    work_directory / "ct.nii", RESULTS / name / f"{kind}.nii.gz"
                )
    write_masked_fixtures(work_directory, None)


def write_masked_fixtures(work_directory, _):
    """Write nnU-Net's labels for the tests' results with `use_mask_for_norm` set."""
    from benchmarks import nnunet_peers as peers

    volume, image = make_zero_padded_image(), work_directory / "ct.nii"
    for name, scheme in MASKED_SCHEMES:
        result = shutil.copytree(RESULTS / name, work_directory / scheme)
        enable_mask_normalisation(result, scheme)
        peers.write_image(volume.hu, volume.grid, image, ORIENTATIONS[name])
        with peers.redirect_output_to_log():
            peers.load_predictor(result)(image, RESULTS / name / f"masked-{scheme}.nii.gz")


def prepare_speed_inputs(work_directory, options):
    from benchmarks import nnunet_peers as peers
    from benchmarks.public_scans import PUBLIC_SCANS
    from lymphplanner.training.nnunet.importing import import_network

    with peers.redirect_output_to_log():
        result = peers.make_v1("hnlnl-shape", peers.HNLNL, labels=20, trained=False)
    import_network(result, work_directory / "bundle", labels="hnlnl", check=False)
    volume = PUBLIC_SCANS.read_volume(NECK)
    if options.one_patch:
        volume = volume.crop_to_box((slice(40, 96), slice(190, 328), slice(136, 376)))
    peers.write_image(volume.hu, volume.grid, work_directory / "ct.nii")
    print("nnU-Net is given", " x ".join(map(str, volume.grid.shape_zyx[::-1])), "voxels.\n")


def run_reference_predictor(work_directory, _):
    from benchmarks import nnunet_peers as peers

    with peers.redirect_output_to_log():
        predict = peers.load_predictor(peers.ROOT / "results" / "hnlnl-shape")
        predict(work_directory / "ct.nii", work_directory / "reference.nii.gz")


def measure_speed(work_directory, options):
    """Time each predictor as a subprocess, from its start to its written result."""
    module_arguments = [
        "-m",
        __spec__.name,
        f"--work={work_directory}",
        *["--one-patch"] * options.one_patch,
    ]
    subprocess.run([sys.executable, *module_arguments, "prepare"], check=True)
    runs, segment = (
        {},
        ["segment", CACHE / NECK, "--overwrite", "-o", work_directory / "RS.dcm", "--model"],
    )
    for title, arguments, program in (
        ("`segment`, the bundled network", [*segment, "bundled"], "lymphplanner"),
        (
            "`segment`, the same weights imported",
            [*segment, work_directory / "bundle"],
            "lymphplanner",
        ),
        ("nnU-Net v1's predictor", [f"--work={work_directory}", "reference"], __spec__.name),
    ):
        runs[title] = wall, cpu, peak_mb = run_command(*arguments, program=program)
        print(f"{title}: {wall:.1f} s, {cpu:.1f} s of CPU, {peak_mb:.0f} MB", file=sys.stderr)
    reference_s = wall
    rows = [
        [
            title,
            f"{wall:.1f}",
            f"{cpu:.1f}",
            f"{peak_mb:.0f}",
            "" if options.one_patch else f"{reference_s / wall:.1f}",
        ]
        for title, (wall, cpu, peak_mb) in reversed(runs.items())
    ]
    print(f"Untrained weights of HNLNL's shape, on {NECK}, without mirroring, at half overlap.\n")
    print_table(["", "Wall, s", "CPU, s", "Peak, MB", "Times faster"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    steps = {
        "agreement": measure_agreement,
        "speed": measure_speed,
        "fixtures": write_fixtures,
        "masked-fixtures": write_masked_fixtures,
        "prepare": prepare_speed_inputs,
        "reference": run_reference_predictor,
    }
    parser.add_argument("step", choices=steps)
    parser.add_argument(
        "--one-patch",
        action="store_true",
        help="give nnU-Net one patch of the CT, as a quick trial",
    )
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    parsed_options = parser.parse_args()
    # Child processes inherit the cache as working directory, and must import the benchmarks.
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, (str(PROJECT), os.getenv("PYTHONPATH")))
    )
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(CACHE):
        steps[parsed_options.step](parsed_options.work or Path(temporary), parsed_options)
