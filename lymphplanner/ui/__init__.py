"""The Qt user interface. It displays a case and converts input events to case commands."""
