"""This program's implementation identifiers in DICOM files and associations."""

from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID, generate_uid

from lymphplanner import __version__

PRODUCT = "LymphPlanner"
IMPLEMENTATION_UID = UID("2.25.256505068072255394153887058932578107300")


def _format_implementation_version(software_version: str) -> str:
    return f"LYMPHPL_{software_version}"[:16]


IMPLEMENTATION_VERSION = _format_implementation_version(__version__)


def create_uid() -> UID:
    """Return a UID derived from a random UUID, which needs no registered root."""
    return generate_uid(prefix=None)


def build_file_meta(
    sop_class: str, sop_instance: str, syntax: str, software_version: str = __version__
) -> FileMetaDataset:
    """Return file meta information for the UIDs `sop_class`, `sop_instance` and `syntax`."""
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = UID(sop_class)
    meta.MediaStorageSOPInstanceUID = UID(sop_instance)
    meta.TransferSyntaxUID = UID(syntax)
    meta.ImplementationClassUID = IMPLEMENTATION_UID
    meta.ImplementationVersionName = _format_implementation_version(software_version)
    return meta
