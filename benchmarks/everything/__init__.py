"""Every feature, timed in the window, on the command line and from Python."""
