"""No socket is opened in a whole planning run. strace sees native libraries too."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.dicom import find_tool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses strace")

IN_THE_WINDOW = """
import sys
from pathlib import Path
from tests.support.scripted_user import ScriptedUser
from lymphplanner.ui import preferences
from lymphplanner.ui.application import start_application

preferences.write_preference("disclaimer_read", True)
preferences.write_preference("folders/export", sys.argv[2])
application, window = start_application(Path(sys.argv[1]))
user = ScriptedUser(window)
user.wait_until(lambda: user.case and user.case.level_masks and user.session.jobs.is_idle, 600)
user.enter_tumour()
user.click_diagram("L-II")
user.click_widget(window.top_bar.export)
user.click_dialog_button("Export")
window.session.set_case(None)
window.close()
user.wait_until_idle()
"""


@pytest.fixture(autouse=True)
def _default_environment(monkeypatch):
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "ann")  # Without a login, glibc asks its local name cache.


def trace_socket_calls(log, *arguments):
    """Every attempt is made to fail, so nothing leaves this machine even if there is one."""
    calls = "-e", "trace=socket", "-e", "inject=socket:error=EACCES", "-e", "signal=none"
    trace = find_tool("strace"), "-f", "-qq", "--seccomp-bpf", *calls, "-o", log
    subprocess.run([*trace, sys.executable, *arguments], cwd=Path(__file__).parents[2], check=True)
    return [line for line in log.read_text().splitlines() if "socket(" in line]


def test_a_socket_would_be_seen(tmp_path):
    code = "import socket, threading; threading.Thread(target=socket.socket).start()"
    assert "AF_INET" in "".join(trace_socket_calls(tmp_path / "log", "-c", code))


def test_planning_from_the_command_line(demo_directory, tmp_path):
    case = "--site", "tonsil", "--t-stage", "2", "--side", "left", "--positive", "L-II"
    line = "-m", "lymphplanner", "plan", demo_directory, *case, "-o", tmp_path
    assert trace_socket_calls(tmp_path / "log", *line) == []
    assert (tmp_path / "RS.dcm").exists() and (tmp_path / "report.pdf").exists()
    assert not list(tmp_path.rglob("deviceid")), "ONNX Runtime's telemetry was started."


def test_planning_in_the_window(demo_directory, tmp_path):
    assert trace_socket_calls(tmp_path / "log", "-c", IN_THE_WINDOW, demo_directory, tmp_path) == []
    assert {path.suffix for path in tmp_path.iterdir()} >= {".dcm", ".pdf"}
