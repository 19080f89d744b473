"""State transactions: undo stack, audit trail and change notification."""
