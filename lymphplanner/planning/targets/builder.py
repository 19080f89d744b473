"""Construction of CTVs and PTVs from their contributions and the user's adjustments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.adjustments import TargetEdit
from lymphplanner.planning.policy import RgbColour
from lymphplanner.planning.presets import SourceVolume
from lymphplanner.planning.selection.overrides import Selection
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.target_layout import TargetGroup, TargetSpec, list_target_specs
from lymphplanner.planning.targets.contributions import ContributionCollector
from lymphplanner.planning.targets.dose_levels import resolve_requested_doses_gy
from lymphplanner.planning.targets.mask_cache import MaskCache
from lymphplanner.planning.targets.ptv import PtvRule, TargetPair
from lymphplanner.planning.targets.tissue import TissueMap

_CACHED_RESULT_COUNT = 48
"""Enough for every target of a plan, its combinations and the plan before the last change."""


@dataclass(frozen=True, eq=False)
class Target:
    """A CTV or PTV with its prescribed dose."""

    name: str
    mask: Mask
    kind: Literal["CTV", "PTV"]
    dose_gy: float
    colour_rgb: RgbColour
    group: TargetGroup
    description: str
    """What the CTV contains, such as `involved levels`."""
    fraction_count: int | None
    """That of the plan's highest dose, since all doses are delivered together."""
    is_final: bool
    """False if the target is part of a joined one."""
    key: str
    """Identifies the target under any preset."""
    computed_mask: Mask
    """The mask without the user's edit of this target."""

    @property
    def is_edited(self) -> bool:
        return self.mask is not self.computed_mask


@dataclass(frozen=True, eq=False)
class _Result:
    """One CTV and its PTV, before and after their own edits."""

    computed_ctv: Mask
    pair: TargetPair
    computed_ptv: Mask
    edited_ptv: Mask
    ctv_edit: TargetEdit | None
    ptv_edit: TargetEdit | None


@dataclass(frozen=True)
class _Inputs:
    """Everything that a `_Result` depends on. Masks and edits compare by identity."""

    key: str
    ptv_rule: PtvRule
    contributions: frozenset[TargetPair]
    avoided: frozenset[Mask]
    gtvs: frozenset[Mask]
    inherited: frozenset[Mask]
    """The additions to the CTVs of the same group with a higher dose."""
    edited_parts: frozenset[_Result]
    """For a joined target with an edited PTV among its parts: all its parts."""
    ctv_edit: TargetEdit | None
    ptv_edit: TargetEdit | None


class TargetBuilder:
    """Builds targets on the CT that `tissue` classifies, and reuses unchanged results."""

    def __init__(self, tissue: TissueMap) -> None:
        self.tissue = tissue
        self._cache = MaskCache()
        self._last_pairs: dict[tuple[str, PtvRule], TargetPair] = {}
        self._get_result = lru_cache(_CACHED_RESULT_COUNT)(self._compute_result)

    def build_targets(self, state: CaseState, selection: Selection) -> tuple[Target, ...]:
        """Return each CTV of `state` that has content under `selection`, followed by its PTV.

        Joined targets exist if anything besides the nodal targets has a dose.
        """
        specs = list_target_specs(state.preset, state.policy.names)
        collector, results = self._create_collector(state), dict[TargetSpec, _Result]()
        by_dose = sorted(specs, key=lambda spec: -spec.definition.dose_gy)
        for spec in (spec for spec in by_dose if spec.group is not TargetGroup.JOINED):
            if contributions := collector.collect_pairs(spec, selection):
                results[spec] = self._get_result(
                    self._collect_inputs(spec, state, contributions, results)
                )
        parts = [(spec.definition.dose_gy, result.pair) for spec, result in results.items()]
        primary_gy = [s.definition.dose_gy for s in results if s.group is TargetGroup.PRIMARY]
        extras = [
            (dose_gy, collector.copy_source(structure.mask))
            for name, dose_gy in resolve_requested_doses_gy(state).items()
            if (structure := state.structures.get(name))
            and not (structure.level or structure.mask.is_empty)
            and not (structure.role is Role.PRIMARY_CTV and dose_gy in primary_gy)
        ]
        is_joined = bool(extras) or any(spec.group is not TargetGroup.NODAL for spec in results)
        for spec in (spec for spec in by_dose if is_joined and spec.group is TargetGroup.JOINED):
            dose_gy = spec.definition.dose_gy
            if any(part_gy == dose_gy for part_gy, _ in (*parts, *extras)):
                contributions = [pair for gy, pair in (*parts, *extras) if gy >= dose_gy]
                results[spec] = self._get_result(
                    self._collect_inputs(spec, state, contributions, results)
                )
        fraction_count = next(iter(results)).definition.fraction_count if results else None
        return tuple(
            target
            for spec in specs
            if spec in results
            for target in _create_targets(spec, results[spec], state, fraction_count, is_joined)
        )

    def prefill_cache(self, state: CaseState) -> None:
        """Cache the CTV and PTV contribution of every level in `state`."""
        collector = self._create_collector(state)
        for row in state.preset.targets:
            if row.source_volume is SourceVolume.SELECTED_LEVELS:
                for mask in state.get_masks(Role.LEVEL):
                    collector.crop_source(mask, row)

    def _create_ptv_rule(self, state: CaseState) -> PtvRule:
        return PtvRule(self.tissue, state.preset.ptv_margin_mm, state.preset.skin_crop_mm)

    def _create_collector(self, state: CaseState) -> ContributionCollector:
        return ContributionCollector(state, self._create_ptv_rule(state), self._cache)

    def _collect_inputs(
        self,
        spec: TargetSpec,
        state: CaseState,
        contributions: Iterable[TargetPair],
        earlier: dict[TargetSpec, _Result],
    ) -> _Inputs:
        adjustments, is_joined = state.adjustments, spec.group is TargetGroup.JOINED
        higher = {
            s: r for s, r in earlier.items() if s.definition.dose_gy >= spec.definition.dose_gy
        }
        parts = [r for s, r in higher.items() if is_joined and s.group is not TargetGroup.JOINED]
        avoided_names = () if is_joined else adjustments.avoided & state.structures.keys()
        gtvs = *state.get_masks(Role.PRIMARY_GTV), *state.get_masks(Role.NODAL_GTV)
        return _Inputs(
            spec.key,
            self._create_ptv_rule(state),
            frozenset(contributions),
            frozenset(state.structures[name].mask for name in avoided_names),
            frozenset(gtvs if avoided_names else ()),
            frozenset(
                r.ctv_edit.added for s, r in higher.items() if s.group is spec.group and r.ctv_edit
            ),
            frozenset(parts if any(part.ptv_edit for part in parts) else ()),
            adjustments.edits.get(format_target_key("CTV", spec)),
            adjustments.edits.get(format_target_key("PTV", spec)),
        )

    def _compute_result(self, inputs: _Inputs) -> _Result:
        pairs = inputs.contributions
        grid = next(iter(pairs)).ctv.grid
        pair = TargetPair(
            Mask.from_union(grid, (each.ctv for each in pairs)),
            Mask.from_union(grid, (each.ptv for each in pairs)),
        )
        computed_ctv = pair.ctv
        if inputs.avoided:
            computed_ctv -= Mask.from_union(grid, inputs.avoided) - Mask.from_union(
                grid, inputs.gtvs
            )
        if inputs.inherited:
            computed_ctv = Mask.from_union(grid, (computed_ctv, *inputs.inherited))
        ctv = inputs.ctv_edit.apply_to_mask(computed_ctv) if inputs.ctv_edit else computed_ctv
        if ctv is not pair.ctv:
            key = inputs.key, inputs.ptv_rule
            references = pair, *filter(None, [self._last_pairs.get(key)])
            pair = TargetPair(ctv, inputs.ptv_rule.update_pair(ctv, references).ptv)
            self._last_pairs[key] = pair
        computed_ptv = _inherit_ptv_edits(pair, list(inputs.edited_parts))
        ptv = inputs.ptv_edit.apply_to_mask(computed_ptv) if inputs.ptv_edit else computed_ptv
        return _Result(computed_ctv, pair, computed_ptv, ptv, inputs.ctv_edit, inputs.ptv_edit)


def format_target_key(kind: str, spec: TargetSpec) -> str:
    """Return the `Target.key` of the CTV or PTV (`kind`) of `spec`."""
    return f"{kind} {spec.key}"


def _inherit_ptv_edits(joined: TargetPair, parts: Sequence[_Result]) -> Mask:
    """Return the PTV of `joined` with the PTV edits of its `parts`. A removed voxel stays if
    another part or the CTV contains it.
    """
    if not parts:
        return joined.ptv
    grid, edits = joined.ptv.grid, [part.ptv_edit for part in parts if part.ptv_edit]
    removed = Mask.from_union(grid, (edit.removed for edit in edits)) - joined.ctv
    for part in parts:
        removed -= part.edited_ptv
    return Mask.from_union(grid, (joined.ptv, *(edit.added for edit in edits))) - removed


def _create_targets(
    spec: TargetSpec, result: _Result, state: CaseState, fraction_count: int | None, is_joined: bool
) -> tuple[Target, Target]:
    row = spec.definition
    colour = state.policy.get_colour(row.ctv_name, row.colour)
    lighter_colour = "#" + bytes((part + 255) // 2 for part in colour).hex()

    def create_target(
        kind: Literal["CTV", "PTV"], name: str, colour_rgb: RgbColour, mask: Mask, computed: Mask
    ) -> Target:
        return Target(
            name=name,
            mask=mask,
            kind=kind,
            dose_gy=row.dose_gy,
            colour_rgb=colour_rgb,
            group=spec.group,
            description=spec.description,
            fraction_count=fraction_count,
            is_final=spec.group is TargetGroup.JOINED or not is_joined,
            key=format_target_key(kind, spec),
            computed_mask=computed,
        )

    ptv_colour = state.policy.get_colour(row.ptv_name, lighter_colour)
    return (
        create_target("CTV", row.ctv_name, colour, result.pair.ctv, result.computed_ctv),
        create_target("PTV", row.ptv_name, ptv_colour, result.edited_ptv, result.computed_ptv),
    )
