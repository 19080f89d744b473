"""The self-test of an installation, and its dated record."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from lymphplanner import __version__
from lymphplanner.errors import CancelledError, InputError, LymphPlannerError
from lymphplanner.locations import get_application_directories
from lymphplanner.progress import Progress, ignore_progress, scale_progress
from lymphplanner.storage.atomic import write_file_atomically

_LIBRARIES = ("numpy", "scipy", "onnxruntime", "pydicom", "imagecodecs", "SimpleITK", "typst")
_POSITIONS = ("HFS", "FFS", "HFP", "FFP")


@dataclass(frozen=True)
class CheckResult:
    title: str
    passed: bool
    text: str


@dataclass(frozen=True)
class SelftestRecord:
    started: datetime
    outcomes: tuple[CheckResult, ...]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def __str__(self) -> str:
        versions = {
            distribution.name.casefold(): distribution.version
            for distribution in metadata.distributions()
            if distribution.name
        }
        libraries = (f"{name} {versions.get(name.casefold(), '?')}" for name in _LIBRARIES)
        lines = [
            f"LymphPlanner {__version__} self-test: {'PASSED' if self.passed else 'FAILED'}",
            f"Date: {self.started:%Y-%m-%d %H:%M:%S %z}",
            f"Computer: {platform.node()}, {platform.system()} {platform.release()}",
            f"Python {platform.python_version()}, {', '.join(libraries)}",
        ]
        for outcome in self.outcomes:
            lines += ["", f"{'Passed' if outcome.passed else 'FAILED'}: {outcome.title}"]
            lines += [f"  {line}" for line in outcome.text.splitlines()]
        return "\n".join([*lines, ""])

    def write_file(self, directory: Path | None = None) -> Path:
        """Write a new timestamped file in `directory`, by default the user's data directory; return
        its path.
        """
        directory = directory or get_application_directories().user_data_path / "selftests"
        path = directory / f"selftest-{self.started:%Y-%m-%d-%H%M%S}.txt"
        with write_file_atomically(path, overwrite=False) as staged:
            staged.write_text(str(self), encoding="utf-8")
        return path


def run_selftest(progress: Progress = ignore_progress) -> SelftestRecord:
    """Run every check and return their record. A check that raises is recorded as failed.

    Each check imports its own dependencies, so a broken library fails only the checks that use it.
    """
    started, outcomes = datetime.now().astimezone(), []
    for index, (title, check) in enumerate(CHECKS.items()):
        start, end = index / len(CHECKS), (index + 1) / len(CHECKS)
        report = scale_progress(progress, start, end, f"Checking: {title}")
        report(0, "")
        with TemporaryDirectory(prefix="lymphplanner-", ignore_cleanup_errors=True) as directory:
            try:
                outcomes.append(CheckResult(title, True, check(Path(directory), report)))
            except CancelledError:
                raise
            except LymphPlannerError as error:
                outcomes.append(CheckResult(title, False, str(error)))
            except Exception as error:  # A broken installation can fail in any way.
                outcomes.append(CheckResult(title, False, f"{type(error).__name__}: {error}"))
    return SelftestRecord(started, tuple(outcomes))


def _raise_on_faults(faults: list[str]) -> None:
    if faults:
        raise InputError("\n".join(faults))


def _check_model_hashes(directory: Path, progress: Progress) -> str:
    from lymphplanner.commissioning.reference_results import (
        compute_bundled_hashes,
        read_reference_results,
    )

    actual, stored = compute_bundled_hashes(), read_reference_results()["hashes"]
    changed = [part for part in actual if actual[part] != stored.get(part)]
    _raise_on_faults([f"Not as released: {part} ({actual[part]})." for part in changed])
    return "\n".join(f"{sha256}  {part}" for part, sha256 in actual.items())


def _check_settings(directory: Path, progress: Progress) -> str:
    from lymphplanner.planning.policy import Policy
    from lymphplanner.planning.sign_off import standing

    status = standing(Policy.load())
    _raise_on_faults([status.read_error] if status.read_error else [])
    lines = (f"{item.sha256[:12]}  {part}: {item.name}" for part, item in status.items.items())
    return "\n".join([*lines, str(status)])


def _check_demo_results(directory: Path, progress: Progress) -> str:
    from lymphplanner.commissioning import reference_results
    from lymphplanner.reports.plan_report import write_report

    stored = reference_results.read_reference_results()
    case = reference_results.plan_demo_case(directory / "ct", progress)
    actual = reference_results.summarise_case(case)
    _raise_on_faults(list(reference_results.find_differences(actual, stored)))
    case.export(directory / "RS.dcm")
    write_report(directory / "report.pdf", case)
    return (
        f"{len(actual['structures'])} structures agree within "
        f"{100 * reference_results.VOLUME_RELATIVE_TOLERANCE:g} % + "
        f"{reference_results.VOLUME_TOLERANCE_CC:g} cc and "
        f"{reference_results.CENTROID_TOLERANCE_MM:g} mm, and {len(actual['risks'])} risks "
        f"within {100 * reference_results.RISK_TOLERANCE:g} points.\nThe same levels "
        "were selected. The structure set "
        "was exported and read back, and the report was typeset."
    )


def _check_transfer_syntaxes(directory: Path, progress: Progress) -> str:
    from pydicom.uid import UID

    from lymphplanner.commissioning.transfer_syntaxes import (
        LOSSY_TOLERANCES,
        measure_round_trip_error,
    )
    from lymphplanner.dicom.pixels import SYNTAXES

    lines, faults = [], []
    for syntax in map(UID, SYNTAXES):
        try:
            max_error = measure_round_trip_error(syntax, directory / syntax)
        except (InputError, ImportError, RuntimeError) as error:
            faults.append(f"{syntax.name}: {error}")
            continue
        lines.append(f"{syntax.name}: {f'off by at most {max_error:g}' if max_error else 'exact'}")
        if max_error > LOSSY_TOLERANCES.get(syntax, 0):
            faults.append(lines[-1])
    _raise_on_faults(faults)
    return "\n".join(lines)


def _check_phantom(directory: Path, progress: Progress) -> str:
    import numpy as np

    from lymphplanner.dicom.ct import open_ct
    from lymphplanner.dicom.phantom import STRUCTURE_SET_FILE, write_phantom
    from lymphplanner.dicom.rtstruct_reader import read_rtstruct

    faults = []
    for index, position in enumerate(_POSITIONS):
        progress(index / len(_POSITIONS), "")
        phantom_directory = directory / position
        phantom = write_phantom(
            phantom_directory,
            position=position,
            reverse_files=index % 2 == 1,
            spacing_xy_mm=(1.5, 2.0),
        )
        ct = open_ct(phantom_directory)
        corner_indices = [(0, 0, 0), phantom.volume.grid.shape_zyx]
        has_same_geometry = np.allclose(
            ct.volume.grid.to_lps(corner_indices),
            phantom.volume.grid.to_lps(corner_indices),
            atol=0.01,
        )
        if not (has_same_geometry and np.array_equal(ct.volume.hu, phantom.volume.hu)):
            faults.append(f"{position}: the CT came back changed.")
        read = {
            roi.name: roi.mask.to_array()
            for roi in read_rtstruct(phantom_directory / STRUCTURE_SET_FILE, ct)
        }
        for roi in phantom.rois:
            if not np.array_equal(read.get(roi.name, ()), roi.mask.to_array()):
                faults.append(f"{position}: {roi.name} came back changed.")
    _raise_on_faults(faults)
    return (
        f"The CT and its {len(phantom.rois)} structures came back voxel for voxel, "
        "each on its side, "
        f"in {', '.join(_POSITIONS)}."
    )


def _check_suv(directory: Path, progress: Progress) -> str:
    from lymphplanner.commissioning.suv_check import check_suv

    return check_suv(directory)


def _check_dvh(directory: Path, progress: Progress) -> str:
    from lymphplanner.commissioning.dvh_check import check_dvh

    return check_dvh(directory)


def _check_registration(directory: Path, progress: Progress) -> str:
    from lymphplanner.commissioning.registration_check import check_registration

    return check_registration()


CHECKS: dict[str, Callable[[Path, Progress], str]] = {
    "the hashes of the bundled models": _check_model_hashes,
    "this site's settings and models": _check_settings,
    "the demo patient against stored results": _check_demo_results,
    "each compression": _check_transfer_syntaxes,
    "the one-sided phantom, written and read": _check_phantom,
    "SUV against a known answer": _check_suv,
    "a dose-volume histogram against its analytic answer": _check_dvh,
    "a rigid registration against a known motion": _check_registration,
}
"""Each check takes an empty directory, and returns a summary or raises an exception."""
