"""The self-test's SUV check: a PET series whose answer follows from mental arithmetic."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.loaded_image import load_image
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image import Unit

BECQUEREL_PER_SUV = 2500
"""400 MBq, of which one half remains at the scan, in 80 kg."""
RESCALE_SLOPE = 2.5


def make_pet_attributes() -> dict[str, object]:
    """Return the DICOM attributes of a PET in which a stored value of 1000 is SUV 1."""
    tracer = Dataset()
    tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = 400_000_000, 6600
    tracer.RadiopharmaceuticalStartTime = "230000"
    return {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "Units": "BQML",
        "RescaleType": "US",
        "RescaleSlope": RESCALE_SLOPE,
        "CorrectedImage": ["ATTN", "DECY"],
        "DecayCorrection": "START",
        "PatientWeight": 80,
        **dict.fromkeys(("SeriesDate", "AcquisitionDate"), "20000102"),
        **dict.fromkeys(("SeriesTime", "AcquisitionTime"), "005000"),
        "RadiopharmaceuticalInformationSequence": [tracer],
    }


def check_suv(directory: Path) -> str:
    """Write and read the series in `directory`; return a summary, or raise `InputError`."""
    expected = np.ones((3, 4, 6))
    expected[1, 1, 4] = 4
    stored = (expected * BECQUEREL_PER_SUV / RESCALE_SLOPE).astype(np.int16)
    volume = CtImage(Grid.from_origin((0, 0, 0), (4, 4, 4), (6, 4, 3)), stored)
    attributes = make_pet_attributes()
    write_ct_series(directory / "pet", volume, position="FFS", attributes=attributes)
    loaded = load_image(directory / "pet")
    if loaded.suv_error or not np.allclose(loaded.image.values, expected, rtol=1e-4):
        raise InputError(f"The SUVs are not 1 and 4, each in its voxel. {loaded.suv_error}".strip())
    write_ct_series(
        directory / "no weight", volume, attributes=attributes | {"PatientWeight": None}
    )
    if load_image(directory / "no weight").image.unit is Unit.SUV_BODY_WEIGHT:
        raise InputError("A PET without PatientWeight was given SUVs.")
    return (
        "400 MBq in 80 kg, one half-life later and across midnight: 2,500 and 10,000 Bq/ml are "
        "SUV 1 and 4.\nWithout the weight, no SUV is given."
    )
