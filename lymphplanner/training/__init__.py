"""Training and import of models. This is the only package that imports torch."""
