"""Uniform access to the attributes of a single-frame image and of one frame of an enhanced one."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.valuerep import DT

from lymphplanner.dicom.elements import TAGS


class FrameAttributes:
    """Looks an attribute up in the frame's functional groups, then in `dataset`, then in its
    radiopharmaceutical item. A value that is absent or malformed is empty or None.
    """

    def __init__(self, dataset: Dataset, frame_index: int = 0) -> None:
        per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
        groups = [
            *per_frame[frame_index : frame_index + 1],
            *dataset.get("SharedFunctionalGroupsSequence", []),
        ]
        self.is_enhanced = bool(per_frame)
        self._scopes: list[Dataset] = [
            *(item for group in groups for item in _iterate_macros(group)),
            dataset,
            *dataset.get("RadiopharmaceuticalInformationSequence", [])[:1],
        ]

    def get_value(self, attribute: str | int) -> Any:
        """Return pydicom's value of `attribute`, a keyword or a tag, or None."""
        tag = TAGS[attribute] if isinstance(attribute, str) else attribute
        try:
            return next((scope[tag].value for scope in self._scopes if tag in scope), None)
        except ValueError, TypeError, OverflowError:
            return None

    def get_text(self, attribute: str | int) -> str:
        """Return the value of `attribute` in upper case, with a backslash between several."""
        value = self.get_value(attribute)
        if isinstance(value, bytes):  # A private attribute in Implicit VR.
            value = value.decode("latin-1")
        parts = value if isinstance(value, MultiValue | list) else [value]
        return "\\".join(str(part) for part in parts if part is not None).strip(" \0").upper()

    def get_numbers(self, attribute: str | int) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, self.get_text(attribute).split("\\")))
        except ValueError:
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def get_number(self, attribute: str | int) -> float | None:
        return next(iter(self.get_numbers(attribute)), None)

    def get_datetime(self, attribute: str | int, time_keyword: str = "") -> datetime | None:
        """Return the DT `attribute`, or the DA `attribute` joined with the TM `time_keyword`."""
        text = self.get_text(attribute)
        if time_keyword:
            text = (text or "19000101") + self.get_text(time_keyword).replace(":", "")
        try:
            return DT(text) if len(text) >= len("YYYYMMDDHHMM") else None
        except ValueError:
            return None


def _iterate_macros(group: Dataset) -> Iterator[Dataset]:
    """Yield the first item of each standard functional group macro in `group`."""
    for element in group:
        if element.VR == "SQ" and element.value and not element.is_private:
            yield element.value[0]
