"""Peer review: CTVs and a dose from any source, against the levels and risks of a case."""
