"""Accuracy evaluation on an institution's patients, and the self-test of an installation."""
