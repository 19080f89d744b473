"""Reference results of the bundled models on the demo patient, for the self-test.

After changing a bundled model, the protocol, the presets or the segmentation code, regenerate them
with `python -m lymphplanner.commissioning.reference_results`.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.dicom.ct import open_ct
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.case import Case
from lymphplanner.planning.demo import write_demo
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.sign_off import hash_components
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import load_bundle
from lymphplanner.settings import Settings
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema

VOLUME_RELATIVE_TOLERANCE, VOLUME_TOLERANCE_CC, CENTROID_TOLERANCE_MM, RISK_TOLERANCE = (
    0.02,
    0.2,
    1.0,
    0.001,
)
"""A volume's tolerance is the sum of its relative and its absolute tolerance."""
Json = dict[str, Any]


class StoredGeometry(Schema, frozen=True):
    cc: float
    centre_mm: tuple[float, float, float]


class StoredResults(Schema, frozen=True):
    hashes: dict[str, str]
    structures: dict[str, StoredGeometry]
    risks: dict[str, float]
    selected: tuple[str, ...]


RESULTS_FORMAT = JsonFormat(schema=StoredResults, noun="self-test reference", tag=None)


def get_reference_path() -> Path:
    return get_resource_path("resources", "selftest.json")


def read_reference_results() -> Json:
    return RESULTS_FORMAT.read_file(get_reference_path()).model_dump(mode="json")


def compute_bundled_hashes() -> dict[str, str]:
    """Load every bundled model, verify it against its manifest, and return the SHA-256 by
    component.
    """
    hashes = {part: item.sha256 for part, item in hash_components(Policy.load(Settings())).items()}
    for part, directory in (("level network", "levels"), ("neck locator", "locator")):
        hashes[part] = load_bundle(get_resource_path("models", directory)).manifest.sha256
    del hashes["program"], hashes["thresholds"]
    return hashes


def plan_demo_case(directory: Path, progress: Progress = ignore_progress) -> Case:
    """Write the demo CT to `directory`, and plan a left T2 tonsil with L-II positive, by default
    settings.
    """
    write_demo(directory)
    case = Case(open_ct(directory), Policy.load(Settings()))
    case.segment(progress=progress)
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT))
    case.set_positive("L-II")
    return case


def summarise_case(case: Case) -> Json:
    """Return the volumes, centroids, risks and selected levels of `case`."""
    assessment = case.suggestion and case.suggestion.assessment
    assert assessment
    masks = {level.roi_name: mask for level, mask in case.level_masks.items()}
    masks |= {target.name: target.mask for target in case.targets}
    return {
        "structures": {
            name: {"cc": round(mask.volume_cc, 2), "centre_mm": mask.centroid_lps.round(2).tolist()}
            for name, mask in masks.items()
            if not mask.is_empty
        },
        "risks": {str(k): round(e.risk, 5) for k in PREDICTED_LEVELS if (e := assessment.level(k))},
        "selected": [str(level) for level in sorted(case.selected)],
    }


def find_differences(actual: Json, stored: Json) -> Iterator[str]:
    """Yield a message for each value in `actual` that differs from `stored` beyond its
    tolerance.
    """
    for kind in ("structures", "risks", "selected"):
        if mismatched := sorted(set(actual[kind]) ^ set(stored[kind])):
            yield f"The {kind} differ in {', '.join(mismatched)}."
    for name in sorted(actual["structures"].keys() & stored["structures"].keys()):
        actual_values, expected_values = actual["structures"][name], stored["structures"][name]
        if (
            not abs(actual_values["cc"] - expected_values["cc"])
            <= VOLUME_RELATIVE_TOLERANCE * expected_values["cc"] + VOLUME_TOLERANCE_CC
        ):
            yield f"{name} measures {actual_values['cc']} cc, not {expected_values['cc']} cc."
        distance_mm = np.linalg.norm(
            np.subtract(actual_values["centre_mm"], expected_values["centre_mm"])
        )
        if not distance_mm <= CENTROID_TOLERANCE_MM:
            yield f"{name} lies {distance_mm:.1f} mm from its expected position."
    for name in sorted(actual["risks"].keys() & stored["risks"].keys()):
        if not abs(actual["risks"][name] - stored["risks"][name]) <= RISK_TOLERANCE:
            yield f"The risk of {name} is {actual['risks'][name]}, not {stored['risks'][name]}."


def main() -> None:
    with TemporaryDirectory() as directory:
        results = summarise_case(plan_demo_case(Path(directory)))
    content = StoredResults(hashes=compute_bundled_hashes(), **results)
    with write_file_atomically(get_reference_path()) as staged:
        staged.write_bytes(RESULTS_FORMAT.encode_document(content))
    print(get_reference_path())


if __name__ == "__main__":
    main()
