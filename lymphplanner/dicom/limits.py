"""Input size limits, as stated in docs/dicom.md. `MAX_VOXELS` also limits an image."""

MAX_FILES = 200_000
MAX_SLICES = 4_000
MAX_MATRIX = 2_048
MAX_FILE_BYTES = 2_300_000_000
"""A multi-frame file of the maximum image size."""
MAX_SLICE_BYTES = 64_000_000
MAX_HEADER_BYTES = 64_000_000
MAX_RECEIVED_BYTES = 600_000_000
"""One C-STORE object, which is buffered in memory."""
MAX_UNPACKED_BYTES = 20_000_000_000
MAX_ELEMENTS = 1_000_000
"""Attributes in one image header, or in one sequence of a structure set."""
MAX_NESTING = 32
MAX_POSITION_MM = 50_000.0

MAX_RTSTRUCT_BYTES = 400_000_000
MAX_ROIS = 1_000
MAX_CONTOURS = 100_000
MAX_POINTS = 10_000_000
MAX_MASK_VOXELS = 2_000_000_000
"""The bounding boxes of all ROIs of one structure set, on the CT's grid."""

MAX_RTDOSE_BYTES = 1_100_000_000
MAX_DOSE_VOXELS = 270_000_000
"""1,000 frames of 512 x 512."""
MAX_DOSE_GY = 1_000
MAX_RTPLAN_BYTES = 100_000_000
