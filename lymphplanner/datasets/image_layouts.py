"""Datasets of NIfTI or NRRD files: LNCTVSeg's cohorts, and nnU-Net's `imagesTr` and `labelsTr`."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lymphplanner.anatomy.regions import LNCTVSEG_LABELS
from lymphplanner.datasets.scans import LabelMap, Scan
from lymphplanner.errors import InputError
from lymphplanner.imaging.file_names import get_image_suffix

_MAX_JSON_BYTES = 20_000_000
_SPLITS = {"tr": "training", "ts": "test", "val": "validation"}
LabelValues = dict[str, tuple[int, ...]]


def find_image_scans(root: Path, notes: list[str]) -> list[Scan]:
    """Return the scans of each `images*` directory below `root` with a sibling `labels*`.

    A warning is appended to `notes` for each one without labels.
    """
    scans: list[Scan] = []
    for parent, children, _ in os.walk(root):
        children[:] = sorted(child for child in children if not child.startswith((".", "__")))
        by_name = {child.casefold(): Path(parent, child) for child in children}
        splits = [name[6:] for name in by_name if re.fullmatch("images(tr|ts|val)?", name)]
        labelled = [s for s in splits if _list_images(by_name.get(f"labels{s}"))]
        for split in splits:
            images = by_name[f"images{split}"]
            if split in labelled:
                path_parts = Path(parent).relative_to(root).parts or (root.resolve().name,)
                cohort = "/".join(path_parts) + f" {_SPLITS.get(split, '')}" * (len(labelled) > 1)
                is_test = split in ("ts", "val") or path_parts[-1].casefold().startswith(
                    "testing_cohort"
                )
                scans += _list_split_scans(
                    images, by_name[f"labels{split}"], cohort.strip(), is_test
                )
            elif _list_images(images):
                notes.append(f"{images.relative_to(root)} has no labels, and was left out.")
    return scans


def find_label_scans(directory: Path, default: Mapping[str, tuple[int, ...]]) -> list[Scan]:
    """Return a scan without a CT for each label map in `directory`, such as `segment` writes.

    `default` maps names to label values if there is no JSON file that does.
    """
    values = (
        _parse_label_values(_read_dataset_json(directory))
        or _parse_label_values(_read_dataset_json(directory.parent))
        or default
    )
    return [
        Scan(name.removesuffix("_levels"), "", "", None, _make_label_map(path, name, values))
        for name, path in _list_images(directory).items()
    ]


def _list_split_scans(images: Path, labels: Path, cohort: str, is_test: bool) -> Iterator[Scan]:
    metadata = _read_dataset_json(images.parent)
    values, label_files = _parse_label_values(metadata), _list_images(labels)
    channels = metadata.get("channel_names") or metadata.get("modality")
    channels = channels if isinstance(channels, dict) and len(channels) > 1 else {}
    others = {f"{key:0>4}" for key, kind in channels.items() if not _is_ct(str(kind))}
    unused = set(label_files)
    for name, path in _list_images(images).items():
        numbered = None if name in label_files else re.fullmatch(r"(.+)_(\d{4})", name)
        case, channel = numbered.groups() if numbered else (name, "")
        if channel in others:
            continue
        unused.discard(case)
        if case in label_files:
            label_map = _make_label_map(label_files[case], case, values)
            yield Scan(name, case, cohort, path, label_map, is_test)
        else:
            yield Scan(name, case, cohort, path, (), is_test, f"{labels.name} has no file for it.")
    for case in sorted(unused):
        yield Scan(case, case, cohort, None, (), is_test, f"{images.name} has no CT for it.")


def _is_ct(channel: str) -> bool:
    return bool(re.search(r"(?<![a-z])(n?ce|ue|nc|p)?ct(?![a-z])", channel.casefold()))


def _make_label_map(path: Path, case: str, values: Mapping[str, tuple[int, ...]]) -> LabelMap:
    """Take label names from the JSON sidecar, else LNCTVSeg's convention, else `values`."""
    sidecar_values = _parse_label_values(_read_label_json(path.with_name(f"{case}.json")))
    if case.casefold().startswith("lnctvseg"):
        values = {f"CTVn^{name}": (number,) for number, name in LNCTVSEG_LABELS.items()}
    return LabelMap(path, sidecar_values or values)


def _list_images(directory: Path | None) -> dict[str, Path]:
    try:
        files = sorted(directory.iterdir()) if directory else []
    except OSError as error:
        raise InputError(f"Cannot open this folder: {error.strerror}.", path=directory) from error
    return {
        path.name[: -len(suffix)]: path
        for path in files
        if (suffix := get_image_suffix(path)) and not path.name.startswith(".")
    }


def _read_dataset_json(directory: Path) -> dict[str, Any]:
    return _read_label_json(directory / "dataset.json")


def _read_label_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise InputError(f"This file is larger than {_MAX_JSON_BYTES // 10**6} MB.", path=path)
        content = json.loads(path.read_bytes())
        _parse_label_values(content)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"This cannot be read as JSON with labels: {error}.", path=path) from error
    except (AttributeError, TypeError) as error:
        advice = 'Write it like {"labels": {"L-II": 1}}.'
        raise InputError(
            "Its labels are not names and numbers.", path=path, advice=advice
        ) from error
    return content


def _parse_label_values(metadata: Mapping[str, Any]) -> LabelValues:
    """Parse the labels of nnU-Net v1 (`"1": "name"`) or v2 (`"name": 1`, `"name": [1, 2]`)."""
    values: LabelValues = {}
    for key, value in metadata.get("labels", {}).items():
        is_v1 = key.isdecimal() and isinstance(value, str)
        name, numbers = (value, key) if is_v1 else (key, value)
        nonzero_values = tuple(
            filter(None, map(int, numbers if isinstance(numbers, list) else [numbers]))
        )
        if nonzero_values:
            values[name] = values.get(name, ()) + nonzero_values
    return values
