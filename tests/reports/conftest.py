from tests.support.case_fixtures import default_policy, neck_phantom, segmented_case, tonsil_case

__all__ = ["default_policy", "neck_phantom", "segmented_case", "tonsil_case"]
