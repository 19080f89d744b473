"""Tests and their subprocesses use temporary directories, never the developer's own."""

import subprocess
import sys
from pathlib import Path

from lymphplanner.locations import get_application_directories
from lymphplanner.settings import get_settings_path


def test_application_directories_are_inside_the_isolated_home(isolated_home):
    kinds = "site_config", "user_config", "user_state", "user_data", "user_cache", "user_log"
    paths = [getattr(get_application_directories(), f"{kind}_path") for kind in kinds] + [
        get_settings_path()
    ]
    assert [path for path in paths if not path.is_relative_to(isolated_home)] == []


def test_subprocess_inherits_the_isolated_home(isolated_home):
    script = "from lymphplanner.settings import get_settings_path; print(get_settings_path())"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert Path(output.strip()).is_relative_to(isolated_home)
