"""Patient-level split of a dataset into training, held-out and test scans."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from lymphplanner.datasets.scans import Scan
from lymphplanner.errors import InputError


@dataclass(frozen=True)
class Split:
    """Three groups of scans with no patient in common."""

    training: tuple[Scan, ...]
    held_out: tuple[Scan, ...]
    """Monitored during the run, and scored after it."""
    test: tuple[Scan, ...]
    """Only scored after the run."""


def split_by_patient(scans: Sequence[Scan], held_out_fraction: float, seed: int) -> Split:
    """Hold out `held_out_fraction` of the patients, chosen by `seed`.

    A patient with any scan in a test set is a test patient. Raise `InputError` if too few remain.
    """
    test_patients = {scan.patient for scan in scans if scan.is_test}
    patients = sorted(
        {scan.patient for scan in scans if not scan.error_message} - test_patients,
        key=lambda patient: hashlib.sha256(f"{seed} {patient}".encode()).digest(),
    )
    if not patients:
        raise InputError("There is no usable scan outside the test sets.")
    if held_out_fraction and len(patients) == 1:
        raise InputError(
            "All scans are of one patient, so none can be held out.",
            advice="Use --hold-out 0, or name the patients in cases.csv if they only share an ID.",
        )
    count = min(max(round(held_out_fraction * len(patients)), 1), len(patients) - 1)
    held_out_patients = set(patients[:count] if held_out_fraction else ())
    return Split(
        tuple(scan for scan in scans if scan.patient not in test_patients | held_out_patients),
        tuple(scan for scan in scans if scan.patient in held_out_patients),
        tuple(scan for scan in scans if scan.patient in test_patients),
    )
