"""The application in a subprocess."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lymphplanner.ui import crash_log
from lymphplanner.workflows.autosave import get_autosave_directory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses X11 and POSIX signals")

EDIT_THEN_RAISE_SCRIPT = """
import sys
from pathlib import Path
from PySide6.QtCore import QTimer
from tests.support.scripted_user import ScriptedUser
from lymphplanner.workflows.autosave import get_autosave_directory
from lymphplanner.ui.application import start_application

application, window = start_application(Path(sys.argv[1]))
user = ScriptedUser(window)
user.wait_until_idle()
user.click_diagram("R-III")
QTimer.singleShot(0, lambda: {}[user.case.ct.patient.name])
user.wait_until(lambda: any(get_autosave_directory().glob("*/*.lymphcase")))
print(user.find_dialog().heading.text(), flush=True)
application.exec()
"""
CLOSE_IMMEDIATELY_SCRIPT = """
import sys
from PySide6.QtCore import QTimer
from lymphplanner.cli.main import main
from lymphplanner.ui.main_window import MainWindow

def start(window, path):
    print(*sorted({"scipy", "pydicom", "matplotlib", "onnxruntime"} & sys.modules.keys()))
    QTimer.singleShot(0, window.close)

MainWindow.start_background_tasks = start
main([])
"""


def start_python(*arguments, **variables):
    root, pipe = Path(__file__).parents[2], subprocess.PIPE
    command, environment = [sys.executable, *map(str, arguments)], os.environ | variables
    return subprocess.Popen(command, cwd=root, env=environment, stdout=pipe, stderr=pipe, text=True)


def test_autosave_is_recoverable_after_exception_and_sigkill(user_with_plan, tmp_path):
    user_with_plan.case.save(tmp_path / "case.lymphcase")
    user_with_plan.press_keys("Ctrl+W")
    with start_python("-c", EDIT_THEN_RAISE_SCRIPT, tmp_path / "case.lymphcase") as process:
        heading = process.stdout.readline()
        process.send_signal(signal.SIGKILL)
        assert "Something went wrong" in heading, process.stderr.read()
    log = crash_log.get_log_path().read_text()
    assert "KeyError" in log and "Test" not in log and "Patient" not in log

    user_with_plan.window.start_background_tasks(None)
    user_with_plan.wait_until_idle()
    (notice,) = user_with_plan.window.notices.by_key.values()
    user_with_plan.click_widget(notice.buttons["Recover"])
    assert sorted(map(str, user_with_plan.case.clinical.positive_levels)) == ["L-II", "R-III"]
    assert user_with_plan.window.isWindowModified()
    assert len(list(get_autosave_directory().glob("*/*.lymphcase"))) == 1


def test_startup_defers_heavy_imports_and_process_exits_on_close(scripted_user):
    process = start_python("-c", CLOSE_IMMEDIATELY_SCRIPT)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, output.strip()) == (0, ""), errors


@pytest.mark.parametrize(
    ("platform", "expected_text"), [("", "no display"), ("no-such-platform", "libxcb-cursor0")]
)
def test_missing_display_prints_error_without_traceback(platform, expected_text):
    process = start_python(
        "-m", "lymphplanner", QT_QPA_PLATFORM=platform, DISPLAY="", WAYLAND_DISPLAY=""
    )
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 1 and expected_text in errors and "Traceback" not in errors
