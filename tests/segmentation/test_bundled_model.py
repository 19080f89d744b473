"""The shipped weights, on real necks and on scans that show none."""

import numpy as np
import pytest
from scipy import ndimage

from lymphplanner.anatomy.level_stacks import LEVEL_STACKS
from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level, Side
from lymphplanner.anatomy.organs import ORGAN_BY_NAME, PAROTID, SUBMANDIBULAR
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.phantom import make_phantom
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import compute_dice, compute_overlap_fraction
from lymphplanner.imaging.resample import resample_ct
from lymphplanner.segmentation.pipeline import NoNeckError, segment
from lymphplanner.segmentation.result import QualityIssue


@pytest.fixture(scope="module")
def real_ct(neck_ct):
    return open_ct(neck_ct("0522c0002"))


@pytest.fixture(scope="module")
def demo_volume(demo_directory):
    return open_ct(demo_directory).volume


def test_every_level_is_positioned_correctly_on_the_demo_ct(demo_segmentation, demo_volume):
    levels = demo_segmentation.levels
    assert set(levels) == set(PREDICTED_LEVELS)
    assert demo_segmentation.flags == ()
    for level, mask in levels.items():
        x_mm = mask.centroid_lps[0]
        assert {Side.LEFT: x_mm > 8, Side.RIGHT: x_mm < -8, None: abs(x_mm) < 5}[level.side], level
        assert ndimage.label(mask.voxels)[1] == 1, level
        assert np.mean(np.abs(demo_volume.hu[mask.box][mask.voxels]) > 450) < 0.002, level
    for column in LEVEL_STACKS:
        ends = [(levels[level].box[0].start, levels[level].box[0].stop) for level in column]
        assert [stop for _, stop in ends[:-1]] == [start for start, _ in ends[1:]]
    union = Mask.from_union(demo_volume.grid, levels.values())
    assert union.volume_cc == pytest.approx(sum(mask.volume_cc for mask in levels.values()))
    for side, gland in SUBMANDIBULAR.items():
        assert (
            compute_overlap_fraction(demo_segmentation.organs[gland], levels[Level("Ib", side)])
            > 0.95
        )


def test_sides_agree_with_the_clinicians_names(real_ct):
    result = segment(real_ct.volume)
    reference = {
        roi.name: roi.mask for roi in read_rtstruct(real_ct.source / "RTStructures.dcm", real_ct)
    }
    assert compute_dice(result.organs[PAROTID[Side.LEFT]], reference["PAROTID_LT"]) > 0.65
    assert compute_dice(result.organs[PAROTID[Side.RIGHT]], reference["PAROTID_RT"]) > 0.65
    cord, brainstem = (result.organs[ORGAN_BY_NAME[name]] for name in ("SpinalCord", "Brainstem"))
    assert compute_overlap_fraction(cord, reference["SPINL_CRD_PRV"]) > 0.9 and cord.volume_cc > 10
    assert compute_overlap_fraction(reference["BRAIN_STEM"], brainstem) > 0.5
    for side, parotid in ((Side.LEFT, "PAROTID_LT"), (Side.RIGHT, "PAROTID_RT")):
        level = result.levels[Level("II", side)]
        assert abs(level.centroid_lps[0] - reference[parotid].centroid_lps[0]) < 30
        assert compute_overlap_fraction(level, reference["PTV56"] | reference["PTV70"]) > 0.7


def test_a_real_neck_gives_the_same_levels_however_it_is_stored(real_ct, tmp_path):
    def segment_stored_ct(directory, spacing_xy_mm, **storage):
        size = np.rint(np.divide(260, spacing_xy_mm)).astype(int).tolist()
        grid = Grid(
            (-130.0, -180.0), spacing_xy_mm, tuple(size), real_ct.volume.grid.slice_positions_mm
        )
        write_ct_series(tmp_path / directory, resample_ct(real_ct.volume, grid), **storage)
        return segment(open_ct(tmp_path / directory).volume).levels

    plain = segment_stored_ct("plain", (1.0, 1.0))
    for position, reverse in (("FFS", False), ("HFP", True)):
        stored = segment_stored_ct(position, (1.0, 1.0), position=position, reverse_files=reverse)
        assert all(stored[level].has_same_voxels(plain[level]) for level in PREDICTED_LEVELS)
    oblong = segment_stored_ct("oblong", (0.8, 1.25), position="FFP")
    for level in (Level(name, side) for name in ("Ib", "II", "III", "IVa") for side in Side):
        assert np.linalg.norm(oblong[level].centroid_lps - plain[level].centroid_lps) < 3
        assert oblong[level].volume_cc == pytest.approx(plain[level].volume_cc, rel=0.15)


def test_levels_that_a_short_scan_cuts_are_flagged(demo_volume):
    box = demo_volume.grid.find_box_between((-999, -999, -85), (999, 999, 999))
    flags = {(str(flag.level), flag.issue) for flag in segment(demo_volume.crop_to_box(box)).flags}
    assert {("L-III", QualityIssue.CUT_OFF), ("R-IVb", QualityIssue.MISSING)} <= flags
    assert not any(level == "L-II" for level, _ in flags)


@pytest.mark.parametrize("kind", ["noise", "air", "phantom", "head", "chest", "one slice"])
def test_a_scan_with_no_neck_is_refused(demo_volume, kind):
    grid = demo_volume.grid
    noise = np.random.default_rng(0).normal(0, 300, grid.shape_zyx).astype(np.int16)

    def crop_slab(low_mm, high_mm):
        return demo_volume.crop_to_box(
            grid.find_box_between((-999, -999, low_mm), (999, 999, high_mm))
        )

    volume = {
        "noise": CtImage(grid, noise),
        "air": CtImage(grid, np.full_like(noise, -1000)),
        "phantom": make_phantom().volume,
        "head": crop_slab(0, 999),
        "chest": crop_slab(-999, -140),
        "one slice": crop_slab(-61, -59),
    }[kind]
    with pytest.raises(NoNeckError):
        segment(volume)
