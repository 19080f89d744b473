"""The targets that a preset defines: its own rows, and the primary and joined ones they imply."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from lymphplanner.planning.clinical import Intent
from lymphplanner.planning.presets import BED_VOLUMES, Preset, SourceVolume, TargetDefinition

_INNER_COLOUR, _OUTER_COLOUR = "#ff60c0", "#ffb0e0"


class TargetGroup(Enum):
    JOINED = "joined"
    PRIMARY = "primary"
    NODAL = "nodal"
    BED = "bed"


@dataclass(frozen=True)
class TargetSpec:
    """One CTV and its PTV."""

    key: str
    """Identifies the target by its content, so it is the same under other doses and names."""
    group: TargetGroup
    description: str
    definition: TargetDefinition
    """For a primary or joined target: the preset's row of that dose, with its own names."""
    margins_mm: tuple[float, ...] = ()
    """A primary target contains the primary GTVs expanded by each of these."""


def list_target_specs(preset: Preset, export_names: Mapping[str, str]) -> list[TargetSpec]:
    """Return the joined targets, the primary targets, and then the rows of `preset`.

    A generated name that a row has, itself or through `export_names`, gets the suffix `_2`.
    """
    rows = list_row_specs(preset)
    row_names = [n for row in preset.targets for n in (row.ctv_name, row.ptv_name)]
    used_names = {n.casefold() for name in row_names for n in (name, export_names.get(name, name))}

    def rename_row(row: TargetDefinition, infix: str) -> TargetDefinition:
        names = [f"{kind}{infix}_{round(100 * row.dose_gy)}" for kind in ("CTV", "PTV")]
        suffix = "_2" if used_names.intersection(map(str.casefold, names)) else ""
        return replace(row, ctv_name=names[0] + suffix, ptv_name=names[1] + suffix)

    # A nodal row represents its dose if there is one.
    ordered = sorted(rows, key=lambda row: (-row.definition.dose_gy, row.group is TargetGroup.BED))
    row_by_dose: dict[int, TargetSpec] = {}
    for row in ordered:
        row_by_dose.setdefault(round(100 * row.definition.dose_gy), row)
    joined = [
        TargetSpec(
            f"joined {row.key}",
            TargetGroup.JOINED,
            "all at this dose or higher",
            rename_row(row.definition, ""),
        )
        for row in row_by_dose.values()
    ]
    primary = [
        TargetSpec(
            f"primary {name}",
            TargetGroup.PRIMARY,
            f"primary GTV + {max(margins_mm):g} mm",
            replace(rename_row(row, "p"), colour=colour, crop_bone=True, crop_air=True),
            margins_mm,
        )
        for name, row, colour, margins_mm in _assign_primary_margins(
            preset, [row.definition for row in row_by_dose.values()]
        )
    ]
    return [*joined, *primary, *rows]


def list_row_specs(preset: Preset) -> list[TargetSpec]:
    """Return the targets that `preset` lists, in its order."""
    counts, specs = Counter[SourceVolume](), []
    for row in preset.targets:
        source = row.source_volume
        counts[source] += 1
        key = source.value if counts[source] == 1 else f"{source.value} {counts[source]}"
        group = TargetGroup.BED if source in BED_VOLUMES else TargetGroup.NODAL
        specs.append(TargetSpec(key, group, source.value, row))
    return specs


def _assign_primary_margins(
    preset: Preset, dose_rows: list[TargetDefinition]
) -> Iterator[tuple[str, TargetDefinition, str, tuple[float, ...]]]:
    """Yield the name, row, colour and margins of each primary target.

    The inner margin gets the highest of `dose_rows` and the outer one the next. After surgery they
    follow the rows of the bed, so the inner one needs positive margins.
    """
    inner: TargetDefinition | None = dose_rows[0]
    outer = dose_rows[min(1, len(dose_rows) - 1)]
    row_by_source = {row.source_volume: row for row in reversed(preset.targets)}
    if preset.intent is Intent.POST_OPERATIVE and SourceVolume.BED in row_by_source:
        inner = row_by_source.get(SourceVolume.BED_WITH_POSITIVE_MARGINS)
        outer = row_by_source[SourceVolume.BED]
    if inner and round(100 * inner.dose_gy) > round(100 * outer.dose_gy):
        yield "inner", inner, _INNER_COLOUR, (preset.primary_margin_mm,)
    yield "outer", outer, _OUTER_COLOUR, (preset.primary_margin_mm, preset.primary_outer_margin_mm)
