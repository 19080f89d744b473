"""Metadata of the public lyDATA cohorts: attribution and per-cohort column corrections."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from lymphplanner.risk.cohort import RECORDED

LICENCE = "CC BY-SA 4.0"

_AUTHORS = {
    "2021-USZ": ("Ludwig, Hoffmann, Pouymayou et al.", 5833835),
    "2021-CLB": ("Bauwens, Baltres, Fiani et al.", 10204085),
    "2023-CLB": ("Barbatei, Zrounba, Grégoire", 10210361),
    "2023-ISB": ("Werlen, Elicin, Dettmer, Giger, Schubert", 10210423),
    "2025-HVH": ("Benavente", 14976454),
    "2025-KSA": ("Sütsch, Stieb, Bührer et al.", 18231357),
    "2025-UKF": ("Rühle, Schäfer", 16963000),
    "2025-UMCG": ("Looman, van Zon-Meijer, Langendijk", 16962870),
    "2025-USZ": ("Looman, Ludwig, Pérez Haas, Balermpas, Unkelbach", 16962705),
}
"""Authors and Zenodo record number, keyed by the prefix of the cohort's patient ids."""
_ID = re.compile(rf"({'|'.join(_AUTHORS)})-\d+")


class Correction(NamedTuple):
    source: str
    replacement: str | None
    """The source name to use instead, or None to discard the source."""
    note: str


CORRECTIONS = {
    "2025-KSA": Correction(
        "imaging", RECORDED, "The one column mixes scans and surgery: it is not imaging."
    ),
    "2021-USZ": Correction(
        "pathology", None, "Zurich's pathology is left out: most appears to be per specimen."
    ),
}
"""The defects that the cohorts' cells cannot reveal. `cohort_defects` detects the others."""


UNRELIABLE_P16_POSITIVES = ("2023-ISB",)
"""The cohorts whose table records an unknown HPV status as positive."""


def parse_cohort_name(patient_id: str) -> str:
    """Return the lyDATA cohort name that prefixes `patient_id`, or "" if there is none."""
    match = _ID.fullmatch(patient_id.upper())
    return match[1] if match else ""


def format_attribution(series: Iterable[str]) -> str:
    """Return the licence attribution for a model derived from the lyDATA cohorts in `series`."""
    cohorts = "; ".join(
        f"{name}: {_AUTHORS[name][0]} (doi:10.5281/zenodo.{_AUTHORS[name][1]})"
        for name in sorted(set(series))
    )
    return (
        f"Derived from lyDATA (R. Ludwig, doi:10.5281/zenodo.5833835), {LICENCE}. {cohorts}."
        " Changes: findings were merged per level and reduced to the parameters of a model."
    )
