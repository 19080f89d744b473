"""Save a trained node classifier together with the report of its held-out evaluation."""

from pathlib import Path

from lymphplanner.nodes.classifier_schema import WEIGHTS_FILE
from lymphplanner.nodes.training_result import TrainingResult
from lymphplanner.reports.node_training import REPORT_FILE_NAMES, write_training_report
from lymphplanner.storage.bundles import MANIFEST_FILE
from lymphplanner.storage.results import stage_results

RESULT_FILE_NAMES = (MANIFEST_FILE, WEIGHTS_FILE, *REPORT_FILE_NAMES)


def save_training_result(
    output_directory: Path, result: TrainingResult, *, overwrite: bool = False
) -> None:
    """Atomically write the classifier bundle and the report of `result` to `output_directory`.

    Raises `OutputError` if writing fails, or if a file exists and `overwrite` is false.
    """
    with stage_results(output_directory, RESULT_FILE_NAMES, overwrite=overwrite) as directory:
        result.classifier.write_bundle(directory)
        write_training_report(directory, result)
