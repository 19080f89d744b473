"""The complete analysis of a dissection table: both estimators and the survival comparison."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lymphplanner.errors import InputError
from lymphplanner.nodes.staging.model import Method, StagingModel

if TYPE_CHECKING:
    from lymphplanner.nodes.staging.survival import SurvivalComparison
    from lymphplanner.nodes.staging.yield_check import YieldCheck


@dataclass(frozen=True, eq=False)
class StagingAnalysis:
    """The staging models fitted to one cohort."""

    model: StagingModel
    """The fit by `method`."""
    method: Method
    threshold: float
    """The risk (0-1) at which required node counts are reported."""
    fits: dict[Method, StagingModel | str]
    """Each estimator's fit, or its error message if it failed."""
    yield_check: YieldCheck
    survival: list[SurvivalComparison]
    notes: tuple[str, ...]

    @classmethod
    def from_table(cls, path: Path, threshold: float, method: Method) -> Self:
        """Fit the published and the zero-truncated estimator to the CSV or xlsx file at `path`.

        Raises `InputError` if the table is invalid or the fit by `method` fails.
        """
        # Deferred, since scoring one patient must not import scipy.
        from lymphplanner.nodes.staging.cohort import read_dissections
        from lymphplanner.nodes.staging.fitting import fit_staging_model
        from lymphplanner.nodes.staging.survival import compare_quartiles
        from lymphplanner.nodes.staging.yield_check import check_yield

        cohort = read_dissections(path)
        try:
            model = fit_staging_model(cohort, path.stem, method=method)
        except InputError as error:
            raise InputError(error.cause, path=path, advice=error.advice) from error
        fits: dict[Method, StagingModel | str] = {method: model}
        for other in set(Method) - {method}:
            try:
                fits[other] = fit_staging_model(cohort, f"{path.stem}, {other}", method=other)
            except InputError as error:
                fits[other] = error.cause
        survival, notes = compare_quartiles(model, cohort), cohort.notes
        if cohort.time is not None and not survival:
            notes += ("Too few node-negative patients have follow-up to compare their survival.",)
        return cls(
            model, method, threshold, fits, check_yield(model.spread, cohort), survival, notes
        )
