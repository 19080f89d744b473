from tests.support.case_fixtures import neck_phantom, run_cli

__all__ = ["neck_phantom", "run_cli"]
