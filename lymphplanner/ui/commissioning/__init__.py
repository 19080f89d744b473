"""The menu and dialogs for model evaluation, sign-off and the self-test."""
