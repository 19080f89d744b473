"""The contribution of each level, GTV and bed to a target.

Cropping and margins distribute over a union. Each source is therefore cropped and expanded once,
and a change of selection only recomputes the union.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.imaging.components import find_connected_components
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.presets import SourceVolume, TargetDefinition
from lymphplanner.planning.selection.burden import resolve_side_burdens
from lymphplanner.planning.selection.overrides import Selection
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.target_layout import TargetGroup, TargetSpec
from lymphplanner.planning.targets.dose_levels import find_target_levels, resolve_requested_doses_gy
from lymphplanner.planning.targets.lesions import find_node_side
from lymphplanner.planning.targets.mask_cache import MaskCache
from lymphplanner.planning.targets.primary import expand_primary
from lymphplanner.planning.targets.ptv import PtvRule, TargetPair

POSITIVE_MARGINS = "positive-margins"


class ContributionCollector:
    """Expands the sources in `state` with `ptv_rule`, and keeps the results in `cache`."""

    def __init__(self, state: CaseState, ptv_rule: PtvRule, cache: MaskCache) -> None:
        self._state, self._ptv_rule, self._cache = state, ptv_rule, cache

    def collect_pairs(self, spec: TargetSpec, selection: Selection) -> list[TargetPair]:
        """Return the contributions to the primary, nodal or bed target `spec` under `selection`."""
        state, row = self._state, spec.definition
        needs_positive_margins = row.source_volume is SourceVolume.BED_WITH_POSITIVE_MARGINS
        if needs_positive_margins and not state.clinical.conditions.get(POSITIVE_MARGINS):
            return []
        if spec.group is TargetGroup.BED:
            return [self.crop_source(bed, row) for bed in state.get_masks(Role.BED)]
        if spec.group is TargetGroup.PRIMARY:
            return self._collect_primary_pairs(spec)
        levels = find_target_levels(row, state, selection.levels)
        masks = (self._get_treated_mask(level, selection) for level in levels)
        return [*(self.crop_source(mask, row) for mask in masks if mask), *self._expand_nodes(row)]

    def crop_source(self, mask: Mask, row: TargetDefinition) -> TargetPair:
        """Return the contribution of `mask`, cropped as `row` requires."""
        crop_mask = partial(self._ptv_rule.tissue.crop_mask, bone=row.crop_bone, air=row.crop_air)
        return self._get_pair(mask, ("cropped", row.crop_bone, row.crop_air), crop_mask)

    def copy_source(self, mask: Mask) -> TargetPair:
        """Return the contribution of the uncropped `mask`."""
        # A cached value that referred to `mask` itself would never be released.
        return self._get_pair(mask, "whole", lambda _: Mask(mask.grid, mask.box, mask.voxels))

    def _collect_primary_pairs(self, spec: TargetSpec) -> list[TargetPair]:
        """A supplied primary CTV with the dose of `spec` replaces the margins."""
        state, dose_gy = self._state, spec.definition.dose_gy
        gtvs = state.get_masks(Role.PRIMARY_GTV)
        supplied = {
            structure.mask: supplied_gy
            for name, supplied_gy in resolve_requested_doses_gy(state).items()
            if (structure := state.structures.get(name))
            and structure.role is Role.PRIMARY_CTV
            and not structure.mask.is_empty
        }
        masks = [mask for mask, supplied_gy in supplied.items() if supplied_gy >= dose_gy]
        if dose_gy in supplied.values():
            return [self.copy_source(mask) for mask in (*masks, *gtvs)]
        expanded = [self._expand_primary(gtv, mm) for gtv in gtvs for mm in spec.margins_mm]
        return [*expanded, *map(self.copy_source, masks if expanded else ())]

    def _expand_primary(self, gtv: Mask, margin_mm: float) -> TargetPair:
        preset, is_invaded = self._state.preset, self._state.adjustments.is_bone_invaded
        margins_mm = preset.primary_margin_mm, preset.primary_outer_margin_mm
        rule = self._ptv_rule

        def compute_pairs(_: Mask) -> dict[float, TargetPair]:
            ctvs = expand_primary(gtv, margins_mm, rule.tissue, is_bone_invaded=is_invaded)
            return {mm: rule.expand_ctv(ctv) for mm, ctv in ctvs.items()}

        return self._cache.get_value(gtv, (margins_mm, is_invaded, rule), compute_pairs)[margin_mm]

    def _expand_nodes(self, row: TargetDefinition) -> Iterator[TargetPair]:
        for node, margin_mm in self._node_margins_mm.items():
            key = "node", margin_mm, row.crop_bone, row.crop_air
            yield self._get_pair(node, key, partial(self._expand_node, margin_mm, row))

    @cached_property
    def _node_margins_mm(self) -> dict[Mask, float]:
        """The margin of each connected component of the nodal GTVs."""
        state, preset, margins_mm = self._state, self._state.preset, {}
        burdens = resolve_side_burdens(state.clinical)
        for gtv in state.get_masks(Role.NODAL_GTV):
            for node in self._cache.get_value(gtv, "nodes", find_connected_components):
                side = find_node_side(node, state.nonempty_level_masks)
                sides = {side} if side else set(burdens) or set(Side)
                is_extranodal = any(s not in burdens or burdens[s].extranodal for s in sides)
                margins_mm[node] = (
                    preset.extranodal_margin_mm if is_extranodal else preset.gtv_margin_mm
                )
        return margins_mm

    def _expand_node(self, margin_mm: float, row: TargetDefinition, node: Mask) -> Mask:
        expanded = apply_margin(node, margin_mm)
        return (
            self._ptv_rule.tissue.crop_mask(expanded, bone=row.crop_bone, air=row.crop_air) | node
        )

    def _get_pair(
        self, source: Mask, key: Hashable, compute_ctv: Callable[[Mask], Mask]
    ) -> TargetPair:
        rule = self._ptv_rule
        return self._cache.get_value(
            source, (key, rule), lambda _: rule.expand_ctv(compute_ctv(source))
        )

    def _get_treated_mask(self, level: Level, selection: Selection) -> Mask | None:
        """Return the mask of `level` with the protocol's cranial extension and without spared
        organs, or None if it is empty.
        """
        state = self._state
        level_masks = state.nonempty_level_masks
        if level not in level_masks:
            return None
        mask = level_masks[level]
        for extension in state.policy.protocol.find_cranial_extensions(state.clinical.tumour):
            if extension.level == level.name and (
                limit_mask := level_masks.get(Level(extension.up_to, level.side))
            ):
                stop = limit_mask.box[0].stop
                mask = self._cache.get_value(mask, stop, partial(_extend_cranially, stop=stop))
        for organ in () if level in state.clinical.positive_levels else selection.minus_organs:
            if spared := state.structures.get(organ.roi_name):
                mask = self._cache.get_value(
                    mask, spared.mask, partial(_subtract_mask, other=spared.mask)
                )
        return None if mask.is_empty else mask


def _subtract_mask(mask: Mask, other: Mask) -> Mask:
    return mask - other


def _extend_cranially(mask: Mask, stop: int) -> Mask:
    """Copy the union of the top 10 mm of `mask` to each higher slice below the index `stop`."""
    z, y, x = mask.box
    z_mm = mask.grid.z_mm[z]
    box = slice(z.start, max(z.stop, stop)), y, x
    voxels = mask.to_array(box)
    voxels[len(z_mm) :] = mask.voxels[z_mm > z_mm[-1] - 10].any(axis=0)
    return Mask.from_array(mask.grid, voxels, box)
