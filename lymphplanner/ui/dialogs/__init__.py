"""Dialogs. None runs a nested event loop."""
