"""Rebuild the bundled risk model: `python -m lymphplanner.training.risk_model LYDATA OUTPUT`."""

from pathlib import Path

import typer

from lymphplanner.risk.variants import BUNDLED_VARIANT
from lymphplanner.workflows.risk_fitting import fit_cohorts


def rebuild_risk_model(lydata_directory: Path, output_directory: Path) -> None:
    """Fit `BUNDLED_VARIANT` to the tables in `lydata_directory`, replacing `output_directory`."""
    report = fit_cohorts(
        [lydata_directory],
        output_directory,
        variant=BUNDLED_VARIANT,
        name="lyDATA",
        plots=False,
        overwrite=True,
    )
    print(report.format_text())


if __name__ == "__main__":
    typer.run(rebuild_risk_model)
