"""Builds the offline packages for Linux and Windows. `sh installer/build` runs it."""
