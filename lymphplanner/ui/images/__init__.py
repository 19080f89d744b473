"""Further images in the window: their display, their registration and findings from a PET."""
