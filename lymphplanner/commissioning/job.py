"""The evaluation job that the command line and the window share."""

from pathlib import Path

from lymphplanner.commissioning.contour_sources import ContourSource, DatasetSource, ModelSource
from lymphplanner.commissioning.evaluation import Evaluation, evaluate_dataset
from lymphplanner.commissioning.results import RESULT_FILES, write_results
from lymphplanner.datasets.dataset import Dataset
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import load_bundle_or_builtin
from lymphplanner.settings import load_settings
from lymphplanner.storage.atomic import validate_output_paths, write_directory_atomically


def evaluate_into(
    folder: Path,
    dataset: Dataset,
    tested: Dataset | Path | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Score `tested` against `dataset`, and write the tables and the report to `folder`.

    `tested` is a second dataset, a bundle directory, or None for the active model. Raise
    `OutputError` if a result file exists and `overwrite` is false, and `InputError` if no scan can
    be scored.
    """
    validate_output_paths(*(folder / name for name in RESULT_FILES), overwrite=overwrite)
    with write_directory_atomically(folder):  # Fail early if the directory is not writable.
        pass
    source: ContourSource
    if isinstance(tested, Dataset):
        tested.check_has_levels()
        source = DatasetSource(tested)
    else:
        bundle_directory = tested or load_settings().network
        source = ModelSource(load_bundle_or_builtin(bundle_directory))
    evaluation = evaluate_dataset(dataset, source, progress)
    progress(1.0, "Writing the report")
    write_results(evaluation, folder, overwrite=overwrite)
    return evaluation
