"""The public scans and their model-labelled outlines, from which the bundled models are trained."""
