"""Peer review of clinicians' CTVs: the alarms on the unaltered ones, and the detection of cuts.

`python -m benchmarks.review [PATIENT ...]` also writes each review to the cache directory.
HN-CHUM-017 is for reporting only: no tolerance may be set on it.
"""

import pickle
import sys
import tarfile
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from benchmarks.common import CACHE, DATA, print_table
from lymphplanner import Case, Site, open_ct, read_rtdose, review_case, write_review_files
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.review.ctv_selection import propose_ctvs
from lymphplanner.segmentation.bundle import load_bundle_or_builtin
from lymphplanner.workflows.structure_import import import_structure_set

CUT_LENGTH_MM, SHIFT_MM = 15, 3


@dataclass(frozen=True)
class Patient:
    """No archive states the site or the T category, so both are assumed from the GTV."""

    archive: str
    ct_pattern: str
    structures_pattern: str
    site: str
    t_category: int
    positive: str | None = None
    """By default, what the GTVs propose."""
    further_ctvs: tuple[str, ...] = ()
    dose_archive: str | None = None


PATIENTS = {
    "0522c0002": Patient(
        "neck-ct/0522c0002.tar.xz",
        "0522c0002",
        "0522c0002/RTStructures.dcm",
        "base of tongue",
        4,
        dose_archive="clinical/0522c0002-dose.tar.bz2",
    ),
    # No ROI that is named as a CTV contains this patient's GTVs, so the PTV that does stands in.
    "HN-CHUM-001": Patient(
        "neck-ct/HN-CHUM-001.tar.xz",
        "*/*TomoTherapy*",
        "*/*TomoTherapy*",
        "base of tongue",
        3,
        positive="R-II",
        further_ctvs=("PTV 1",),
    ),
    "HN-CHUM-017": Patient("clinical/HN-CHUM-017.tar.bz2", "*/ct", "*/rs", "tonsil", 2),
}


def extract_archive(archive):
    """Extract `archive`, a path in the data directory, once. Return its directory."""
    directory = CACHE / "review" / (DATA / archive).name.partition(".")[0]
    if not directory.is_dir():
        with tarfile.open(DATA / archive) as file:
            file.extractall(directory, filter="data")
    return directory


def find_paths(name):
    """Return the CT, structure set and dose (or None) paths of the patient `name`."""
    patient = PATIENTS[name]
    directory = extract_archive(patient.archive)
    ct_path = next(directory.glob(patient.ct_pattern))
    dose_path = patient.dose_archive and next(extract_archive(patient.dose_archive).rglob("*.dcm"))
    return ct_path, next(directory.glob(patient.structures_pattern)), dose_path


def load_case(name):
    """Return the case of `name` and its dose. The segmentation is cached by the model's hash."""
    patient, (ct_path, structures_path, dose_path) = PATIENTS[name], find_paths(name)
    case = Case(open_ct(ct_path))
    import_structure_set(case, structures_path, {}, lambda _: None)
    sha256 = load_bundle_or_builtin(case.policy.network).manifest.sha256
    path = CACHE / "review" / f"{name}-{sha256[:12]}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(case.predict_segmentation()))
    case.editor.accept_segmentation(pickle.loads(path.read_bytes()))
    case.confirm_proposal(Site.parse(patient.site), patient.t_category)
    if patient.positive:
        case.set_positive(patient.positive)
    return case, dose_path and read_rtdose(dose_path, case.ct)


def select_end(mask, length_mm, is_cranial):
    """Return the slices of `mask` within `length_mm` of its cranial or caudal end."""
    z_mm, edges_mm = mask.grid.z_mm[mask.box[0]], mask.grid.slab_edges_mm
    end_mm = edges_mm[mask.box[0].stop if is_cranial else mask.box[0].start]
    is_near = np.abs(z_mm - end_mm) <= length_mm + 1e-3
    return Mask.from_array(mask.grid, mask.voxels & is_near[:, None, None], mask.box)


def list_cuts(mask):
    """Yield the kind and the mask of each cut of the level `mask`.

    A shifted cut stands for a level that somebody else outlined.
    """
    dx, dy = (max(1, round(SHIFT_MM / spacing)) for spacing in mask.grid.spacing_xy_mm)
    for shift_y, shift_x in ((0, 0), (dy, 0), (-dy, 0), (0, dx), (0, -dx)):
        z, y, x = mask.box
        box = (
            z,
            slice(y.start + shift_y, y.stop + shift_y),
            slice(x.start + shift_x, x.stop + shift_x),
        )
        shifted = Mask.from_array(mask.grid, mask.voxels, box)
        suffix = f", shifted {SHIFT_MM} mm" * bool(shift_y or shift_x)
        yield f"level removed{suffix}", shifted
        for is_cranial in (True, False):
            yield f"level shortened{suffix}", select_end(shifted, CUT_LENGTH_MM, is_cranial)


def measure_cuts(case, review):
    """Return, by kind of cut, each cut's name and whether it raised a new alarm."""
    union = Mask.from_union(case.grid, (ctv.mask for ctv in review.ctvs))
    name = case.add_structure("Altered", mask=union)
    baseline = {alarm.subject for alarm in review_case(case, {name: None}).alarms}

    def find_new_alarms(cut):
        case.replace_masks({name: union - cut})
        return {alarm.subject for alarm in review_case(case, {name: None}).alarms} - baseline

    results = defaultdict(list)
    for level, measured in review.levels.items():
        if measured.is_required and measured.is_covered:
            for kind, cut in list_cuts(measured.mask):
                results[kind].append((str(level), str(level) in find_new_alarms(cut)))
    midline_mm = Mask.from_union(case.grid, case.level_masks.values()).centroid_lps[0]
    for side, is_side in (("L", case.grid.x_mm > midline_mm), ("R", case.grid.x_mm <= midline_mm)):
        half = Mask.from_array(case.grid, union.voxels & is_side[union.box[2]], union.box)
        for end, is_cranial in (("cranial", True), ("caudal", False)):
            is_found = bool(find_new_alarms(select_end(half, CUT_LENGTH_MM, is_cranial)))
            results["one side's CTV end shortened"].append((f"{side} {end}", is_found))
    return results


def main():
    for name in sys.argv[1:] or PATIENTS:
        case, dose = load_case(name)
        ctvs = propose_ctvs(case.snapshot()) | dict.fromkeys(PATIENTS[name].further_ctvs)
        review = review_case(case, ctvs, dose)
        write_review_files(review, CACHE / "review" / f"{name}-review", overwrite=True)
        print(f"{name}: {'; '.join(case.clinical.format_summary())}. CTVs: {ctvs}")
        print(f"{len(review.alarms)} alarms on the unaltered CTVs")
        print(*(f"- {finding.message}" for finding in review.findings), "", sep="\n")
        rows = [
            (
                kind,
                f"{sum(is_found for _, is_found in cuts)} of {len(cuts)}",
                ", ".join(subject for subject, is_found in cuts if not is_found),
            )
            for kind, cuts in measure_cuts(case, review).items()
        ]
        print_table(("Cut", "Found", "Not found"), rows)


if __name__ == "__main__":
    main()
