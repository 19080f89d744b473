"""Write a segmentation, without findings or targets, as an RTSTRUCT or a label map."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymphplanner.anatomy.combinations import COMBINATIONS
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.loaded_ct import load_ct
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.file_names import IMAGE_SUFFIXES, get_image_suffix, get_label_sidecar_path
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.structures.colours import get_default_colour
from lymphplanner.planning.structures.structure import Role
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.segmentation.bundle import Bundle
from lymphplanner.segmentation.pipeline import segment
from lymphplanner.segmentation.result import Segmentation
from lymphplanner.storage.atomic import validate_output_paths, write_directory_atomically
from lymphplanner.storage.revisions import read_revision


def hash_image_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. Raise `InputError` if it cannot be read."""
    if (sha256 := read_revision(path)) is None:
        raise InputError("Cannot read this file.", path=path)
    return sha256


@dataclass(frozen=True)
class SegmentationExporter:
    """Segments CTs with `bundle`, and writes the levels under the names and colours of `policy`."""

    policy: Policy
    bundle: Bundle
    include_organs: bool = False
    include_combinations: bool = False
    overwrite: bool = False

    def export_segmentation(
        self,
        source: Path,
        output: Path,
        series_uid: str | None = None,
        progress: Progress = ignore_progress,
    ) -> list[str]:
        """Segment the CT at `source`, write `output` in the format of its suffix, and return
        warnings.

        `series_uid` selects among several series. Raises `InputError` and `OutputError`.
        """
        if get_image_suffix(output) is None:
            self._validate_rtstruct_paths(source, output)
            ct = open_ct(source, series_uid, progress)
            result = self._segment_image(ct.volume, source, progress)
            rois, origin = (
                list(self._iterate_rois(result)),
                f"Network SHA-256 {result.model_info.sha256}",
            )
            write_result = write_rtstruct(output, ct, rois, self.overwrite, description=origin)
            return [*ct.warnings, *result.flag_messages, *write_result.warnings]

        if self.include_combinations:
            raise InputError("A label map cannot hold the combinations, since they overlap.")
        validate_output_paths(output, get_label_sidecar_path(output), overwrite=self.overwrite)
        if output.resolve() == source.resolve():
            raise InputError("The label map would replace the CT itself.", path=output)
        loaded_ct = load_ct(source, series_uid, progress)
        result = self._segment_image(loaded_ct.volume, source, progress)
        self._write_label_map(result, loaded_ct.volume, source, output)
        return [*loaded_ct.warnings, *result.flag_messages]

    def _validate_rtstruct_paths(self, source: Path, output: Path) -> None:
        if output.suffix.lower() != ".dcm":
            advice = f"End its name in .dcm, or in one of {', '.join(IMAGE_SUFFIXES)}."
            raise InputError("The output's format is unknown.", path=output, advice=advice)
        if get_image_suffix(source):
            advice = "Give the DICOM folder, or write a label map (.nii.gz)."
            raise InputError("An RTSTRUCT needs a DICOM CT.", path=source, advice=advice)
        validate_output_paths(output, overwrite=self.overwrite)

    def _segment_image(self, volume: CtImage, source: Path, progress: Progress) -> Segmentation:
        try:
            return segment(volume, self.bundle, progress)
        except InputError as error:
            raise InputError(error.cause, path=error.path or source, advice=error.advice) from error

    def _iterate_masks(self, result: Segmentation) -> Iterator[tuple[str, Mask, Role]]:
        yield from ((level.roi_name, mask, Role.LEVEL) for level, mask in result.levels.items())
        if self.include_organs:
            yield from ((organ.roi_name, mask, Role.ORGAN) for organ, mask in result.organs.items())
        if self.include_combinations:
            for name, combination in COMBINATIONS.items():
                level_masks = [result.levels[level] for level in combination.levels]
                mask = Mask.from_union(level_masks[0].grid, level_masks)
                for organ in combination.minus_organs:
                    mask -= result.organs[organ]
                yield f"CTVn^{name}", mask, Role.OTHER

    def _iterate_rois(self, result: Segmentation) -> Iterator[Roi]:
        for number, (name, mask, role) in enumerate(self._iterate_masks(result)):
            if not mask.is_empty:
                colour = get_default_colour(name, role, self.policy, number)
                kind = RoiKind.ORGAN if role is Role.ORGAN else RoiKind.CTV
                yield Roi(self.policy.get_export_name(name), mask, colour, kind)

    def _write_label_map(
        self, result: Segmentation, image: CtImage, source: Path, output: Path
    ) -> None:
        from lymphplanner.imaging.image_files import write_image

        labels = np.zeros(image.grid.shape_zyx, np.uint8)
        label_values = {}
        for number, (name, mask, _) in enumerate(self._iterate_masks(result), start=1):
            labels[mask.box][mask.voxels] = label_values[self.policy.get_export_name(name)] = number
        content = {
            "format": 1,
            "labels": label_values,
            "flags": [
                {"level": str(flag.level), "doubt": flag.issue.value, "message": flag.message}
                for flag in result.flags
            ],
            "network": {"name": result.model_info.name, "sha256": result.model_info.sha256},
            "image_sha256": hash_image_file(source) if get_image_suffix(source) else None,
        }
        with write_directory_atomically(
            output.parent, overwrite=self.overwrite
        ) as staging_directory:
            write_image(staging_directory / output.name, image.replace_values(labels))
            text = json.dumps(content, indent=2) + "\n"
            get_label_sidecar_path(staging_directory / output.name).write_text(
                text, encoding="utf-8"
            )
