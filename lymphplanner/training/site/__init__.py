"""Training on an institution's own contours: `lymphplanner train`."""
