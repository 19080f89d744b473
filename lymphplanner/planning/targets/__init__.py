"""Target volumes (CTVs and PTVs) and the analysis of GTVs."""
