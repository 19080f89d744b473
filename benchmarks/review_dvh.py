"""DVHs of 40 structures on 0522c0002 against dicompyler-core and plastimatch, and the CPU time
that `review` adds to `segment`. Run `python -m benchmarks.review_dvh`.
"""

import csv
import logging
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pydicom.dicomio
import SimpleITK as sitk

from benchmarks.common import print_table, run_command
from benchmarks.review import find_paths, load_case
from lymphplanner import compute_dvh, read_rtdose, read_rtstruct
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_writer import write_rtstruct

PATIENT, PRESCRIPTION_GY, STRUCTURE_COUNT = "0522c0002", 70, 40
PERCENTS = (95, 50, 5)


def get_cpu_seconds():
    """Return the CPU time of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run_lymphplanner(structures_path, dose_path, ct):
    image = read_rtdose(dose_path, ct).image
    dvhs = {roi.name: compute_dvh(image, roi.mask) for roi in read_rtstruct(structures_path, ct)}
    return {
        name: (dvh.mean_gy, *map(dvh.compute_dose_gy, PERCENTS))
        for name, dvh in dvhs.items()
        if not dvh.outside_fraction
    }


def run_dicompyler(structures_path, dose_path, ct):
    from dicompylercore import dvhcalc

    structures, dose = pydicom.dcmread(structures_path), pydicom.dcmread(dose_path)
    dvhs = [
        dvhcalc.get_dvh(structures, dose, r.ROINumber) for r in structures.StructureSetROISequence
    ]
    return {dvh.name: (dvh.mean, *(dvh.dose_constraint(p).value for p in PERCENTS)) for dvh in dvhs}


def call_plastimatch(arguments):
    subprocess.run(["plastimatch", *arguments.split()], check=True, capture_output=True)


def run_plastimatch_subdivided(structures_path, dose_path, ct):
    """The peers sample the dose on the contour planes only; this samples each slice 3 times."""
    return run_plastimatch(structures_path, dose_path, ct, subdivision_count=3)


def subdivide_slices(path, count):
    """Crop the structure image at `path` to the neck, and split each slice into `count`."""
    image = sitk.ReadImage(path)[128:384, 100:400, :]
    result = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(image).repeat(count, 0), True)
    result.SetSpacing((*image.GetSpacing()[:2], image.GetSpacing()[2] / count))
    result.SetOrigin(image.TransformContinuousIndexToPhysicalPoint((0, 0, 0.5 / count - 0.5)))
    sitk.WriteImage(result, path)


def run_plastimatch(structures_path, dose_path, ct, subdivision_count=1):
    """Rasterise on the CT's grid, as LymphPlanner does. The DVH has bins of 0.1 Gy."""
    image, names, table = (structures_path.with_name(n) for n in ("ss.mha", "ss.txt", "dvh.csv"))
    call_plastimatch(
        f"convert --input {structures_path} --referenced-ct {ct.source} "
        f"--output-ss-img {image} --output-ss-list {names}"
    )
    if subdivision_count > 1:
        subdivide_slices(image, subdivision_count)
    call_plastimatch(
        f"dvh --input-ss-img {image} --input-ss-list {names} --input-dose {dose_path} "
        f"--output-csv {table} --num-bins 900 --bin-width 0.1"
    )
    header, *rows = csv.reader(table.read_text().splitlines())
    doses_gy, *columns = np.array(rows, float).T
    return {
        name: (
            np.trapezoid(fractions, doses_gy),
            *np.interp(np.divide(PERCENTS, 100), fractions[::-1], doses_gy[::-1]),
        )
        for name, fractions in zip(header[1:], columns, strict=True)
    }


def compare_with_peers(directory):
    # dicompyler-core 0.5.6 imports a name that pydicom 3 removed.
    pydicom.dicomio.read_file = pydicom.dcmread
    logging.getLogger("dicompylercore").setLevel(logging.ERROR)
    import dicompylercore.dvhcalc  # noqa: F401 (not part of the timing)

    (case, _), (_, clinicians_path, dose_path) = load_case(PATIENT), find_paths(PATIENT)
    rois = list(read_rtstruct(clinicians_path, case.ct))
    clinicians_names = {roi.name for roi in rois}
    rois += [Roi(s.name, s.mask) for s in case.structures.values() if s.predicted_mask]
    write_rtstruct(directory / "RS.dcm", case.ct, rois[:STRUCTURE_COUNT])
    rows, results = [], []
    for run in (run_lymphplanner, run_dicompyler, run_plastimatch, run_plastimatch_subdivided):
        start = get_cpu_seconds()
        results.append(run(directory / "RS.dcm", dose_path, case.ct))
        seconds = get_cpu_seconds() - start
        for group, is_clinicians in (("clinician's", True), ("predicted", False)):
            names = [name for name in results[0] if (name in clinicians_names) == is_clinicians]
            differences = np.abs([np.subtract(results[-1][n], results[0][n]) for n in names])
            percents = 100 * differences / PRESCRIPTION_GY
            cells = [
                f"{c.max():.2f} ({names[c.argmax()]}; {(c > 1).sum()} over 1)" for c in percents.T
            ]
            rows.append((run.__name__[4:], f"{seconds:.2f}", f"{len(names)} {group}", *cells))
    print("Largest difference from LymphPlanner, in % of 70 Gy, inside the dose grid")
    print_table(("Program", "CPU s", "Structures", "Mean", *(f"D{p}" for p in PERCENTS)), rows)


def compare_commands(directory):
    ct_path, structures_path, dose_path = find_paths(PATIENT)
    clinical = ["--site", "C01", "--t-stage", "4", "--side", "gtv", "--positive", "gtv"]
    inputs = ["--structures", structures_path, "--dose", dose_path, *clinical]
    commands = {
        "segment": [ct_path, "-o", directory / "segment.dcm"],
        "review": [ct_path, *inputs, "-o", directory / "review"],
    }
    rows = [
        (name, *(f"{value:.1f}" for value in run_command(name, *arguments)))
        for name, arguments in commands.items()
    ]
    print_table(("Command", "Wall s", "CPU s", "Peak MB"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        compare_with_peers(Path(name))
        compare_commands(Path(name))
