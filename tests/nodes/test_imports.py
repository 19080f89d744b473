"""Commands on a table of features must not pay for the imaging libraries."""

import subprocess
import sys


def test_node_workflow_does_not_import_imaging_libraries():
    names = "lymphplanner.workflows.node_analysis, lymphplanner.cli.nodes"
    script = f"import sys, {names}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "lymphplanner.planning.node_files" in modules
    assert not {"scipy", "SimpleITK", "pydicom", "skimage"} & set(modules)
