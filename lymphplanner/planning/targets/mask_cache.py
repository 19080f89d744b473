"""Memoisation of values that derive from one mask."""

from collections.abc import Callable, Hashable
from typing import cast
from weakref import WeakKeyDictionary

from lymphplanner.imaging.mask import Mask


class MaskCache:
    """Values that are kept for the lifetime of the mask from which they were computed."""

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[Mask, dict[Hashable, object]] = WeakKeyDictionary()

    def get_value[T](self, mask: Mask, key: Hashable, compute: Callable[[Mask], T]) -> T:
        """Return `compute(mask)`, cached under `key`, which must identify all its other inputs."""
        entries = self._entries.setdefault(mask, {})
        if key not in entries:
            entries[key] = compute(mask)
        return cast(T, entries[key])
