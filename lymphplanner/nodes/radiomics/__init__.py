"""The 1,409 radiomic features of a node, with the names and definitions of pyradiomics."""
