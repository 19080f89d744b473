"""The main job from an installed package: outside the checkout, and with no torch."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
WITHOUT_TORCH = """
import sys
sys.path[:0] = sys.argv[1:3]
sys.modules["torch"] = sys.modules["onnx"] = None
import lymphplanner
assert lymphplanner.__file__.startswith(sys.argv[1])
from lymphplanner.cli.main import main
main(sys.argv[3:])
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_plans_the_demo_patient(tmp_path, source):
    def run_python(*arguments):
        environment = {**os.environ, "PYTHONPATH": ""}
        subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=tmp_path, env=environment, check=True
        )

    offline = "--no-deps", "--no-build-isolation", "--no-index", "--quiet"
    if source == "wheel":
        run_python("-m", "pip", "wheel", *offline, CHECKOUT)
        [package] = tmp_path.glob("*.whl")
    elif (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    run_python("-m", "pip", "install", *offline, "--target", "site", package)

    command = "-S", "-c", WITHOUT_TORCH, tmp_path / "site", sysconfig.get_path("purelib")
    run_python(*command, "demo", "--write", "ct")
    case = "--site", "tonsil", "--t-stage", "2", "--side", "left", "--positive", "L-II"
    run_python(*command, "plan", "ct", *case, "-o", "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "RS.dcm",
        "plan.json",
        "plan.lymphcase",
        "report.pdf",
    }
    assert "L-II" in json.loads((tmp_path / "out" / "plan.json").read_text())["levels"]
