"""A cache of suggestions by the value of their inputs."""

from collections import deque

from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.suggestion import build_suggestion

_CAPACITY = 4


class SuggestionCache:
    """Holds the most recent suggestions of one case, for undo and for prefetching. Thread-safe."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Clinical, Policy, Suggestion]] = deque(maxlen=_CAPACITY)

    def get_suggestion(self, clinical: Clinical, policy: Policy) -> Suggestion:
        """Return `build_suggestion(clinical, policy)`, computing it unless it is cached."""
        for cached_clinical, cached_policy, suggestion in self._entries.copy():
            if cached_policy is policy and cached_clinical == clinical:
                return suggestion
        suggestion = build_suggestion(clinical, policy)
        self._entries.append((clinical, policy, suggestion))
        return suggestion
