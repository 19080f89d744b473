"""Directories of CTs with contours, the input of `evaluate` and `train`."""
