"""Conversion of nnU-Net v1 and v2 results into model bundles, without importing nnU-Net."""
