"""Anatomical definitions: sides, lymph-node levels, organs and tumour sites."""
