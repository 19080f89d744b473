"""The window's speed and memory on a real 512 x 512 x 130 CT, with every level visible.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.window [--patients 20] [--cpu]

Each time runs from the input event until the window has painted. The window runs in a subprocess,
so that its import time is included. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, Qt, QTimer

from benchmarks.common import print_table, run_python
from lymphplanner.anatomy.levels import Level
from lymphplanner.ui.application import start_application
from tests.support.environment import make_isolated_environment
from tests.support.scripted_user import LEFT, ScriptedUser

STARTUP_SCRIPT = """
import os, lymphplanner.cli.main, lymphplanner.cli.window
from lymphplanner.ui.application import start_application
from lymphplanner.ui.main_window import MainWindow
MainWindow.start_background_tasks = lambda *_: os._exit(0)
start_application(None)
"""
"""Exits after the first paint of the window."""
STATISTICS = {"median": np.median, "95th percentile": partial(np.percentile, q=95), "longest": max}
WARM_UP_PATIENT_COUNT = 3
"""Memory is compared from this patient on, when every library has been loaded."""


def measure_startup(cpu):
    """Return the median time (s) and peak memory (MB) of three starts. `cpu` selects CPU time."""
    wall_s, cpu_s, peak_mb = np.median([run_python("-c", STARTUP_SCRIPT) for _ in range(3)], axis=0)
    return cpu_s if cpu else wall_s, peak_mb


def get_resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


class WindowBenchmark:
    def __init__(self, application, user, clock=time.perf_counter):
        self.application, self.user, self.clock, self.rows = application, user, clock, []

    def record_timing(self, name, seconds, statistic="median"):
        formatted_time = f"{1000 * STATISTICS[statistic](seconds):.1f} ({statistic})"
        self.rows.append((name, formatted_time, f"{1000 * max(seconds):.1f}", len(seconds)))

    def time_action(self, action, until=None):
        start_s = self.clock()
        action()
        if until:
            self.user.wait_until(until)
        for _ in range(2):  # The first pass schedules the repaint; the second performs it.
            self.application.processEvents()
        return self.clock() - start_s

    @contextmanager
    def measure_stalls(self, step_name):
        timestamps = [self.clock()]
        timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: timestamps.append(self.clock()))
        timer.start()
        yield
        timer.stop()
        gaps = np.diff([*timestamps, self.clock()])
        self.record_timing(step_name, [gaps.sum()])
        self.record_timing(f"{step_name}: event-loop stall", gaps, "longest")

    def measure_opening(self, directory):
        user = self.user
        first = self.time_action(lambda: user.drop_path(directory, wait=False), lambda: user.case)
        self.record_timing("First slice, from dropping the folder", [first])
        with self.measure_stalls("Draw the levels"):
            user.wait_until_idle()

    def time_click(self, widget, position=None):
        """Return the times (s) from a click until the window has repainted, and until it has
        repainted with the updated targets.
        """
        session, start_s, start_thread_s = self.user.session, self.clock(), time.thread_time()
        before = session.derived
        first_s = self.time_action(lambda: self.user.click_widget(widget, position, wait=False))
        if self.clock is time.process_time:  # On a busy machine, leave out the worker threads.
            first_s = time.thread_time() - start_thread_s
        self.time_action(lambda: None, lambda: session.derived is not before)
        total_s = self.clock() - start_s
        self.user.wait_until_idle()
        return first_s, total_s

    def measure_clicks(self):
        user, window = self.user, self.user.window
        user.enter_tumour(side="Right")
        user.click_diagram("R-II")
        chips = 2 * [chip for k, chip in window.combinations.chips.items() if str(k) != "R-II"]
        repaint_times_s, target_times_s = zip(*map(self.time_click, chips), strict=True)
        self.record_timing("A tick, to the repainted window", repaint_times_s)
        self.record_timing("A tick, to updated targets", target_times_s, "95th percentile")
        diagram = window.findings.diagram
        for suffix, is_hovered, is_on_slice in (
            ("", True, True),
            (", with a move to the level's slice", True, False),
            (", without a preceding mouse move", False, True),
        ):
            times_s = []
            for name in 2 * ["R-Ib", "R-III", "R-IVa", "R-Va", "L-II", "L-III"]:
                level = Level.parse(name)
                position = diagram.get_label_position(level).toPoint()
                shown_level = level if is_on_slice else Level.parse("L-VIIb")
                user.session.activate_structure(shown_level.roi_name, reveal=True)
                if is_hovered:
                    user.hover_widget(diagram, position)
                user.wait_until_idle()
                times_s.append(self.time_click(diagram, position)[0])
            self.record_timing(f"A click, to risks and combinations{suffix}", times_s)

    def measure_slice_change(self, name):
        user = self.user
        boxes = [mask.box[0] for mask in user.case.level_masks.values() if not mask.is_empty]
        low, high = min(box.start for box in boxes), max(box.stop for box in boxes)
        user.scroll_wheel(user.axial, low - user.axial.slice_index)
        user.wait_until_idle()
        steps = [1] * (high - low) + [-1] * (high - low)
        slices = [
            self.time_action(lambda step=step: user.scroll_wheel(user.axial, step))
            for step in steps
        ]
        self.record_timing(name, slices, "95th percentile")

    def measure_viewing(self):
        user = self.user
        self.measure_slice_change("Slice change")
        user.click_structure("LN_Neck_II_R")
        user.press_keys("B")
        centre = user.axial.to_px(tuple(user.case.structures["LN_Neck_II_R"].mask.centroid_lps))
        path = [centre + QPointF(np.cos(t), np.sin(t)) * 6 * t for t in np.linspace(0, 12, 200)]
        user.drag_mouse(user.axial, path[:1], release=False)
        moves = [
            self.time_action(lambda position=position: user.move_mouse(user.axial, position, LEFT))
            for position in path
        ]
        self.record_timing("Brush move", moves, "95th percentile")
        user.release_mouse(user.axial, path[-1])

    def measure_writing(self, directory):
        user = self.user
        user.trigger_command("Export…")
        user.type_text(user.find_dialog().directory_field, str(directory))
        with self.measure_stalls("Export and report"):
            user.click_dialog_button("Export")
        user.case.path = directory / "case.lymphcase"
        with self.measure_stalls("Save"):
            user.trigger_command("Save")
        assert {path.suffix for path in directory.iterdir()} == {".dcm", ".pdf", ".lymphcase"}

    def measure_memory(self, directory, count):
        user, sizes_mb = self.user, []
        for _ in range(count):
            user.drop_path(directory)
            if user.find_dialog():
                user.click_dialog_button("Discard")
            user.enter_tumour()
            user.click_diagram("L-II")
            assert user.session.derived.targets
            sizes_mb.append(get_resident_mb())
        return sizes_mb


def run_benchmark(directory, patients, cpu):
    application, window = start_application(None)
    sys.excepthook = sys.__excepthook__
    benchmark = WindowBenchmark(
        application, ScriptedUser(window), time.process_time if cpu else time.perf_counter
    )
    benchmark.user.wait_until_idle()
    benchmark.record_timing("Window up, from starting Python", measure_startup(cpu)[:1])
    benchmark.measure_opening(directory)
    benchmark.measure_clicks()
    benchmark.measure_viewing()
    benchmark.measure_writing(Path(os.environ["XDG_DATA_HOME"]) / "export")
    scale = window.devicePixelRatioF()
    print(f"{application.platformName()}, {window.width()} x {window.height()}, scale {scale:g}\n")
    print_table(["Step", "Time (ms)", "Longest (ms)", "Samples"], benchmark.rows)
    if sizes_mb := benchmark.measure_memory(directory, patients):
        print_table(["Patient", *range(1, patients + 1)], [["MB", *map(round, sizes_mb)]])
    if len(sizes_mb) > WARM_UP_PATIENT_COUNT:
        slope = np.polyfit(
            range(WARM_UP_PATIENT_COUNT, patients + 1), sizes_mb[WARM_UP_PATIENT_COUNT - 1 :], 1
        )[0]
        print(
            f"Resident memory changes by {slope:+.1f} MB a patient,"
            f" from patient {WARM_UP_PATIENT_COUNT} on."
        )
    window.session.set_case(None)
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=20)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        run_benchmark(arguments.inside, arguments.patients, arguments.cpu)
        return
    from benchmarks.public_scans import PUBLIC_SCANS

    directory = PUBLIC_SCANS.extract_archive("0522c0002")
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "benchmarks.window", *sys.argv[1:], "--inside", directory]
        subprocess.run(command, env=os.environ | make_isolated_environment(Path(name)), check=True)


if __name__ == "__main__":
    main()
