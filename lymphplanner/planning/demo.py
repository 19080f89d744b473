"""The demo patient: a population average of public CTs, which shows no individual's anatomy."""

from pathlib import Path

from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.imaging.image_files import read_ct_image
from lymphplanner.locations import get_application_directories, get_resource_path


def write_demo(folder: Path | str, *, overwrite: bool = False) -> None:
    """Write the demo CT as DICOM to the directory `folder`, replacing existing files only with
    `overwrite`. Its UIDs are constant, so saved cases can reference it.
    """
    write_ct_series(
        folder,
        read_ct_image(get_resource_path("resources", "demo-neck.nrrd")),
        patient_name="Demo^Population average",
        patient_id="LP-DEMO",
        description="Population-average neck, not a real patient",
        uid_seed="LymphPlanner demo neck 1",
        software_version="0.1.0",  # Fixed, so that every release writes the same bytes.
        overwrite=overwrite,
    )


def get_demo_directory(name: str = "demo") -> Path:
    """Return the persistent cache directory for the demo data set `name`."""
    return get_application_directories().user_cache_path / name
