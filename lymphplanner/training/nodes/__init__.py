"""Training of node classifiers, and refitting of the bundled staging parameters."""
