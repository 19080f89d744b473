"""The lesions of a case: each connected component of a GTV, with its role and measurements."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.organs import PAROTID, SUBMANDIBULAR
from lymphplanner.errors import InputError
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.imaging.margins import apply_margin
from lymphplanner.imaging.mask import Mask
from lymphplanner.nodes.measurement import measure_node
from lymphplanner.planning.clinical import format_levels
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.components import name_components, partition_mask
from lymphplanner.planning.structures.level_overlap import (
    MIN_OVERLAP_CC,
    MIN_OVERLAP_FRACTION,
    find_overlapping_levels,
)
from lymphplanner.planning.structures.naming import DERIVED_ROI_PATTERN, infer_role, is_gtv_name
from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.planning.targets.gtv_parts import is_in_levels, separate_nodes
from lymphplanner.planning.targets.mask_cache import MaskCache

GTV_ROLES = Role.PRIMARY_GTV, Role.NODAL_GTV
MIN_PRIMARY_IN_LEVEL_CC = 3
"""A primary GTV with this volume in one level may include a node."""
CONTACT_MM = 2
"""The thickness of the shell around a node in which contact is measured."""
MIN_MUSCLE_FRACTION, MUSCLE_SLICE_COUNT = 0.5, 3
MUSCLE_HU = 20, 100
MUSCLE = "muscle"


@dataclass(frozen=True, eq=False)
class Lesion:
    """One connected component of the structure `source`."""

    name: str
    """`source` if that has one component, else the name that splitting it would give."""
    source: str
    component_index: int
    source_components: tuple[Mask, ...]
    """The partition of `source` in which `mask` has `component_index`."""
    mask: Mask
    role: Role
    is_confirmed: bool
    """Whether `source` has `role`. Otherwise `role` is a guess."""
    levels: frozenset[Level]
    """The levels that it overlaps; empty for a primary tumour."""
    side: Side | None
    """The side of a node; None on the midline and for a primary tumour."""
    largest_mm: float
    contacts: tuple[str, ...]
    """The ROI names of the salivary glands that a node touches, and `MUSCLE`."""

    def format_summary(self) -> str:
        """Return the role, size, levels and contacts as one phrase."""
        size = f"{self.largest_mm:.0f} mm, {self.mask.volume_cc:.1f} cc"
        if self.role is not Role.NODAL_GTV:
            return f"primary tumour, {size}"
        levels = format_levels(self.levels) if self.levels else "no level"
        contacts = f", touches {' + '.join(self.contacts)}" if self.contacts else ""
        return f"node in {levels}, {size}{contacts}"


def find_unassigned_gtvs_cc(state: CaseState) -> dict[str, float]:
    """Return, for each ROI in `state` that is named as a GTV but has no role, its volume in cc
    outside all nodal and primary GTVs.

    ROIs are processed in ascending volume, and no voxel is counted twice.
    """
    counted, found = [*state.get_masks(Role.NODAL_GTV), *state.get_masks(Role.PRIMARY_GTV)], {}
    named = (
        structure
        for name, structure in state.structures.items()
        if structure.role is Role.OTHER
        and "gtv" in name.casefold()
        and not DERIVED_ROI_PATTERN.search(name)
    )
    for structure in sorted(named, key=lambda structure: structure.mask.volume_cc):
        unassigned_cc = reduce(Mask.__sub__, counted, structure.mask).volume_cc
        if unassigned_cc > min(MIN_OVERLAP_CC, MIN_OVERLAP_FRACTION * structure.mask.volume_cc):
            found[structure.name] = unassigned_cc
            counted.append(structure.mask)
    return found


def find_node_side(node: Mask, levels: Mapping[Level, Mask]) -> Side | None:
    """Return the side of the member of `levels` whose centroid is nearest to `node`; None for a
    midline level.
    """
    nearest = min(
        levels,
        key=lambda level: math.dist(levels[level].centroid_lps, node.centroid_lps),
        default=None,
    )
    return nearest.side if nearest else None


def find_lesions(state: CaseState, cache: MaskCache) -> tuple[Lesion, ...]:
    """Return the lesions of the GTVs in `state`: primary tumours first, then by descending volume.

    Once there are levels, the components of each ROI that is named as a GTV but was given no role
    are included with a guessed role.
    """
    unassigned = find_unassigned_gtvs_cc(state) if state.nonempty_level_masks else {}
    sources = [s for s in state.structures.values() if s.role in GTV_ROLES and not s.mask.is_empty]
    candidates = (state.structures[name] for name in unassigned if is_gtv_name(name))
    sources += [structure for structure in candidates if not structure.is_role_stated]
    lesions: list[Lesion] = []
    sources.sort(key=lambda s: s.role not in GTV_ROLES and infer_role(s.name) not in GTV_ROLES)
    for source in sources:
        lesions += list(_describe_components(source, state, lesions, cache))
    return tuple(sorted(lesions, key=lambda x: (GTV_ROLES.index(x.role), -x.mask.volume_cc)))


def _describe_components(
    source: Structure, state: CaseState, known: list[Lesion], cache: MaskCache
) -> Iterator[Lesion]:
    levels, is_confirmed = state.nonempty_level_masks, source.role in GTV_ROLES
    try:
        components = cache.get_value(source.mask, "parts", partial(partition_mask, source.name))
    except InputError:
        if not is_confirmed:
            return
        components = [source.mask]
    if not is_confirmed and infer_role(source.name) not in GTV_ROLES:
        parts = (
            [each] if _find_overlapped_roles(each, known) else separate_nodes(each, levels, cache)
            for each in components
        )
        components = sorted(chain.from_iterable(parts), key=lambda part: -part.volume_cc)
    names = name_components(source.name, len(components), state.structures)
    for index, (name, mask) in enumerate(zip(names, components, strict=True)):
        role = source.role if is_confirmed else _guess_role(source.name, mask, levels, known)
        if role is None:
            continue
        is_node = role is Role.NODAL_GTV
        side = find_node_side(mask, levels) if is_node else None
        yield Lesion(
            name,
            source.name,
            index,
            tuple(components),
            mask,
            role,
            is_confirmed,
            find_overlapping_levels(mask, levels) if is_node else frozenset(),
            side,
            cache.get_value(mask, "largest_mm", partial(_measure_largest_mm, state.ct.volume)),
            _find_contacts(mask, side, state, cache) if is_node else (),
        )


def _find_overlapped_roles(mask: Mask, known: list[Lesion]) -> set[Role]:
    return {lesion.role for lesion in known if not (lesion.mask & mask).is_empty}


def _guess_role(
    source_name: str, mask: Mask, levels: dict[Level, Mask], known: list[Lesion]
) -> Role | None:
    """Return the likely role of `mask`; None if the `known` lesions cover it, or if it joins a
    known primary tumour with a known node.
    """
    uncovered_cc = reduce(Mask.__sub__, (lesion.mask for lesion in known), mask).volume_cc
    if uncovered_cc <= min(MIN_OVERLAP_CC, MIN_OVERLAP_FRACTION * mask.volume_cc):
        return None
    if (named_role := infer_role(source_name)) in GTV_ROLES:
        return named_role
    if len(_find_overlapped_roles(mask, known)) > 1:
        return None
    return Role.NODAL_GTV if is_in_levels(mask, levels) else Role.PRIMARY_GTV


def list_suspected_nodes(state: CaseState, lesions: Sequence[Lesion]) -> Iterator[str]:
    """Yield a message for each level in `state` that is not positive, has none of the nodes in
    `lesions`, and contains `MIN_PRIMARY_IN_LEVEL_CC` of one of their primary tumours.
    """
    explained = state.clinical.positive_levels.union(*(lesion.levels for lesion in lesions))
    for primary in (lesion for lesion in lesions if lesion.role is Role.PRIMARY_GTV):
        for level, mask in state.nonempty_level_masks.items():
            volume_cc = (primary.mask & mask).volume_cc
            if volume_cc >= MIN_PRIMARY_IN_LEVEL_CC and level not in explained:
                yield (
                    f"{volume_cc:.0f} cc of {primary.name} lie in {level}: mark that level "
                    "positive if the outline includes a node."
                )


def _measure_largest_mm(volume: CtImage, mask: Mask) -> float:
    with suppress(InputError):
        return measure_node(volume, mask).largest_mm
    return max(volume.grid.spacing_zyx_mm)


def _find_contacts(
    node: Mask, side: Side | None, state: CaseState, cache: MaskCache
) -> tuple[str, ...]:
    """Return the glands within `CONTACT_MM` of `node`, and `MUSCLE` if that shell has no fat
    plane: `MIN_MUSCLE_FRACTION` of its half toward `side` has muscle's attenuation, on
    `MUSCLE_SLICE_COUNT` consecutive slices.
    """
    shell = cache.get_value(node, "shell", lambda mask: apply_margin(mask, CONTACT_MM) - mask)
    gland_names = (gland.roi_name for gland in (*PAROTID.values(), *SUBMANDIBULAR.values()))
    glands = {name: state.structures[name].mask for name in gland_names if name in state.structures}
    contacts = [name for name, gland in glands.items() if not (shell & gland).is_empty]
    box = node.box[0], *shell.box[1:]
    leftward_mm = node.grid.x_mm[box[2]] - node.centroid_lps[0]
    is_lateral = {Side.LEFT: leftward_mm >= 0, Side.RIGHT: leftward_mm <= 0, None: True}[side]
    candidates = reduce(Mask.__sub__, glands.values(), shell).to_array(box) & is_lateral
    hu = state.ct.volume.hu[box]
    muscle_counts, lateral_counts = (
        np.convolve(voxels.sum(axis=(1, 2)), np.ones(MUSCLE_SLICE_COUNT), "valid")
        for voxels in (
            candidates & (hu >= MUSCLE_HU[0]) & (hu <= MUSCLE_HU[1]),
            shell.to_array(box) & is_lateral,
        )
    )
    is_touching = np.any(muscle_counts > MIN_MUSCLE_FRACTION * lateral_counts)
    return (*contacts, MUSCLE) if is_touching else tuple(contacts)
