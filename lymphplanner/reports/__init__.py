"""Reports, plots and the neck diagram, with no display needed."""
