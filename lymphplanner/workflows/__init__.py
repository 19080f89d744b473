"""Jobs that span layers, shared by the command line and the window."""
