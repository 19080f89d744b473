import json

import pytest


@pytest.fixture
def run_risk(run_cli):
    """Run `risk --json`, and return its document."""

    def run_command(site, t, positive, extra_options="", side="left"):
        tumour_options = f"--site {site} --t-stage {t} --side {side}"
        command_line = f"risk --json {tumour_options} --positive {positive} {extra_options}"
        status, out, err = run_cli(command_line)
        assert status == 0, err
        return json.loads(out)

    return run_command
