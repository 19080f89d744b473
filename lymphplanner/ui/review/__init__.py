"""The peer review mode of the open case."""
