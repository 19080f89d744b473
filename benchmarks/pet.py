"""A slice change with a PET overlay, and the PET's proposals beside the clinician's nodal GTV.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.pet [--cpu]

The scan is HN-CHUM-017. A time runs from the wheel event until the window has painted.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_table
from benchmarks.public_scans import PUBLIC_SCANS
from benchmarks.window import WindowBenchmark
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.structures.level_overlap import find_overlapping_levels
from lymphplanner.ui.application import start_application
from tests.support.environment import make_isolated_environment
from tests.support.scripted_user import ScriptedUser


def print_proposals(case, directory):
    analysis = case.images.get_pet(case.images.names[0]).analyse_uptake()
    rois = read_rtstruct(next((directory / "rs").iterdir()), case.ct)
    nodes = next(roi.mask for roi in rois if roi.name == "GTVn")
    expected_levels = find_overlapping_levels(nodes, case.level_masks)
    print(f"GTVn: {nodes.volume_cc:.1f} cc in {format_levels(expected_levels)}")
    print(f"Proposed: {format_levels(analysis.proposed_levels)}\n")
    rows = [
        (
            f"{spot.suv_max:.1f}",
            format_levels(spot.levels),
            f"{spot.mask.volume_cc:.1f}",
            f"{(spot.mask & nodes).volume_cc:.1f}",
            spot.doubt,
        )
        for spot in analysis.hot_spots
    ]
    print_table(["SUVmax", "Levels", "Volume (cc)", "In GTVn (cc)", "Doubt"], rows)


def run_benchmark(directory, clock):
    application, window = start_application(None)
    sys.excepthook = sys.__excepthook__
    user = ScriptedUser(window)
    benchmark = WindowBenchmark(application, user, clock)
    user.drop_path(directory / "ct")
    user.enter_tumour(side="Right")
    user.click_diagram("R-II")
    window.images.add_path(directory / "pet")
    user.wait_until_idle()
    for text, button in window.images.bar.modes.buttons.items():
        user.click_widget(button)
        benchmark.measure_slice_change(text)
    print_table(["PET", "Slice change (ms)", "Longest (ms)", "Samples"], benchmark.rows)
    print_proposals(user.case, directory)
    window.session.set_case(None)
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    directory = PUBLIC_SCANS.extract_archive("HN-CHUM-017") / "HN-CHUM-017"
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(make_isolated_environment(Path(name)))
        run_benchmark(directory, clock)


if __name__ == "__main__":
    main()
