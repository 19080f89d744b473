"""The Nodes menu and its dialogs: single nodes, dissection counts and the staging score."""
