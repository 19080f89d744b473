"""Atomic writes, file locks and versioned documents."""
