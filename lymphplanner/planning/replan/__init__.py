"""Propagation of a case to a new CT of the same patient."""
