"""Level selection from the protocol, the findings and the user's overrides. Uses no image."""
