"""Stacks of levels that share a compartment and are separated only by axial planes."""

from lymphplanner.anatomy.levels import Level, Side

LEVEL_STACKS = tuple(
    tuple(Level(name, side) for name in names)
    for side in Side
    for names in (("IVb", "IVa", "III", "II", "VIIb"), ("Vc", "Vb", "Va"))
)
"""Each stack is ordered from caudal to cranial."""
