"""Time DICOM reading, writing and listing against SimpleITK and rt-utils.

Needs dcmtk's dcmcjpeg, the `peers` extra and `pip install --no-deps rt-utils==1.2.7`. Delete the
`tests` package that rt-utils installs: it shadows this project's.
Each figure is the best of a few runs in one process, with the files in the system's cache.
"""

import contextlib
import io
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from benchmarks.common import DATA, print_table
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.discovery import find_series
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.imaging.mask import Mask

SCAN = "0522c0002"
SAMPLE = "dicom-corpus/ct_philips_regular/I610"


def measure_seconds(job, runs=3):
    """Return the minimum wall time and CPU time of `job` over `runs` calls, in seconds."""
    times = []
    for _ in range(runs):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return np.min(times, axis=0)


def format_row(job, own_seconds, peer="", peer_seconds=None):
    if peer_seconds is None:
        return job, "{:.2f} ({:.2f})".format(*own_seconds), "", "", ""
    times = ("{:.2f} ({:.2f})".format(*timing) for timing in (own_seconds, peer_seconds))
    return (
        job,
        next(times),
        peer,
        next(times),
        "{:.1f} ({:.1f})".format(*peer_seconds / own_seconds),
    )


def read_with_simpleitk(directory):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(directory)))
    return reader.Execute()


def measure_reading(label, directory):
    hu = open_ct(directory).volume.hu
    assert np.array_equal(hu, sitk.GetArrayFromImage(read_with_simpleitk(directory)).clip(-1024))
    own_seconds, peer_seconds = (
        measure_seconds(lambda: open_ct(directory)),
        measure_seconds(lambda: read_with_simpleitk(directory)),
    )
    return format_row(
        f"Find and read {len(hu)} slices, {label}", own_seconds, "SimpleITK", peer_seconds
    )


def make_level_like_rois(grid, count=20):
    """Yield `count` lobed, twisted ROIs on `grid` of 30 to 90 cc, the size of the larger levels."""
    random = np.random.default_rng(0)
    for number in range(count):
        centre = grid.to_lps(np.divide(grid.shape_zyx, 2)) + random.uniform(-50, 50, 3)
        box = grid.find_box_between(centre - 60, centre + 60)
        z, y, x = np.ix_(grid.z_mm[box[0]], grid.y_mm[box[1]], grid.x_mm[box[2]])
        x, y, z = x - centre[0], y - centre[1], z - centre[2]
        radius = random.uniform(12, 20) * (1 + 0.25 * np.sin(3 * np.arctan2(y, x) + z / 15))
        inside = np.hypot(np.hypot(x, y) / radius, z / 55) < 1
        yield Roi(f"ROI_{number}", Mask.from_array(grid, inside, box))


def measure_writing(directory, path):
    """Time contour tracing and saving only; the CT and the masks are already in memory."""
    ct = open_ct(directory)
    rois = list(make_level_like_rois(ct.volume.grid))
    own_seconds = measure_seconds(lambda: write_rtstruct(path, ct, rois, overwrite=True))
    peer_seconds = write_with_rt_utils(directory, rois, path)
    return format_row(f"Write {len(rois)} ROIs", own_seconds, "rt-utils", peer_seconds)


def write_with_rt_utils(directory, rois, path):
    from rt_utils import RTStructBuilder

    builder, total = RTStructBuilder.create_new(str(directory)), np.zeros(2)
    for roi in rois:
        array = roi.mask.to_array().transpose(1, 2, 0)
        total += measure_seconds(lambda: builder.add_roi(array, name=roi.name), runs=1)  # noqa: B023
    with contextlib.redirect_stdout(io.StringIO()):
        return total + measure_seconds(lambda: builder.save(str(path)), runs=1)


def measure_listing(sample, directory, series=50, slices=200):
    """Time `find_series` on small images with the full header of `sample`; pixels are not read."""
    image = pydicom.dcmread(sample)
    image.Rows = image.Columns = 96
    image.PixelData = bytes(2 * 96 * 96)
    image.SeriesInstanceUID, image.SOPInstanceUID = "2.25.77777", "2.25.8888888"
    image.ImagePositionPatient = [0, 0, "999.999"]
    image.save_as(stream := io.BytesIO())
    for number in range(series):
        (directory / str(number)).mkdir(parents=True)
        template = stream.getvalue().replace(b".77777", b".1%04d" % number)
        for k in range(slices):
            data = template.replace(b".8888888", b".1%03d%03d" % (number, k))
            (directory / str(number) / str(k)).write_bytes(data.replace(b"999.999", b"%07.3f" % k))
    listings = []
    own_seconds = measure_seconds(lambda: listings.append(find_series(directory)), runs=2)
    assert [(entry.is_usable, entry.slice_count) for entry in listings[0].series] == [
        (True, slices)
    ] * series
    return format_row(f"List {series * slices:,} files", own_seconds)


def main():
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        with tarfile.open(DATA / "neck-ct" / f"{SCAN}.tar.xz") as archive:
            images = (member for member in archive if "/CT" in member.name)
            archive.extractall(work_directory, images, filter="data")
        with tarfile.open(DATA / "dicom" / "dicom-corpus.tar.xz") as archive:
            archive.extract(SAMPLE, work_directory, filter="data")
        plain, jpeg = work_directory / SCAN, work_directory / "jpeg"
        jpeg.mkdir()
        for path in plain.iterdir():
            # This scan's slope of 1.001 would put SimpleITK on its slower, floating-point path.
            image = pydicom.dcmread(path)
            image.RescaleSlope = 1
            for keyword in ("StudyTime", "StudyID", "SeriesDate", "SeriesTime"):
                image.setdefault(keyword, "")  # rt-utils needs these.
            image.save_as(path)
            subprocess.run(["dcmcjpeg", path, jpeg / path.name], check=True)
        rows = [
            measure_reading("plain", plain),
            measure_reading("JPEG lossless", jpeg),
            measure_writing(plain, work_directory / "RS.dcm"),
            measure_listing(work_directory / SAMPLE, work_directory / "export"),
        ]
    print_table(["Job", "Seconds (CPU)", "Peer", "Its seconds (CPU)", "Times as fast (CPU)"], rows)


if __name__ == "__main__":
    main()
