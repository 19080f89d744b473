"""NIfTI and NRRD files with chosen headers, written without the product's writer."""

import nibabel
import numpy as np
from scipy.spatial.transform import Rotation


def make_affine(spacing=(2, 3, 4), origin=(-10, 20, 30), shear_rad=0.0, rotation_degrees=0):
    """Return a 4 x 4 voxel-to-RAS matrix."""
    direction = Rotation.from_euler("z", rotation_degrees, degrees=True).as_matrix()
    direction[:, 2] += np.tan(shear_rad) * direction[:, 1]
    return nibabel.affines.from_matvec(direction * spacing, np.array(origin, float))


def write_nifti(path, values_xyz, *, sform=None, qform=None, kind=nibabel.Nifti1Image):
    """Write `values_xyz`; a transform that is None gets the code 0."""
    image = kind(values_xyz, None)
    for transform in (sform, qform):
        if transform is not None:
            image.header["pixdim"][1:4] = np.linalg.norm(transform[:3, :3], axis=0)
    image.header.set_sform(sform, 0 if sform is None else 2)
    image.header.set_qform(qform, 0 if qform is None else 1)
    image.to_filename(path)
    return path


def write_nrrd(path, values, *fields):
    """Write `values`, whose first axis is the fastest, as raw int16 with the header `fields`."""
    header = [
        *("NRRD0004", "type: short", f"dimension: {values.ndim}", "endian: little"),
        *(f"sizes: {' '.join(map(str, values.shape))}", "encoding: raw", *fields),
    ]
    path.write_bytes("\n".join([*header, "", ""]).encode() + values.astype("<i2").tobytes("F"))
    return path
