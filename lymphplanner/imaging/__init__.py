"""Grids, images and masks in patient (LPS) coordinates."""
