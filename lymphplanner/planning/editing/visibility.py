"""Visibility of structures and targets, which is saved with a case but is not undoable."""

from lymphplanner.planning.undo.changes import Change, ChangeNotifier


class Visibility:
    """The names of the hidden structures and targets. Changes are published through `notifier`."""

    def __init__(self, notifier: ChangeNotifier) -> None:
        self.hidden: frozenset[str] = frozenset()
        self._notifier = notifier

    def is_visible(self, name: str) -> bool:
        return name not in self.hidden

    def set_visible(self, name: str, visible: bool) -> None:
        """Show or hide the structure or target `name`."""
        if visible != self.is_visible(name):
            self.hidden ^= {name}
            self._notifier.notify_listeners(Change.VISIBILITY)
