"""Small datasets of the synthetic box neck, in each supported layout."""

import json

import numpy as np
import SimpleITK as sitk

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.dicom.roi import Roi, RoiOrigin
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.mask import Mask

LNCTVSEG = ["R-II+III+Va", "L-II+III+Va", "R-IVa+Vb+Vc", "L-IVa+Vb+Vc", "R-Ib", "L-Ib"]
"""In the order of the published label values."""


def get_region_mask(segmentation, text):
    masks = [segmentation.levels[level] for level in parse_region(text).levels]
    return Mask.from_union(masks[0].grid, masks)


def make_label_map(masks):
    labels = np.zeros(masks[0].grid.shape_zyx, np.uint8)
    for number, mask in enumerate(masks, start=1):
        labels[mask.to_array()] = number
    return labels


def write_image(path, grid, values, orientation="LPS"):
    image = sitk.GetImageFromArray(values)
    image.SetOrigin(grid.to_lps((0, 0, 0)).tolist())
    image.SetSpacing(grid.spacing_zyx_mm[::-1])
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(image, orientation), path)


def write_case(root, name, volume, masks, split="Tr", orientation="LPS"):
    """Write one case in nnU-Net v2's layout. `name` offsets the HU, so that CTs differ."""
    hu = volume.hu + np.int16(sum(name.encode()) % 23)
    write_image(root / f"images{split}" / f"{name}_0000.nii", volume.grid, hu, orientation)
    labels = make_label_map(list(masks.values()))
    write_image(root / f"labels{split}" / f"{name}.nii", volume.grid, labels, orientation)
    key = {"background": 0} | {text: number for number, text in enumerate(masks, start=1)}
    (root / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT"}, "labels": key}))
    return root


def write_boxes(root, neck, names=("a",), structures=("L-II", "R-II", "L-III+IVa"), **options):
    masks = {text: get_region_mask(neck.segmentation, text) for text in structures}
    for name in names:
        write_case(root, name, neck.volume, masks, **options)
    return root


def write_lnctvseg(root, neck):
    """Write LNCTVSeg's published layout: float voxels, and up to two CTs per label map."""
    masks = [get_region_mask(neck.segmentation, text) for text in LNCTVSEG]
    gland = Mask.from_union(neck.grid, neck.segmentation.organs.values())
    labels = make_label_map([mask - gland for mask in masks]).astype(np.float32)
    cases = (
        ("Internal_Cohort", "Tr", "c1_0001", (0, 1)),
        ("Internal_Cohort", "Tr", "c1_0002", (0, 1)),
        ("Internal_Cohort", "Ts", "c1_0003", (0,)),
        ("Testing_Cohort_1", "Ts", "c2_0001", (1,)),
    )
    for number, (cohort, split, case, scans) in enumerate(cases):
        directory, name = root / cohort, f"lnctvseg_{case}"
        write_image(directory / f"labels{split}" / f"{name}.nii.gz", neck.grid, labels)
        for scan in scans:
            hu = (neck.volume.hu + 2 * number + scan).astype(np.float32)
            write_image(directory / f"images{split}" / f"{name}_{scan:04}.nii.gz", neck.grid, hu)
    return root


def write_structures(path, ct, masks):
    rois = [Roi(name, mask, origin=RoiOrigin.MANUAL) for name, mask in masks.items()]
    write_rtstruct(path, ct, rois)


def write_patient(directory, neck, masks, patient_id=None):
    """Write a DICOM CT and a structure set of `masks` to `directory`."""
    volume = CtImage(neck.grid, neck.volume.hu + np.int16(sum(directory.name.encode()) % 23))
    ct = neck.write_series(
        directory, volume, patient_id=patient_id or directory.name, uid_seed=directory.name
    )
    write_structures(directory / "RS.dcm", ct, masks)
    return ct
