"""Image registration, and the propagation of masks through its transforms."""
