"""The panels to the left and right of the slice views."""
