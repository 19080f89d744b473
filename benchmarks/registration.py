"""Accuracy and speed of registration, beside plastimatch's B-spline registration.

Usage: python -m benchmarks.registration [motions] [pet] [rescan] [levels] [unrelated] [plastimatch]
"""

import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.common import CACHE, DATA, print_table
from lymphplanner.dicom.loaded_image import find_image_series, load_image, read_image_series
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Image, Modality
from lymphplanner.imaging.image_files import read_image, write_image
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice
from lymphplanner.registration.deformable import register_deformable
from lymphplanner.registration.resampling import resample_image, warp_labels, warp_mask
from lymphplanner.registration.rigid import register_rigid
from lymphplanner.registration.transforms import RigidTransform
from lymphplanner.segmentation.bundle import load_bundle_or_builtin
from lymphplanner.segmentation.localisation import locate_neck
from lymphplanner.segmentation.pipeline import segment

ORGANS = "Parotid L", "Parotid R", "Submandibular L", "Submandibular R", "Mandible"
MOTION_COUNT = 5
MR_KNOTS = (-1000, -300, -100, 40, 200, 1000), (0, 20, 900, 350, 200, 30)
"""HU and their MR-like values: fat is bright, and bone is as dark as air."""
PLASTIMATCH_STAGES = {
    "4 x 4 x 2 voxels, 30 mm": [("4 4 2", 30)],
    "to 2 x 2 x 1 voxels, 15 mm": [("4 4 2", 30), ("2 2 1", 15)],
}


def extract_archive(name):
    directory = CACHE / "registration" / Path(name).name.partition(".")[0]
    if not directory.exists():
        with tarfile.open(DATA / name) as archive:
            archive.extractall(directory, filter="data")
    return directory


def load_planning_ct(name):
    directory = extract_archive(f"planning-ct/{name}.tar.bz2")
    ct, organs = (next(directory.rglob(f"*_{kind}.nii")) for kind in ("ct", "organs"))
    return load_image(ct).image, read_image(organs)


def load_all_series(name):
    return [read_image_series(entry).image for entry in find_image_series(extract_archive(name))]


def measure_call(function, *arguments):
    """Return the result, and the wall and CPU seconds of this process and its children."""

    def read_clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + sum(usage[:2])])

    start = read_clocks()
    return function(*arguments), [f"{seconds:.1f}" for seconds in read_clocks() - start]


def generate_motions(centre):
    """Yield rotations of 15 degrees about random axes, with translations of 50 mm."""
    generator = np.random.default_rng(18)
    for _ in range(MOTION_COUNT):
        axis, shift = (v / np.linalg.norm(v) for v in generator.normal(size=(2, 3)))
        yield RigidTransform.from_parameters(15 * axis, 50 * shift, centre)


def move_image(image, motion):
    """Return `image` after `motion`, on a grid that follows its centre."""
    low, high = image.grid.corners_lps
    spacing = np.maximum(image.grid.spacing_zyx_mm[::-1], 1.5)
    centre = motion.transform_points((low + high) / 2)
    grid = Grid.from_centre(centre, spacing, (high - low) // spacing)
    return resample_image(image, motion.compute_inverse(), grid)


def remap_to_mr(image):
    """Return the CT `image` with MR-like contrast, a bias field of +-30 % and Rician noise."""
    values = (
        np.interp(image.values, *MR_KNOTS) * np.linspace(0.7, 1.3, image.values.shape[1])[:, None]
    )
    real, imaginary = np.random.default_rng(0).standard_normal((2, *values.shape), np.float32) * 25
    return Image(image.grid, np.hypot(values + real, imaginary).astype(np.float32), Modality.MR)


def measure_motions(title, fixed, moving, convert=lambda image: image):
    """Return a row with the errors at 1,000 points in the central half of the neck's box."""
    region = locate_neck(fixed)
    centre, size = np.mean(region, axis=0), region[1] - region[0]
    points = centre + size * np.random.default_rng(0).uniform(-0.25, 0.25, (1000, 3))
    errors, qualities = [], []
    for motion in generate_motions(centre):
        moved = convert(move_image(moving, motion))
        result, seconds = measure_call(register_rigid, fixed, moved, region)
        difference = result.transform.transform_points(points) - motion.transform_points(points)
        errors.append(np.linalg.norm(difference, axis=1))
        qualities.append(result.quality)
    worst = max(error.mean() for error in errors), np.max(errors)
    lowest = min(q.similarity for q in qualities), min(q.outline_dice for q in qualities)
    poor_count = sum(quality.is_poor for quality in qualities)
    return title, *(f"{value:.2f}" for value in (*worst, *lowest)), poor_count, *seconds


def print_motions(rows):
    header = "Moving", "Worst mean mm", "Max mm", "Similarity", "Outline", "Poor", "s", "CPU s"
    print_table(header, rows)


def benchmark_motions():
    ct, _ = load_planning_ct("0522c0057")
    print_motions([measure_motions("CT", ct, ct), measure_motions("MR-like", ct, ct, remap_to_mr)])


def benchmark_pet():
    """The truth is the shared frame of reference, which includes the patient's own motion."""
    rows = []
    for names in (
        ("neck-ct/HN-CHUM-001.tar.xz", "clinical/HN-CHUM-001-pet.tar.bz2"),
        ("clinical/HN-CHUM-017.tar.bz2",),
    ):
        images = [image for name in names for image in load_all_series(name)]
        pet = next(image for image in images if image.modality is Modality.PET)
        cts = [i for i in images if i is not pet and i.shares_frame_of_reference(pet)]
        rows.append(measure_motions(names[-1], min(cts, key=lambda ct: len(ct.values)), pet))
    print_motions(rows)


def format_organ_dice(expected, actual):
    dice = [
        compute_dice(
            *(Mask.from_array(expected.grid, v == label) for v in (expected.values, actual))
        )
        for label in range(1, len(ORGANS) + 1)
    ]
    return [f"{value:.3f}" for value in (*dice, np.mean(dice))]


def describe_deformation(fixed, moving, mask):
    """Print the quality, and the round-trip error in `mask` of two separate registrations."""
    forward, backward = (
        register_deformable(a, b, locate_neck(a)) for a, b in ((fixed, moving), (moving, fixed))
    )
    points = mask.grid.to_lps(np.argwhere(mask.to_array())[::10])
    returned = backward.transform.transform_points(forward.transform.transform_points(points))
    errors = np.linalg.norm(returned - points, axis=1)
    print(forward.quality.format_summary())
    print(
        f"Round trip in the structures: mean {errors.mean():.2f} mm, 99th percentile "
        f"{np.percentile(errors, 99):.2f} mm, max {errors.max():.2f} mm; "
        f"voxel {np.round(fixed.grid.spacing_zyx_mm, 2)} mm\n"
    )


def benchmark_rescan():
    scans, rows = {name: load_planning_ct(f"0522c0727{name}") for name in "ab"}, []
    for fixed_name, moving_name in ("ab", "ba"):
        (fixed, expected), (moving, labels) = scans[fixed_name], scans[moving_name]
        for register in (register_rigid, register_deformable):
            result, seconds = measure_call(
                lambda f=fixed, m=moving, r=register: r(f, m, locate_neck(f))
            )
            dice = format_organ_dice(expected, warp_labels(labels, result.transform, fixed.grid))
            title = f"{moving_name} to {fixed_name}, {register.__name__}"
            rows.append((title, *dice, f"{result.quality.similarity:.2f}", *seconds))
    print_table(("Method", *ORGANS, "Mean", "Similarity", "s", "CPU s"), rows)
    organs = np.isin(expected.values, range(1, len(ORGANS) + 1))
    describe_deformation(fixed, moving, Mask.from_array(fixed.grid, organs))


def benchmark_levels():
    cts = sorted(load_all_series("neck-ct/HN-CHUM-001.tar.xz"), key=lambda ct: -len(ct.values))
    (fixed, moving), bundle = cts, load_bundle_or_builtin(None)
    expected, source = (segment(ct, bundle) for ct in cts)
    rows = []
    for register in (register_rigid, register_deformable):
        result, seconds = measure_call(register, fixed, moving, locate_neck(fixed))
        means = [
            np.mean(
                [
                    compute_dice(mask, warp_mask(others[key], result.transform, fixed.grid))
                    for key, mask in masks.items()
                ]
            )
            for masks, others in (
                (expected.levels, source.levels),
                (expected.organs, source.organs),
            )
        ]
        values = (*means, result.quality.similarity)
        rows.append((register.__name__, *(f"{value:.3f}" for value in values), *seconds))
    print_table(("HN-CHUM-001", "Levels", "Organs", "Similarity", "s", "CPU s"), rows)
    describe_deformation(fixed, moving, Mask.from_union(fixed.grid, expected.levels.values()))


def benchmark_unrelated():
    """Register different patients, which the quality limits should reject."""
    names = "0522c0014", "0522c0161", "0522c0331", "TCGA-CV-5977"
    cts = [load_planning_ct(name)[0] for name in names]
    for fixed, moving in zip(cts, cts[1:] + cts[:1], strict=True):
        region = locate_neck(fixed)
        print("Rigid:", register_rigid(fixed, moving, region).quality.format_summary())
        print("Deformable:", register_deformable(fixed, moving, region).quality.format_summary())
        print(
            "MR-like:", register_rigid(fixed, remap_to_mr(moving), region).quality.format_summary()
        )


def benchmark_plastimatch():
    """plastimatch gets our neck box and rigid result, and its time is that of the B-spline only."""
    (fixed, expected), (moving, labels) = (load_planning_ct(f"0522c0727{name}") for name in "ab")
    region = locate_neck(fixed)
    rigid = register_rigid(fixed, moving, region).transform
    cropped = fixed.crop_to_box(fixed.grid.find_box_between(region[0] - 10, region[1] + 10))
    expected = expected.crop_to_box(fixed.grid.find_box_between(*cropped.grid.corners_lps))
    result, seconds = measure_call(register_deformable, fixed, moving, region)
    warped = warp_labels(labels, result.transform, cropped.grid)
    rows = [("LymphPlanner, with its rigid stage", *format_organ_dice(expected, warped), *seconds)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_image(directory / "fixed.nii", cropped)
        write_image(directory / "moving.nii", resample_image(moving, rigid, cropped.grid))
        for title, stages in PLASTIMATCH_STAGES.items():
            text = "[GLOBAL]\nfixed=fixed.nii\nmoving=moving.nii\nxform_out=bspline.txt\n"
            for resolution, spacing_mm in stages:
                text += (
                    "[STAGE]\nxform=bspline\nimpl=plastimatch\nthreading=openmp\nmax_its=30\n"
                    f"regularization_lambda=0.005\nres={resolution}\n"
                    f"grid_spac={spacing_mm} {spacing_mm} {spacing_mm}\n"
                )
            (directory / "commands.txt").write_text(text)
            _, seconds = measure_call(run_plastimatch, directory, "register commands.txt")
            run_plastimatch(
                directory,
                "xf-convert --input bspline.txt --output field.mha --output-type vf",
            )
            vectors = sitk.GetArrayFromImage(sitk.ReadImage(directory / "field.mha"))
            vectors = np.moveaxis(vectors, -1, 0).astype(np.float32, order="C")
            field = replace(result.transform.field, grid=cropped.grid, vectors_mm=vectors)
            warped = warp_labels(labels, replace(result.transform, field=field), cropped.grid)
            rows.append((f"plastimatch, {title}", *format_organ_dice(expected, warped), *seconds))
    print_table(("Method", *ORGANS, "Mean", "s", "CPU s"), rows)


def run_plastimatch(directory, arguments):
    subprocess.run(
        ["plastimatch", *arguments.split()], cwd=directory, check=True, capture_output=True
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("motions", "pet", "rescan", "levels", "unrelated", "plastimatch"):
        globals()[f"benchmark_{part}"]()
