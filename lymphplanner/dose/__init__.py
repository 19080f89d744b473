"""Dose distributions, and estimates of the dose that a set of targets implies."""
