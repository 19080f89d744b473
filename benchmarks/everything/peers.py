"""Timings of peer libraries on the same inputs. Requires the `peers` extra."""

from importlib.util import find_spec
from pathlib import Path

_MAX_RT_UTILS_SLICES = 500
"""rt-utils takes minutes for more slices."""


def measure_start(meter):
    from benchmarks import risk_speed

    for job in (
        (risk_speed.benchmark_likelihood, risk_speed.benchmark_risks) if find_spec("lymph") else ()
    ):
        feature, peer_ms, own_ms, *_ = job()
        meter.report_measurement(feature, float(own_ms) / 1000, 0, "Python")
        meter.report_measurement(feature, float(peer_ms) / 1000, 0, "lymph-model")


def measure_ct(meter):
    from benchmarks.dicom import read_with_simpleitk, write_with_rt_utils
    from lymphplanner.dicom.ct import open_ct
    from lymphplanner.dicom.rtstruct_reader import read_rtstruct

    with meter.measure_once("Read the CT", "SimpleITK"):
        slices = read_with_simpleitk(Path("ct")).GetDepth()
    if find_spec("rt_utils") and slices <= _MAX_RT_UTILS_SLICES:
        rois = read_rtstruct(Path("old.dcm"), open_ct("ct")).rois
        wall_s, cpu_s = write_with_rt_utils(Path("ct"), rois, Path("new.dcm"))
        meter.report_measurement(
            "Write 20 ROIs", cpu_s if meter.cpu else wall_s, interface="rt-utils"
        )


def measure_node(meter):
    from benchmarks.nodes import time_pyradiomics
    from lymphplanner.dicom.loaded_ct import load_ct
    from lymphplanner.nodes.radiomics.settings import DEFAULT_SETTINGS
    from lymphplanner.planning.node_files import read_nodes

    scan = load_ct(Path("arterial"))
    [node] = read_nodes(Path("mask.nii.gz"), scan)
    if seconds := time_pyradiomics(scan.volume, node.mask, DEFAULT_SETTINGS):
        meter.report_measurement("1,409 features", seconds, 0, "pyradiomics")
