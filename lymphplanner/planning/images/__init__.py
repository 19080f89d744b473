"""The secondary images of a case: their registration, and the findings from a PET."""
