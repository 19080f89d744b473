"""Time the planning steps on a real 512 x 512 x 130 CT, and the `risk` and `plan` commands."""

import tempfile
import time
from functools import reduce
from pathlib import Path

import numpy as np

from benchmarks.common import print_table, run_command
from benchmarks.public_scans import PUBLIC_SCANS
from lymphplanner.anatomy.levels import PREDICTED_LEVELS
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.dicom.ct import open_ct
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.planning.case import Case
from lymphplanner.planning.editing.slices import (
    clear_slice,
    interpolate_slices,
    list_nonempty_slices,
    smooth_slices,
)
from lymphplanner.reports.plan_report import write_report
from lymphplanner.risk.findings import Status

PATIENT = ["--site", "tonsil", "--t-stage", "2", "--side", "right", "--positive", "R-II"]


def measure_command(*arguments):
    wall_s, cpu_s, peak_mb = np.median([run_command(*arguments) for _ in range(3)], axis=0)
    peak = f", peak {peak_mb:.0f} MB"
    name = f"`lymphplanner {arguments[0]}`{peak}"
    return name, f"{1000 * wall_s:.0f}", "", f"{1000 * cpu_s:.0f}"


def measure_step(name, step, inputs):
    times = []
    for argument in inputs:
        start = time.perf_counter(), time.process_time()
        step(argument)
        times.append(np.subtract((time.perf_counter(), time.process_time()), start) * 1000)
    wall_ms, cpu_ms = np.transpose(times)
    percentile_95 = f"{np.percentile(wall_ms, 95):.1f}" if len(times) > 1 else ""
    return name, f"{np.median(wall_ms):.1f}", percentile_95, f"{np.median(cpu_ms):.1f}"


def generate_steps(case, output_directory):
    """Yield each step's name, function and inputs. Run each before requesting the next."""
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.RIGHT))

    def toggle_finding(level):
        case.mark(
            level, Status.NEGATIVE if level in case.clinical.positive_levels else Status.POSITIVE
        )
        return case.selected, case.residual

    def toggle_level_override(level):
        case.tick(level, level not in case.selected, "benchmark")
        return case.targets

    def expand_level(level):
        case.replace_masks({level.roi_name: apply_margin(case.level_masks[level], 1)})
        return case.targets

    once, level_ii = range(1), case.structures["LN_Neck_II_R"].mask
    yield "A click, to risks and combinations", toggle_finding, PREDICTED_LEVELS * 4
    case.set_positive("R-II")
    yield "Preparing the targets, once", lambda _: case.snapshot().prepare_targets(), once
    yield "A tick, to updated targets", toggle_level_override, PREDICTED_LEVELS * 2
    yield "An edit, to updated targets", expand_level, sorted(case.selected)
    yield "Smooth a level", smooth_slices, [level_ii]
    gapped = reduce(clear_slice, list_nonempty_slices(level_ii)[1:-1:2], level_ii)
    yield "Interpolate every other slice", interpolate_slices, [gapped]
    yield "Checks", lambda _: case.checks(), range(3)
    yield "Export with read-back", lambda _: case.export(output_directory / "RS.dcm"), once
    yield "Report", lambda _: write_report(output_directory / "report.pdf", case), once
    yield "Save", lambda _: case.save(output_directory / "case.lymphcase"), range(3)
    yield "Reopen, with the CT", lambda _: Case.open(output_directory / "case.lymphcase"), once


def main():
    directory = PUBLIC_SCANS.extract_archive("0522c0002")
    case = Case(open_ct(directory))
    case.segment()
    with tempfile.TemporaryDirectory() as name:
        output_directory = Path(name)
        rows = [
            measure_command("risk", *PATIENT, "--json"),
            measure_command(
                "plan", directory, *PATIENT, "-o", output_directory / "plan", "--overwrite"
            ),
            *(measure_step(*step) for step in generate_steps(case, output_directory)),
        ]
    print_table(["Step", "Median (ms)", "95th percentile (ms)", "CPU (ms)"], rows)


if __name__ == "__main__":
    main()
