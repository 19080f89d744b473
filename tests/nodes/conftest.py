from tests.support.case_fixtures import (
    default_policy,
    neck_phantom,
    run_cli,
    segmented_case,
    tonsil_case,
)

__all__ = ["default_policy", "neck_phantom", "run_cli", "segmented_case", "tonsil_case"]
