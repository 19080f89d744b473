"""Inference with a model bundle on a CT, post-processing and quality control."""
