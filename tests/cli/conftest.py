from tests.support.case_fixtures import command, neck

__all__ = ["command", "neck"]
