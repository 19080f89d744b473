"""Neck lymph-node levels and their occult risk on a planning CT.

The names in `__all__` are the public API. Each is imported from its module on first access, so
that `import lymphplanner` loads no third-party library.
"""

import os
from pkgutil import resolve_name
from typing import Any

__version__ = "0.2.0"

# ONNX Runtime sends telemetry unless this is set before it loads; its API switch acts too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_PUBLIC_PATHS = (
    "lymphplanner.anatomy.levels.Level",
    "lymphplanner.anatomy.levels.Side",
    "lymphplanner.anatomy.regions.parse_region",
    "lymphplanner.anatomy.tumour.Laterality",
    "lymphplanner.anatomy.tumour.Site",
    "lymphplanner.anatomy.tumour.Tumour",
    "lymphplanner.commissioning.job.evaluate_into",
    "lymphplanner.commissioning.selftest.run_selftest",
    "lymphplanner.datasets.dataset.open_dataset",
    "lymphplanner.dicom.ct.open_ct",
    "lymphplanner.dicom.loaded_image.load_image",
    "lymphplanner.dicom.rtdose.read_rtdose",
    "lymphplanner.dicom.rtstruct_reader.read_rtstruct",
    "lymphplanner.dose.dvh.compute_dvh",
    "lymphplanner.errors.InputError",
    "lymphplanner.errors.LymphPlannerError",
    "lymphplanner.errors.OutputError",
    "lymphplanner.imaging.margins.Margins",
    "lymphplanner.nodes.classifier.load_classifier",
    "lymphplanner.nodes.measurement.measure_node",
    "lymphplanner.nodes.outlining.outline_node",
    "lymphplanner.nodes.radiomics.extraction.extract_features",
    "lymphplanner.nodes.staging.parameter_sets.bundled_staging_model",
    "lymphplanner.planning.case.Case",
    "lymphplanner.planning.clinical.Clinical",
    "lymphplanner.planning.demo.write_demo",
    "lymphplanner.planning.editing.target_editor.BooleanOperation",
    "lymphplanner.planning.policy.Policy",
    "lymphplanner.planning.review.analysis.review_case",
    "lymphplanner.planning.structures.structure.Role",
    "lymphplanner.planning.suggestion.suggest",
    "lymphplanner.registration.deformable.register_deformable",
    "lymphplanner.registration.resampling.resample_image",
    "lymphplanner.registration.resampling.warp_mask",
    "lymphplanner.registration.rigid.register_rigid",
    "lymphplanner.reports.plan_report.write_report",
    "lymphplanner.risk.bundle.load_risk_model",
    "lymphplanner.risk.findings.Findings",
    "lymphplanner.segmentation.library.load_network",
    "lymphplanner.segmentation.pipeline.segment",
    "lymphplanner.workflows.replan.prepare_replan",
    "lymphplanner.workflows.review.write_review_files",
)
_PATH_BY_NAME = {path.rpartition(".")[2]: path for path in _PUBLIC_PATHS}
__all__ = sorted(_PATH_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _PATH_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_PATH_BY_NAME[name])


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
