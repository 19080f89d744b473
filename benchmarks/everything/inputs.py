"""Generate each subject's inputs in three sizes, outside the timed sections."""

import json
import shutil
from dataclasses import replace

import numpy as np

from benchmarks.common import DATA
from lymphplanner.nodes.feature_table import ARTERIAL, VENOUS

SIZES = ("small", "usual", "ten-times")
SUBJECTS = {
    "start": ("", (None, 1, None)),
    "ct": ("slices of 512 x 512", (50, 150, 1500)),
    "patient": ("slices, with GTVs, PET, rescan and dose", (50, 150, 1500)),
    "contours": ("patients with contours", (None, 1, 10)),
    "cohort": ("patients with findings", (100, 1000, 10_000)),
    "node": ("cc of node", (0.2, 2, 20)),
    "classifier": ("nodes of 1,409 features", (80, 280, 2800)),
    "staging": ("dissections", (2200, 22_000, 220_000)),
}
"""For each subject: its unit, and the input count for each of `SIZES`."""
SLICE_MM = {50: 5.0, 150: 2.5, 1500: 1.0}
NODE_LPS = (60, 60, 60)


def write_start_inputs(directory, _):
    shutil.copy(DATA / "lydata" / "2021-usz-oropharynx.csv", directory / "oropharynx.csv")


def resample_to_slice_count(ct, slice_count):
    """Return `ct` on `slice_count` slices. Those below its caudal end contain air."""
    from lymphplanner.imaging.resample import resample_ct

    slice_mm = SLICE_MM[slice_count]
    top_mm = min(ct.grid.z_mm[-1], ct.grid.z_mm[0] + slice_count * slice_mm)
    planes = tuple((top_mm - slice_mm * np.arange(slice_count)[::-1]).tolist())
    return resample_ct(ct, replace(ct.grid, slice_positions_mm=planes))


def write_ct_inputs(directory, slices):
    """Write a public neck CT resampled to `slices` slices, and a structure set with 20 ROIs."""
    from benchmarks.dicom import make_level_like_rois
    from benchmarks.public_scans import PUBLIC_SCANS
    from lymphplanner.dicom.ct import open_ct
    from lymphplanner.dicom.ct_writer import write_ct_series
    from lymphplanner.dicom.rtstruct_writer import write_rtstruct

    neck = PUBLIC_SCANS.read_volume("onkodicom-rt-01")
    write_ct_series(directory / "ct", resample_to_slice_count(neck, slices))
    series = open_ct(directory / "ct")
    write_rtstruct(directory / "old.dcm", series, list(make_level_like_rois(series.volume.grid)))


def write_patient_inputs(directory, slices):
    """Write HN-CHUM-017 on `slices` slices with 40 ROIs and PET; simulate a rescan and a dose."""
    from benchmarks.public_scans import PUBLIC_SCANS
    from lymphplanner import open_ct, read_rtstruct, warp_mask
    from lymphplanner.dicom.ct_writer import write_ct_series
    from lymphplanner.dicom.rtstruct_writer import write_rtstruct
    from lymphplanner.registration.transforms import RigidTransform
    from tests.support.review import write_dose

    source = PUBLIC_SCANS.extract_archive("HN-CHUM-017") / "HN-CHUM-017"
    shutil.copytree(source / "pet", directory / "pet")
    original = open_ct(source / "ct")
    volume = resample_to_slice_count(original.volume, slices)
    patient = {"patient_name": original.patient.name, "patient_id": original.patient.id}
    frame = {"FrameOfReferenceUID": original.frame_of_reference_uid}
    write_ct_series(directory / "ct", volume, attributes=frame, **patient)
    write_ct_series(directory / "rescan", simulate_rescan(volume), study_date="20000129", **patient)
    ct, identity = open_ct(directory / "ct"), RigidTransform.make_identity()
    rois = [
        replace(roi, mask=warp_mask(roi.mask, identity, ct.volume.grid))
        for roi in list(read_rtstruct(next((source / "rs").iterdir()), original))[:40]
    ]
    write_rtstruct(directory / "RS.dcm", ct, [roi for roi in rois if not roi.mask.is_empty])
    centre = next(roi.mask.centroid_lps for roi in rois if roi.name == "GTVt")
    write_dose(
        directory / "RD.dcm",
        ct,
        lambda points: 72 * np.exp(-((np.linalg.norm(points - centre, axis=-1) / 130) ** 4)),
        {"origin_lps": centre - 160, "offsets_mm": range(0, 320, 2), "shape": (128, 160)},
    )


def simulate_rescan(ct):
    """Return `ct` shifted by 12 voxels, with an anteroposterior flexion of 5 voxels."""
    shifts = np.rint(5 * np.cos(ct.grid.z_mm / 30)).astype(int)
    planes = [np.roll(plane, (y, 12), (0, 1)) for plane, y in zip(ct.hu, shifts, strict=True)]
    return replace(ct, values=np.stack(planes))


def write_contours_inputs(directory, patients):
    """Write `patients` copies of one CT in nnU-Net's layout, labelled by the bundled model."""
    from benchmarks.public_scans import PUBLIC_SCANS
    from lymphplanner.imaging.image_files import write_image
    from lymphplanner.segmentation.pipeline import segment

    volume = PUBLIC_SCANS.read_volume("cerr-head-neck")
    labels, names = np.zeros(volume.hu.shape, np.uint8), {"background": 0}
    for number, (level, mask) in enumerate(segment(volume).levels.items(), 1):
        labels[mask.to_array()], names[level.roi_name] = number, number
    for part, values, ending in (("imagesTr", volume.hu, "_0000"), ("labelsTr", labels, "")):
        (subdirectory := directory / "dataset" / part).mkdir(parents=True)
        first, *others = (
            subdirectory / f"neck{number}{ending}.nii.gz" for number in range(patients)
        )
        write_image(first, volume.replace_values(values))
        for other in others:
            shutil.copy(first, other)
    description = {"labels": names, "channel_names": {"0": "CT"}, "file_ending": ".nii.gz"}
    (directory / "dataset" / "dataset.json").write_text(json.dumps(description))


def write_cohort_inputs(directory, patients):
    from tests.support.synthetic_cohort import write_simulated_cohort

    write_simulated_cohort(directory / "cohort.csv", patients)


def write_node_inputs(directory, volume_cc):
    """Write two misaligned phases of a synthetic node of `volume_cc`, its mask and a classifier."""
    from lymphplanner.dicom.ct_writer import write_ct_series
    from lymphplanner.imaging.grid import Grid
    from tests.support.synthetic_nodes import (
        make_ellipsoid,
        make_mean_hu_classifier,
        simulate_ct,
        write_image,
    )

    grid = Grid.from_origin((0, 0, 0), (0.75, 0.75, 2), (160, 160, 60))
    radius_mm = (750 * volume_cc / np.pi) ** (1 / 3)
    bones = (-28, 5, 0), (20, 24, 8), (8, -28, -12)
    for phase, density, shift in ((VENOUS, 70, (2, -1, 2)), (ARTERIAL, 90, (0, 0, 0))):
        centre = np.add(NODE_LPS, shift)
        mask = make_ellipsoid(grid, centre, radius_mm * np.array([0.9, 1, 1 / 0.9]))
        parts = [(make_ellipsoid(grid, centre + offset, (7, 8, 25)), 700) for offset in bones]
        write_ct_series(
            directory / phase, simulate_ct(grid, [*parts, (mask, density)]), description=phase
        )
    write_image(directory / "mask.nii.gz", grid, mask.to_array().astype(np.uint8))
    (directory / "classifier").mkdir()
    make_mean_hu_classifier((ARTERIAL, VENOUS)).write_bundle(directory / "classifier")


def write_classifier_inputs(directory, nodes):
    from tests.support.synthetic_nodes import simulate_feature_table

    table = simulate_feature_table(nodes // 2, features=1409)
    rounded = {
        p: replace(columns, values=columns.values.round(6)) for p, columns in table.phases.items()
    }
    replace(table, phases=rounded).write_csv(directory / "nodes.csv")


def write_staging_inputs(directory, patients):
    from benchmarks.nodes import write_registry

    write_registry(directory / "registry.csv", patients)
