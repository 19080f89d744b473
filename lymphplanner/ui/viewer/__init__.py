"""The axial, coronal and sagittal slice views, linked by one crosshair."""
