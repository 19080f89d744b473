"""Data directories, table output and subprocess measurement for the benchmarks."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs

DATA = Path(
    os.environ.get("LYMPHPLANNER_DATA", Path(__file__).resolve().parents[2] / "shared/data")
)
CACHE = Path(
    os.environ.get("LYMPHPLANNER_CACHE", platformdirs.user_cache_dir("lymphplanner-build"))
)


def print_table(header, rows):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


# A child inherits its parent's peak RSS, so a small intermediate process launches the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
child = subprocess.run(sys.argv[1:], capture_output=True, text=True)
if child.returncode:
    sys.exit(child.stderr or child.stdout)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run_python(*arguments):
    """Run Python, and return its wall seconds, CPU seconds and peak megabytes."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, *arguments]
    return tuple(map(float, subprocess.check_output(list(map(str, line))).split()))


def run_command(*arguments, program="lymphplanner"):
    """Run the module `program` with `arguments`. Return the same values as `run_python`."""
    return run_python("-m", program, *arguments)
