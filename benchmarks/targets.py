"""Plan two real patients from their GTVs, compare with their clinicians' targets, and time edits.

`python -m benchmarks.targets [DIRECTORY]` also writes each patient's plan files to DIRECTORY.
HN-CHUM-017 is for reporting only: nothing may be tuned on it.
"""

import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common import CACHE, DATA, print_table
from lymphplanner import Case, Role, Site, open_ct
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction
from lymphplanner.planning.editing.painting import Stroke
from lymphplanner.planning.editing.slices import (
    get_slice_pixels,
    list_nonempty_slices,
    smooth_slices,
)
from lymphplanner.progress import ignore_progress
from lymphplanner.workflows.export import write_plan_files
from lymphplanner.workflows.structure_import import import_structure_set


@dataclass(frozen=True)
class Patient:
    """Neither archive states the site or T category, so both are assumed from the GTV."""

    name: str
    archive: str
    ct_directory: str
    structure_set_pattern: str
    site: str
    t_category: int
    comparisons: tuple[tuple[str, tuple[str, ...]], ...]
    """Each is a target, and the clinician's ROIs whose union it is compared with."""


PATIENTS = (
    Patient(
        "0522c0002",
        "neck-ct/0522c0002.tar.xz",
        ".",
        "RTStructures.dcm",
        "base of tongue",
        4,
        (("CTV_5600", ("CTV56",)), ("PTV_5600", ("PTV56",)), ("PTV_7000", ("PTV70",))),
    ),
    Patient(
        "HN-CHUM-017",
        "clinical/HN-CHUM-017.tar.bz2",
        "ct",
        "rs/*.dcm",
        "tonsil",
        2,
        (
            ("CTV_7000", ("CTV 1",)),
            ("CTV_6300", ("CTV 1", "CTV 2")),
            ("CTV_5600", ("CTV 1", "CTV 2", "CTV 3")),
            ("PTV_7000", ("PTV 70",)),
        ),
    ),
)


def plan_patient(patient):
    """Return the case of `patient` after confirming what the GTVs propose, without any edit."""
    directory = CACHE / patient.name
    if not directory.is_dir():
        with tarfile.open(DATA / patient.archive) as archive:
            archive.extractall(CACHE, filter="data")
    case = Case(open_ct(directory / patient.ct_directory))
    (structure_set_path,) = directory.glob(patient.structure_set_pattern)
    import_structure_set(case, structure_set_path, {}, lambda _: None)
    case.segment()
    case.confirm_proposal(Site.parse(patient.site), patient.t_category)
    return case


def list_containment_rows(case):
    snapshot = case.snapshot()
    for lesion in snapshot.lesions:
        fractions = (
            compute_overlap_fraction(lesion.mask, snapshot.get_mask(name))
            for name in ("CTV_7000", "PTV_7000")
        )
        yield lesion.name, lesion.format_summary(), *(f"{100 * each:.1f}" for each in fractions)


def list_overlap_rows(case, patient):
    for target_name, roi_names in patient.comparisons:
        target = case.snapshot().get_mask(target_name)
        reference = Mask.from_union(case.grid, (case.structures[name].mask for name in roi_names))
        yield (
            f"{target_name}, {target.volume_cc:.0f} cc",
            f"{' + '.join(roi_names)}, {reference.volume_cc:.0f} cc",
            f"{compute_dice(target, reference):.2f}",
            f"{100 * compute_overlap_fraction(reference, target):.0f}",
            f"{100 * compute_overlap_fraction(target, reference):.0f}",
        )


def paint_stroke(mask, rng):
    """Return `mask` with a 15 mm stroke of a 12 mm brush from the edge of a random slice."""
    slice_index = rng.choice(list_nonempty_slices(mask))
    row, column = np.argwhere(get_slice_pixels(mask, slice_index))[0]
    stroke = Stroke(mask, slice_index)
    for offset_mm in (0, 15):
        stroke.sweep_brush((mask.grid.x_mm[column] + offset_mm, mask.grid.y_mm[row]), 12)
    return stroke.get_edited_mask()


def list_timing_rows(case):
    """Yield the wall and CPU times from each kind of edit, and its undo, to all updated targets."""
    rng, snapshot, gtv_names = np.random.default_rng(0), case.snapshot(), {}
    for role in (Role.PRIMARY_GTV, Role.NODAL_GTV):
        lesion = next(each for each in snapshot.lesions if each.role is role)
        gtv_names[role] = [case.add_structure(role.name, role, lesion.mask)]
        case.set_role(lesion.source, Role.OTHER)
    level_names = [level.roi_name for level in sorted(snapshot.treated_levels)]
    snapshot.prepare_targets()

    def measure_ms(command, *arguments):
        start = time.perf_counter(), time.process_time()
        command(*arguments)
        assert case.targets
        return 1000 * np.subtract((time.perf_counter(), time.process_time()), start)

    def smooth_structure(name):
        case.replace_masks({name: smooth_slices(case.snapshot().get_mask(name))})

    for title, names in (
        ("a level", level_names),
        ("a target", [target.name for target in case.targets]),
        ("the largest node", gtv_names[Role.NODAL_GTV] * 10),
        ("the primary GTV", gtv_names[Role.PRIMARY_GTV] * 10),
    ):
        times_ms = {"Brush stroke on": [], "Smoothing": [], "Undo of smoothing": []}
        for name in names:
            edited = paint_stroke(case.snapshot().get_mask(name), rng)
            times_ms["Brush stroke on"].append(measure_ms(case.replace_masks, {name: edited}))
            times_ms["Smoothing"].append(measure_ms(smooth_structure, name))
            times_ms["Undo of smoothing"].append(measure_ms(case.undo))
        for action, samples in times_ms.items():
            columns = np.median(samples, axis=0), np.max(samples, axis=0)
            yield f"{action} {title}", *(f"{each:.0f}" for each in np.transpose(columns).flat)


def main():
    for patient in PATIENTS:
        case = plan_patient(patient)
        print(f"{patient.name}: {'; '.join(case.clinical.format_summary())}\n")
        print_table(
            ["GTV", "Found", "In CTV_7000 (%)", "In PTV_7000 (%)"], list_containment_rows(case)
        )
        print_table(
            ["Target", "Clinician's", "Dice", "Clinician's in target (%)", "Target in theirs (%)"],
            list_overlap_rows(case, patient),
        )
        for directory in sys.argv[1:]:
            write_plan_files(
                case, Path(directory, patient.name), ignore_progress, lambda _: None, overwrite=True
            )
        print_table(
            ["To updated targets", "Median (ms)", "Longest", "Median CPU (ms)", "Longest CPU"],
            list_timing_rows(case),
        )


if __name__ == "__main__":
    main()
