"""Controllers that connect menu commands to dialogs, background jobs and case commands."""
