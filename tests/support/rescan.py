"""A rescan of a CT under a known smooth deformation, resampled by SciPy."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lymphplanner import Case, Laterality, Level, Role, Site, Tumour, open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.roi import Roi
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask


class Rescan:
    """`source` after a rigid motion and a flexion of `flexion_mm`, at `voxel_mm`."""

    def __init__(self, source, angles=(5, 0, -4), shift_mm=(12, -20, 30), flexion_mm=5, voxel_mm=2):
        low, high = source.grid.corners_lps
        self.source, self.centre, self.shift_mm = source, (low + high) / 2, np.array(shift_mm)
        self.rotation, self.flexion_mm = Rotation.from_rotvec(angles, degrees=True), flexion_mm
        spacing = np.array([voxel_mm, voxel_mm, 3])
        self.grid = Grid.from_centre(self.centre + shift_mm, spacing, (high - low) // spacing)
        points = self.grid.to_lps(np.indices(self.grid.shape_zyx).reshape(3, -1).T)
        self._index = source.grid.to_index(self.map_to_source(points)).T
        self.volume = CtImage(
            self.grid, self.resample_values(source.values, -1000).astype(np.int16)
        )

    def map_to_source(self, points_lps):
        offsets = self.rotation.apply(points_lps - self.centre - self.shift_mm)
        phase = offsets[:, 2] / 30
        offsets[:, :2] += self.flexion_mm * np.column_stack([np.sin(phase) / 2, np.cos(phase)])
        return offsets + self.centre

    def resample_values(self, values, fill_value=0):
        result = ndimage.map_coordinates(
            values.astype(float), self._index, order=1, cval=fill_value
        )
        return result.reshape(self.grid.shape_zyx)

    def sample_central_points(self):
        return self.centre + self.shift_mm + np.random.default_rng(0).uniform(-40, 40, (300, 3))


def write_replan_inputs(demo_directory, demo_segmentation, directory):
    """Save an edited case on the demo CT, write a rescan as DICOM, and return all three."""
    case = Case(open_ct(demo_directory))
    case.editor.accept_segmentation(demo_segmentation)
    case.set_tumour(Tumour(Site.parse("tonsil"), 2, Laterality.LEFT, False))
    case.set_positive("L-II")
    case.tick(Level.parse("R-Ib"), True, "Clinical judgement")
    level_ii, level_iii = (case.level_masks[Level.parse(name)] for name in ("L-II", "L-III"))
    rois = [
        Roi("GTV node left II a", make_sphere(case.grid, level_ii.centroid_lps, 8)),
        Roi("Couch", make_sphere(case.grid, level_ii.centroid_lps + np.array([-50, 60, 0]), 5)),
    ]
    case.set_role(case.import_structures(rois)[0], Role.NODAL_GTV)
    addition = make_sphere(case.grid, level_iii.centroid_lps + np.array([-14, 0, 0]), 10)
    removal = make_sphere(case.grid, case.level_masks[Level.parse("R-III")].centroid_lps, 10)
    right = case.structures["LN_Neck_III_R"].mask
    case.replace_masks({"LN_Neck_III_L": level_iii | addition, "LN_Neck_III_R": right - removal})
    target = case.snapshot().get_mask("CTVn_5600")
    case.replace_masks(
        {
            "CTVn_5600": target
            | make_sphere(case.grid, right.centroid_lps + np.array([10, 25, 0]), 8)
        }
    )
    case.set_reviewed(list(case.structures))
    case.set_reviewer("First reviewer")
    case.save(directory / "first.lymphcase")
    rescan = Rescan(case.volume)
    patient = {"patient_name": case.ct.patient.name, "patient_id": case.ct.patient.id}
    write_ct_series(directory / "rescan", rescan.volume, study_date="20000129", **patient)
    return case, rescan, directory / "rescan"


def make_sphere(grid, centre_lps, radius_mm):
    z, y, x = np.ix_(
        grid.z_mm - centre_lps[2], grid.y_mm - centre_lps[1], grid.x_mm - centre_lps[0]
    )
    return Mask.from_array(grid, x**2 + y**2 + z**2 <= radius_mm**2)
