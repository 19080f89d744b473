"""The catalogue of organs, read from resources/organs.toml."""

import tomllib
from dataclasses import dataclass

from lymphplanner.anatomy.levels import Side
from lymphplanner.locations import get_resource_path


@dataclass(frozen=True)
class Organ:
    """One catalogue entry on one side; `side` is None for an unpaired organ."""

    roi_name: str
    """The TG-263 name, such as `Parotid_L`."""
    label: str
    side: Side | None
    keywords: tuple[str, ...]


def _load_catalogue() -> dict[str, Organ]:
    entries = tomllib.loads(get_resource_path("resources", "organs.toml").read_text("utf-8"))[
        "organs"
    ]
    organs = (
        Organ(
            f"{entry['name']}_{side.value}" if side else entry["name"],
            f"{side.value} {entry['label']}" if side else entry["label"],
            side,
            tuple(entry["keywords"]),
        )
        for entry in entries
        for side in (Side if entry["paired"] else (None,))
    )
    return {organ.roi_name: organ for organ in organs}


ORGAN_BY_NAME = _load_catalogue()
ORGANS = tuple(ORGAN_BY_NAME.values())
PAROTID = {side: ORGAN_BY_NAME[f"Parotid_{side.value}"] for side in Side}
SUBMANDIBULAR = {side: ORGAN_BY_NAME[f"Glnd_Submand_{side.value}"] for side in Side}
MANDIBLE = ORGAN_BY_NAME["Bone_Mandible"]


def mirror_roi_name(name: str) -> str:
    """Return the TG-263 `name` with its side suffix swapped, or unchanged if it has none."""
    return name[:-2] + {"_L": "_R", "_R": "_L"}.get(name[-2:], name[-2:])
