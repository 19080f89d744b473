"""Report a step's time and peak memory to the parent process as one line of JSON."""

import json
import re
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

RESULT_PREFIX = "measured: "


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")


class Meter:
    def __init__(self, cpu):
        self.cpu = cpu
        self.clock = time.process_time if cpu else time.perf_counter

    def report_measurement(self, feature, seconds, peak_mb=None, interface=None):
        """Print a measurement. `peak_mb` defaults to the peak RSS since the last reset."""
        if peak_mb is None:
            status = Path("/proc/self/status").read_text()
            peak_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        print(RESULT_PREFIX + json.dumps([feature, interface, float(seconds), peak_mb]), flush=True)
        reset_peak_memory()

    @contextmanager
    def measure_once(self, feature, interface=None):
        reset_peak_memory()
        start_time = self.clock()
        yield
        self.report_measurement(feature, self.clock() - start_time, interface=interface)

    def measure_median(self, feature, step, inputs, interface=None):
        seconds = []
        for each in inputs:
            start_time = self.clock()
            step(each)
            seconds.append(self.clock() - start_time)
        self.report_measurement(feature, np.median(seconds), interface=interface)
