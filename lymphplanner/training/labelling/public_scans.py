"""Readers of the public scans on which the bundled models are trained and tested."""

import csv
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.image_files import read_ct_image, read_image
from lymphplanner.imaging.resample import resample_array
from lymphplanner.locations import get_resource_path
from lymphplanner.training.classes import CLASS_INDEX, ORGAN_CLASS_NAMES
from lymphplanner.training.labelling.outlines import Outlines, read_outlines
from lymphplanner.training.labelling.rasterisation import rasterise_outlines, resample_for_labelling


@dataclass(frozen=True)
class PublicScans:
    """The scans under `data_directory`. Archives are extracted into `cache_directory`."""

    data_directory: Path
    cache_directory: Path

    def read_index(self, collection: str) -> list[dict[str, str]]:
        """Return the rows of the index.csv of `collection`: planning-ct or openkbp."""
        path = self.data_directory / collection / "index.csv"
        if not path.is_file():
            raise InputError("The index of the public scans does not exist.", path=path)
        return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))

    def list_names(self, split: str) -> list[str]:
        """Return the outlined scans of `split`. Those outside planning-ct/ are all `train`."""
        splits = {row["case"]: row["split"] for row in self.read_index("planning-ct")}
        names = sorted(path.stem for path in get_resource_path("models", "labels").glob("*.txt"))
        return [name for name in names if splits.get(name, "train") == split]

    def extract_archive(self, name: str) -> Path:
        """Return the directory with the contents of the archive of scan `name`."""
        directory = self.cache_directory / "scans" / name
        if not directory.is_dir():
            paths = sorted(self.data_directory.glob(f"*/{name}.tar.*"))
            if not paths:
                raise InputError(f"There is no scan named {name}.", path=self.data_directory)
            partial_directory = directory.with_name(f"{name}.partial")
            with tarfile.open(paths[0]) as archive:
                archive.extractall(partial_directory, filter="data")
            partial_directory.rename(directory)
        return directory

    def read_volume(self, name: str) -> CtImage:
        """Read the CT of scan `name`; of several DICOM series, the one with the most slices."""
        from lymphplanner.dicom.ct import read_series
        from lymphplanner.dicom.discovery import find_series

        path = self.data_directory / "neck-ct" / f"{name}.nii.gz"
        if not path.is_file():
            path = self.extract_archive(name) / f"{name}_ct.nii"
        if path.is_file():
            return read_ct_image(path)
        series = find_series(path.parent).series
        return read_series(max(series, key=lambda entry: entry.slice_count)).volume

    def has_expert_organs(self, name: str) -> bool:
        """Return whether experts contoured the organs of scan `name`."""
        return (self.data_directory / "planning-ct" / f"{name}.tar.bz2").is_file()

    def read_expert_organs(self, name: str, grid: Grid) -> NDArray[np.uint8]:
        """Return the class indices of the experts' organs of scan `name`, resampled to `grid`."""
        image = read_image(self.extract_archive(name) / f"{name}_organs.nii")
        labels = np.zeros(grid.shape_zyx, np.uint8)
        for value, class_name in enumerate(ORGAN_CLASS_NAMES, start=1):
            is_organ = resample_array(image.values == value, image.grid, grid) > 0.5
            labels[is_organ] = CLASS_INDEX[class_name]
        return labels

    def read_labels(self, name: str, volume: CtImage) -> tuple[CtImage, NDArray[np.uint8]]:
        """Return `volume` resampled to 1 mm pixels, and the class indices of scan `name` on it.

        The experts' organs override the model-labelled levels.
        """
        outlines = read_bundled_outlines(name)
        resampled = resample_for_labelling(volume, outlines)
        labels = rasterise_outlines(outlines, resampled)
        if self.has_expert_organs(name):
            organs = self.read_expert_organs(name, resampled.grid)
            labels = np.where(organs > 0, organs, labels)
        return resampled, labels


def read_bundled_outlines(name: str) -> Outlines:
    """Read the outlines of scan `name` from models/labels."""
    return read_outlines(get_resource_path("models", "labels", f"{name}.txt"))
