"""The prescription and the beam numbers of an RTPLAN."""

from dataclasses import dataclass

from lymphplanner.dicom.elements import DicomFile, Elements
from lymphplanner.dicom.limits import MAX_RTPLAN_BYTES
from lymphplanner.dicom.sources import Source, SourceReader
from lymphplanner.errors import InputError
from lymphplanner.storage.documents import attribute_errors_to


@dataclass(frozen=True)
class RtPlan:
    label: str
    prescriptions_gy: tuple[float, ...]
    """The distinct values of TargetPrescriptionDose, in descending order."""
    fraction_counts: tuple[int, ...]
    """NumberOfFractionsPlanned of each fraction group; 0 where it is absent."""
    beam_numbers: frozenset[int]
    """The beams of the fraction groups, without setup beams."""


def read_rtplan(source: Source, opener: SourceReader) -> RtPlan:
    """Read the RTPLAN `source` through `opener`. Raises `InputError` if it is corrupted."""
    with attribute_errors_to(source.path):
        if source.size > MAX_RTPLAN_BYTES:
            raise InputError(f"This RTPLAN is larger than {MAX_RTPLAN_BYTES:,} bytes.")
        file = DicomFile(opener.read_bytes(source), max_bytes=MAX_RTPLAN_BYTES)
        if file.parse_error:
            raise file.parse_error
        body = file.body
        groups = list(body.iterate_items("FractionGroupSequence"))
        doses_gy = {
            round(dose_gy, 2)
            for item in body.iterate_items("DoseReferenceSequence")
            if (dose_gy := item.get_number("TargetPrescriptionDose") or 0) > 0
        }
        setup_numbers = {
            _get_integer(beam, "BeamNumber")
            for keyword in ("BeamSequence", "IonBeamSequence")
            for beam in body.iterate_items(keyword)
            if beam.get_code("TreatmentDeliveryType") == "SETUP"
        }
        return RtPlan(
            label=body.get_text("RTPlanLabel", body.get_code("SpecificCharacterSet")),
            prescriptions_gy=tuple(sorted(doses_gy, reverse=True)),
            fraction_counts=tuple(_get_integer(g, "NumberOfFractionsPlanned") for g in groups),
            beam_numbers=frozenset(
                _get_integer(beam, "ReferencedBeamNumber")
                for group in groups
                for beam in group.iterate_items("ReferencedBeamSequence")
            )
            - setup_numbers,
        )


def _get_integer(elements: Elements, keyword: str) -> int:
    return int(elements.get_number(keyword) or 0)
