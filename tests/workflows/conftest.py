from tests.support.case_fixtures import (
    default_policy,
    neck_phantom,
    run_cli,
    segmented_case,
    tonsil_case,
)
from tests.support.edited_case import edited_case, external_rtstruct

__all__ = [
    "default_policy",
    "edited_case",
    "external_rtstruct",
    "neck_phantom",
    "run_cli",
    "segmented_case",
    "tonsil_case",
]
