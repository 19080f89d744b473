"""Child Python processes that a test steps through by their standard streams."""

import inspect
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def start_process(function, *arguments):
    """Call the module-level `function` in a child process, with `arguments` as strings.

    The child pauses at `input()`, and is killed on exit if it is still running.
    """
    module = f"runpy.run_path({inspect.getfile(function)!r})"
    script = f"import runpy, sys; {module}[{function.__name__!r}](*sys.argv[1:])"
    command = [sys.executable, "-u", "-c", script, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_line(process):
    """Return the next line of stdout, or fail with stderr if the process has exited."""
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line.strip()


def resume_process(process):
    process.stdin.write("\n")
    process.stdin.flush()


def run_concurrently(processes):
    """Wait until each process prints a line, resume all at once, and return their stdout."""
    for process in processes:
        read_line(process)
    for process in processes:
        resume_process(process)
    outputs = [process.communicate(timeout=120) for process in processes]
    assert [stderr for _, stderr in outputs] == [""] * len(processes)
    return [stdout.strip() for stdout, _ in outputs]
