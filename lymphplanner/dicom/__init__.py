"""Finding and reading CT series, reading and writing RTSTRUCT, sending and receiving."""
