"""Time every feature in the window, on the command line and from Python, beside the peers.

    python -m benchmarks.everything                        # all subjects
    python -m benchmarks.everything ct node --interface window --size usual
    python -m benchmarks.everything --directory DIR --only table

With --directory, the inputs are kept for later runs, and each measurement is appended to
results.jsonl as it is made; the table has the latest of each, so an interrupted run is usable.
Each subject, size and interface runs in its own process. Linux only; without a display, the
window runs under xvfb-run. For nnU-Net, see benchmarks.nnunet.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from benchmarks.common import CACHE, print_table
from benchmarks.everything import inputs
from benchmarks.everything.inputs import SIZES, SUBJECTS
from benchmarks.everything.meter import RESULT_PREFIX, Meter
from tests.support.environment import make_isolated_environment

INTERFACES = {
    "window": "Window",
    "command_line": "Command",
    "python_api": "Python",
    "peers": "",
}
ROOT = Path(__file__).resolve().parents[2]
CHILD_ENVIRONMENT = {"PYTHONPATH": str(ROOT), "MPLCONFIGDIR": str(CACHE / "matplotlib")}
"""Environment of all children. matplotlib's font cache is shared, as it is for a real user."""
XVFB = "xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"


def run_child(interface, subject, cpu):
    """Measure `subject` in this child process. `os._exit` skips the window's close prompt."""
    status = 0
    try:
        getattr(import_module(f"benchmarks.everything.{interface}"), f"measure_{subject}")(
            Meter(cpu)
        )
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)


def generate_measurements(interface, subject, input_directory, cpu):
    """Yield the measurements of a child process, which gets symlinks to the inputs.

    Raise `CalledProcessError` if it fails.
    """
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for path in input_directory.iterdir():
            (directory / path.name).symlink_to(path)
        line = [sys.executable, "-m", "benchmarks.everything", subject, "--child", interface]
        screen = XVFB if interface == "window" and not os.environ.get("DISPLAY") else ()
        with subprocess.Popen(
            [*screen, *line, *["--cpu"] * cpu],
            cwd=directory,
            env=os.environ | make_isolated_environment(directory / "home") | CHILD_ENVIRONMENT,
            stdout=subprocess.PIPE,
            text=True,
        ) as child:
            for output in child.stdout:
                if output.startswith(RESULT_PREFIX):
                    yield json.loads(output.removeprefix(RESULT_PREFIX))
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, line)


def format_cell(seconds, peak_mb):
    time = f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
    return f"{time}, {peak_mb:.0f} MB" if peak_mb else time


def format_rows(subject, features):
    unit, counts = SUBJECTS[subject]
    yield (
        f"**{subject}**",
        unit,
        *(f"**{count:,}**" if unit and count else "" for count in counts),
        "",
    )
    for feature, interfaces in features.items():
        for number, (interface, sizes) in enumerate(interfaces.items()):
            cells = (format_cell(*sizes[size]) if size in sizes else "" for size in SIZES)
            usual, large = (sizes.get(size) for size in SIZES[1:])
            growth = f"{large[0] / usual[0]:.1f}" if usual and large else ""
            yield "" if number else feature, interface, *cells, growth


def prepare_inputs(directory, subject, count):
    """Return the subdirectory of `directory` with the inputs, which are written if missing."""
    path = directory / f"{subject}-{count}"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=directory) as name:
            getattr(inputs, f"write_{subject}_inputs")(Path(name), count)
            Path(name).rename(path)
    return path


def measure_subject(subject, directory, options):
    """Append the measurements of `subject` to the results in `directory`. Yield each failure."""
    interfaces = [
        interface
        for interface in options.interface or INTERFACES
        if hasattr(import_module(f"benchmarks.everything.{interface}"), f"measure_{subject}")
    ]
    for size, count in zip(SIZES, SUBJECTS[subject][1], strict=True):
        if not (count and interfaces and size in (options.size or SIZES)):
            continue
        input_directory = prepare_inputs(directory, subject, count)
        for interface in interfaces if options.only != "inputs" else ():
            print(f"{subject}, {size}, {interface}", file=sys.stderr, flush=True)
            measurements = generate_measurements(interface, subject, input_directory, options.cpu)
            try:
                for feature, label, *figures in measurements:
                    record = subject, feature, label or INTERFACES[interface], size, figures
                    with get_results_path(directory, options.cpu).open("a") as file:
                        print(json.dumps(record), file=file)
                    print(f"  {feature}: {format_cell(*figures)}", file=sys.stderr, flush=True)
            except subprocess.CalledProcessError:
                yield f"{subject}, {size}, {interface}"


def get_results_path(directory, cpu):
    return directory / ("results-cpu.jsonl" if cpu else "results.jsonl")


def print_results(path, subjects):
    results = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for subject, feature, interface, size, figures in map(
        json.loads, path.read_text().splitlines()
    ):
        results[subject][feature][interface][size] = figures
    rows = [row for name in subjects if name in results for row in format_rows(name, results[name])]
    print_table(["Feature", "Through", "Small", "Usual", "Ten times", "Growth"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=", ".join(SUBJECTS))
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--interface", choices=INTERFACES, action="append")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--directory", type=Path, help="keep the inputs and results here")
    parser.add_argument("--only", choices=("inputs", "table"), help="measure nothing")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.subjects) - SUBJECTS.keys():
        parser.error(f"Unknown subject {unknown.pop()!r}.")
    if options.child:
        run_child(options.child, *options.subjects, options.cpu)
    subjects, failures = options.subjects or SUBJECTS, []
    with tempfile.TemporaryDirectory() as name:
        directory = (options.directory or Path(name)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        for subject in subjects if options.only != "table" else ():
            failures += measure_subject(subject, directory, options)
        if (results_path := get_results_path(directory, options.cpu)).exists():
            print_results(results_path, subjects)
    if failures:
        sys.exit(f"Failed: {'; '.join(failures)}.")


if __name__ == "__main__":
    main()
