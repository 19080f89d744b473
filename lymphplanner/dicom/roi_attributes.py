"""The attributes of an imported ROI that are not interpreted, but must reach the export.

A density override or an identification code changes what a planning system computes. They are
stored as one data set in Implicit VR Little Endian, which has the layout of a structure set with a
single ROI, without its points and image references.
"""

from collections.abc import Mapping, Sequence
from typing import Self

from lymphplanner.dicom.elements import TAGS, Elements
from lymphplanner.dicom.encoding import AttributeTree, convert_character_set, encode_tree

_REGENERATED_CONTOUR_KEYWORDS = (
    "ContourImageSequence",
    "ContourGeometricType",
    "NumberOfContourPoints",
    "ContourData",
)
type NumberMap = Mapping[tuple[str, float | None], int]
"""The exported number of each (source SOPInstanceUID, source number)."""


def encode_roi_attributes(
    structure_set: Elements,
    definition: Elements,
    contour_set: Elements,
    contours: Sequence[Elements],
    observations: Sequence[Elements],
) -> bytes:
    """Encode the items that `structure_set` has for one ROI, for `RoiAttributes.from_bytes`."""
    contour_tree = contour_set.to_tree(omit=("ContourSequence",))
    contour_items = [item.to_tree(omit=_REGENERATED_CONTOUR_KEYWORDS) for item in contours]
    if any(contour_items):
        contour_tree[TAGS["ContourSequence"]] = contour_items
    return encode_tree(
        {
            TAGS["SpecificCharacterSet"]: structure_set.get_bytes("SpecificCharacterSet"),
            TAGS["SOPInstanceUID"]: structure_set.get_bytes("SOPInstanceUID"),
            TAGS["StructureSetROISequence"]: [definition.to_tree()],
            TAGS["ROIContourSequence"]: [contour_tree],
            TAGS["RTROIObservationsSequence"]: [item.to_tree() for item in observations],
        }
    )


class RoiAttributes:
    """The items of one ROI. All are empty for an ROI that was not imported."""

    def __init__(self, data_set: Elements) -> None:
        self.character_set = data_set.get_code("SpecificCharacterSet")
        self.source_uid = data_set.get_code("SOPInstanceUID")
        self.definition = data_set.get_first_item("StructureSetROISequence")
        self.contour_set = data_set.get_first_item("ROIContourSequence")
        self.observations = list(data_set.iterate_items("RTROIObservationsSequence"))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parse `data`, which is empty or from `encode_roi_attributes`."""
        return cls(Elements.from_implicit_vr(data))

    def convert_item(self, item: Elements, character_set: str, *omit: str) -> AttributeTree:
        """Return `item` without the keywords in `omit`, with its text in `character_set`."""
        return convert_character_set(item.to_tree(omit=omit), self.character_set, character_set)

    def renumber_references(
        self, observation: AttributeTree, roi_numbers: NumberMap, observation_numbers: NumberMap
    ) -> None:
        """Update the references in `observation`, and remove those to items not exported."""
        for sequence, keyword, numbers in (
            ("RTRelatedROISequence", "ReferencedROINumber", roi_numbers),
            ("RelatedRTROIObservationsSequence", "ObservationNumber", observation_numbers),
        ):
            items = observation.pop(TAGS[sequence], [])
            renumbered = []
            for item in items if isinstance(items, list) else ():
                source_number = Elements.from_implicit_vr(encode_tree(item)).get_number(keyword)
                if number := numbers.get((self.source_uid, source_number)):
                    renumbered.append(item | {TAGS[keyword]: b"%d" % number})
            if renumbered:
                observation[TAGS[sequence]] = renumbered
