"""Creation of the Qt application and the main window, and process-wide error handling."""

import gc
import os
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lymphplanner.errors import LymphPlannerError
from lymphplanner.ui import crash_log

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from lymphplanner.ui.main_window import MainWindow

_REQUIRED_LIBRARIES_ADVICE = (
    "On Debian and Ubuntu, Qt needs: libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1"
    " libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0."
)
_HEADLESS_ADVICE = "The other commands, such as `lymphplanner plan`, need no window."
_SWITCH_INTERVAL_S = 0.001
"""The longest time for which a worker thread holds the GIL while the UI thread waits."""
_GC_INTERVAL_S = 0.1


def run_application(path: Path | None) -> int:
    """Run the event loop and return the exit status. `path` is a CT or a saved case to open."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C terminates and keeps the autosave.
    try:
        application, window = start_application(path)
    except Exception as error:
        if not isinstance(error, LymphPlannerError):
            crash_log.log_exception(error)  # A desktop launcher has no terminal for the traceback.
        raise
    exit_status = application.exec()
    window.session.jobs.shut_down()
    return exit_status


def start_application(path: Path | None) -> tuple[QApplication, MainWindow]:
    """Create and show the main window, and start opening `path`, without running the event loop.

    Raises:
        LymphPlannerError: There is no display, or Qt's libraries cannot be loaded.
    """
    application = _create_application()
    from lymphplanner.ui.main_window import MainWindow
    from lymphplanner.ui.theme import apply_theme

    apply_theme(application)
    window = MainWindow()
    _install_exception_hooks(window)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    _confine_gc_to_ui_thread(window)
    window.setGeometry(window.screen().availableGeometry())
    window.showMaximized()
    application.processEvents()
    window.start_background_tasks(path)
    return application, window


def _create_application() -> QApplication:
    displays = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        raise LymphPlannerError(
            "There is no display to open the window on.", advice=_HEADLESS_ADVICE
        )
    try:
        import_module("PySide6.QtWidgets")
    except ImportError as error:
        cause = f"Qt cannot be loaded: {error}."
        raise LymphPlannerError(
            cause, advice=f"{_REQUIRED_LIBRARIES_ADVICE} {_HEADLESS_ADVICE}"
        ) from error
    from PySide6.QtCore import QtMsgType, qInstallMessageHandler
    from PySide6.QtWidgets import QApplication

    if isinstance(existing_application := QApplication.instance(), QApplication):
        return existing_application
    messages: list[str] = []

    def handle_qt_message(message_type: QtMsgType, context: object, message: str) -> None:
        # Qt aborts the process when this handler returns from a fatal message.
        if message_type is QtMsgType.QtFatalMsg:
            cause = f"Qt cannot open the display ({messages[0].strip() if messages else message})."
            print(
                f"Error: {cause} {_REQUIRED_LIBRARIES_ADVICE} {_HEADLESS_ADVICE}",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)
        messages.append(message)

    previous = qInstallMessageHandler(handle_qt_message)
    application = QApplication(["LymphPlanner"])
    qInstallMessageHandler(previous)
    return application


def _install_exception_hooks(window: MainWindow) -> None:
    """Replace Python's exception hooks, which would print patient identifiers to the system log."""
    from lymphplanner.ui.dialogs.base import show_error

    def report_thread_error(error: BaseException | None) -> None:
        if error is not None and not isinstance(error, SystemExit):
            window.session.jobs.post_callback(lambda: show_error(window, error))

    sys.excepthook = lambda message_type, error, trace: show_error(window, error)
    threading.excepthook = lambda failure: report_thread_error(failure.exc_value)
    sys.unraisablehook = lambda failure: (
        failure.exc_value and crash_log.log_exception(failure.exc_value)
    )


def _confine_gc_to_ui_thread(window: MainWindow) -> None:
    """Run the garbage collector only in the UI thread: Qt objects must be destroyed there."""
    from pyqtgraph.util.garbage_collector import GarbageCollector

    gc.freeze()
    collector = GarbageCollector(_GC_INTERVAL_S)
    window.session.opened.connect(lambda: collector.timer.singleShot(0, window, gc.collect))
