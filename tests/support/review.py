"""Structure sets, doses and plans for reviews of the box phantom."""

import numpy as np
from pydicom import Dataset, uid

from lymphplanner.anatomy.levels import Level
from lymphplanner.commissioning.dvh_check import build_dose_dataset
from lymphplanner.dicom.identity import build_file_meta
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.imaging.mask import Mask

PLAN_UID = "1.2.3.4"


def make_item(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def make_uniform_dose(points_lps):
    return np.full(points_lps.shape[:-1], 57.0)


def write_dose(path, ct, compute_dose_gy=make_uniform_dose, geometry=None, **attributes):
    """Write an RTDOSE that covers the box phantom `ct`. `attributes` replace the defaults."""
    default_geometry = {
        "origin_lps": (-60, -70, 0),
        "offsets_mm": [3 * index for index in range(45)],
        "shape": (56, 70),
    }
    dataset = build_dose_dataset(compute_dose_gy, **default_geometry | (geometry or {}))
    dataset.update(
        {
            "PatientID": ct.patient.id,
            "FrameOfReferenceUID": ct.frame_of_reference_uid,
            "ReferencedRTPlanSequence": [make_item(ReferencedSOPInstanceUID=PLAN_UID)],
            **attributes,
        }
    )
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_plan(path, prescriptions_gy=(70,), beam_numbers=(1, 2), instance_uid=PLAN_UID):
    beams = [make_item(ReferencedBeamNumber=number) for number in (*beam_numbers, 9)]
    dataset = make_item(
        SOPClassUID=uid.RTPlanStorage,
        SOPInstanceUID=instance_uid,
        RTPlanLabel="Neck",
        DoseReferenceSequence=[make_item(TargetPrescriptionDose=gy) for gy in prescriptions_gy],
        FractionGroupSequence=[
            make_item(NumberOfFractionsPlanned=35, ReferencedBeamSequence=beams)
        ],
        BeamSequence=[make_item(BeamNumber=9, TreatmentDeliveryType="SETUP")],
    )
    dataset.file_meta = build_file_meta(uid.RTPlanStorage, instance_uid, uid.ExplicitVRLittleEndian)
    dataset.save_as(path, enforce_file_format=True)
    return path


def make_ctv(phantom, levels, name="CTV_56", without=None):
    """Return an ROI of the `phantom`'s `levels`, minus the mask or the level named `without`."""
    masks = phantom.segmentation.levels
    mask = Mask.from_union(phantom.grid, (masks[level] for level in levels))
    if without is not None:
        mask -= masks[Level.parse(without)] if isinstance(without, str) else without
    return Roi(name, mask, kind=RoiKind.CTV)
