"""The case: clinical findings, level selection, structures, targets, checks and case files."""
