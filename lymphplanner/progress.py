"""The progress callback of long-running jobs."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the completed fraction (0-1) and the step name. It may raise `CancelledError`."""


def ignore_progress(fraction: float, step: str) -> None:
    """Discard a progress report."""


def scale_progress(progress: Progress, start: float, end: float, title: str = "") -> Progress:
    """Return a callback that maps a subtask's fraction to the range `start`-`end` of `progress`.

    A non-empty `title` replaces the subtask's step names.
    """
    return lambda fraction, step: progress(start + (end - start) * fraction, title or step)


def report_step_changes(on_step: Callable[[str], None]) -> Progress:
    """Return a progress callback that calls `on_step` whenever the step name changes."""
    last_step = ""

    def report_progress(fraction: float, step: str) -> None:
        nonlocal last_step
        if step != last_step:
            last_step = step
            on_step(step)

    return report_progress
