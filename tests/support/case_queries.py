"""Queries on a case that several test modules use."""

from lymphplanner.planning.checks.check import Severity


def get_target_masks(case):
    return {target.name: target.mask for target in case.targets}


def is_subset(inner, outer):
    return (inner - outer).is_empty


def join_check_messages(case, severity=Severity.WARNING):
    return " ".join(check.message for check in case.checks() if check.severity is severity)
