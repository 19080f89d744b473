"""Mappings from a model's integer labels to lymph-node levels and organs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lymphplanner.anatomy.regions import parse_region
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.segmentation.class_names import BACKGROUND, list_levels
from lymphplanner.storage.documents import TomlFormat
from lymphplanner.storage.schema import Schema

PRESETS = ("hnlnl", "lnctvseg")


class StoredLabels(Schema, frozen=True):
    """Schema of a label mapping file."""

    labels: dict[int, str]
    name: str = ""
    trained_on: str = "scans that were not described when it was imported."
    accuracy: str = "Not measured on this site's patients."
    licence: str = "Not stated."


LABELS_FORMAT = TomlFormat(schema=StoredLabels, noun="label mapping")
_DEFAULTS = StoredLabels(labels={})


@dataclass(frozen=True)
class LabelMapping:
    labels: dict[int, str]
    name: str = _DEFAULTS.name
    trained_on: str = _DEFAULTS.trained_on
    accuracy: str = _DEFAULTS.accuracy
    licence: str = _DEFAULTS.licence

    def make_class_names(self, class_count: int, source: Path | str) -> tuple[str, ...]:
        """Return the class names of `class_count` output channels; channel 0 is the background.

        Raise `InputError`, naming `source`, if a label is unmapped or invalid, or none is a level.
        """
        numbers = set(self.labels) - {0}
        if numbers != set(range(1, class_count)):
            raise InputError(
                f"The network has labels 1 to {class_count - 1}, but these are mapped: "
                f"{', '.join(map(str, sorted(numbers)))}.",
                path=source,
                advice='Map each of its labels; "ignore" leaves one out.',
            )
        classes = [BACKGROUND]
        for number in range(1, class_count):
            try:
                classes.append("+".join(parse_label(self.labels[number])) or BACKGROUND)
            except InputError as error:
                cause = f"Label {number}: {error.cause}"
                raise InputError(cause, path=source, advice=error.advice) from None
        if not list_levels(classes):
            raise InputError("No label is mapped to a level.", path=source)
        return tuple(classes)


def read_labels(choice: str | Path) -> LabelMapping:
    """Read `choice`, a preset name or a mapping file's path. Raise `InputError` if it is
    neither.
    """
    if str(choice).casefold() in PRESETS:
        choice = get_resource_path("resources", "labels", f"{str(choice).casefold()}.toml")
    elif not Path(choice).exists():
        advice = f"Use {' or '.join(PRESETS)}, or a mapping file."
        raise InputError("There is no such preset or file.", path=choice, advice=advice)
    stored = LABELS_FORMAT.read_file(Path(choice))
    return LabelMapping(
        stored.labels, stored.name, stored.trained_on, stored.accuracy, stored.licence
    )


def guess_labels(class_count: int, names: Mapping[int, str], directory: Path) -> str | LabelMapping:
    """Return a mapping of `names` if all parse, or else the preset with `class_count` - 1 labels.

    Raise `InputError`, naming `directory`, if neither applies.
    """
    try:
        LabelMapping(dict(names)).make_class_names(class_count, directory)
    except InputError as error:
        problem = error.cause if names else "Its labels have no names."
    else:
        return LabelMapping(dict(names))
    for preset in PRESETS:
        if len(read_labels(preset).labels) == class_count - 1:
            return preset
    raise InputError(
        f"It is not clear what this network's {class_count - 1} labels stand for. {problem}",
        path=directory,
        advice="Import it with --labels FILE: a TOML file of `version = 1`, `[labels]`, and a line"
        ' such as `1 = "L-II+III"` for each.',
    )


def parse_label(text: str) -> tuple[str, ...]:
    """Parse `text`, a region such as `L-II+III+Va`, into ROI names. `ignore` gives none."""
    if text.strip().casefold() in ("ignore", BACKGROUND):
        return ()
    region = parse_region(text)
    return tuple(part.roi_name for part in (*sorted(region.levels), region.organ) if part)
