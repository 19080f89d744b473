"""Validation of a case before export."""
