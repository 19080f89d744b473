"""Time `lymphplanner send` against dcmtk's storescu, with storescp on the loopback interface.

python -m benchmarks.send [SLICES]

Each figure is the median of three alternating runs. storescp discards the files.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import print_table
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.network import send_files
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.settings import SETTINGS_VARIABLE, Settings, save_settings
from tests.support.dicom import find_tool, run_storescp


def measure_transfer(directory, send):
    """Return the wall and CPU seconds of `send(directory, peer)`, without the receiver's CPU."""
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, {SETTINGS_VARIABLE: f"{name}/settings.toml"}),
        run_storescp(Path(name, "received"), "--ignore", timeout_s=300) as peer,
    ):
        save_settings(Settings(peers=(peer,)))
        start, cpu_start = time.perf_counter(), sum(os.times()[:4])
        send(directory, peer)
        return time.perf_counter() - start, sum(os.times()[:4]) - cpu_start


def run_sender(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def main(slice_count=1500):
    senders = {
        "`send_files`, as in the window": lambda path, peer: send_files([path], peer),
        "`send`": lambda path, _: run_sender(sys.executable, "-m", "lymphplanner", "send", path),
        "storescu": lambda path, peer: run_sender(
            find_tool("storescu"), "+sd", peer.host, peer.port, path
        ),
    }
    grid = Grid.from_origin((0, 0, 0), (1, 1, 1), (512, 512, slice_count))
    plane = np.random.default_rng(0).integers(-1000, 1000, (512, 512), np.int16)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        write_ct_series(Path(name, "ct"), CtImage(grid, np.broadcast_to(plane, grid.shape_zyx)))
        # Without TCP_NODELAY, dcmtk waits for a delayed ACK after each slice.
        with mock.patch.dict(os.environ, TCP_NODELAY="1"):
            runs = [
                [measure_transfer(Path(name, "ct"), send) for send in senders.values()]
                for _ in range(3)
            ]
    for sender, times in zip(senders, zip(*runs, strict=True), strict=True):
        rows.append([sender, *(f"{statistics.median(t):.2f}" for t in zip(*times, strict=True))])
    print_table(["Sender", "Wall, s", "Sender's CPU, s"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
