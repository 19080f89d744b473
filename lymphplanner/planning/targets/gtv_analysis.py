"""Inference of the clinical findings from the lesions of a case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.errors import InputError
from lymphplanner.imaging.components import find_connected_components
from lymphplanner.planning.clinical import MAX_NODE_MM, Burden, Clinical
from lymphplanner.planning.selection.burden import find_contradiction
from lymphplanner.planning.selection.n_category import derive_n_category
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.level_overlap import compute_overlaps_cc
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.targets.lesions import Lesion, list_suspected_nodes
from lymphplanner.planning.targets.midline import compute_midline_distances_mm
from lymphplanner.risk.findings import Findings, Modality, Status

MIN_CROSSING_MM = 2
"""The extension beyond the midline above which a tumour crosses it."""
MIN_CENTRAL_FRACTION = 0.4
"""A tumour with at least this fraction of its volume on each side is central."""


@dataclass(frozen=True)
class Proposal:
    """Findings inferred from the GTVs. A field is None if the GTV that it needs is absent."""

    positive: frozenset[Level] | None
    laterality: Laterality | None
    crosses_midline: bool | None
    notes: tuple[str, ...]
    lesions: tuple[Lesion, ...] = ()
    burdens: dict[Side, Burden] = field(default_factory=dict)
    """The number and largest size of each side's nodes. A GTV does not show extranodal
    extension."""
    n_category: str | None = None
    """The category that confirming would give, such as `cN2b`; None until the site is known."""

    def is_pending(self, clinical: Clinical) -> bool:
        """Return whether confirming would assign a role or add anything to `clinical`."""
        if not self.lesions:
            return False
        is_guessed = not all(lesion.is_confirmed for lesion in self.lesions)
        needs_side = clinical.tumour is None and self.laterality is not None
        return is_guessed or needs_side or self.apply_to_clinical(clinical) != clinical

    def apply_to_clinical(
        self, clinical: Clinical, site: Site | None = None, t_category: int | None = None
    ) -> Clinical:
        """Return `clinical` with the proposed findings. No stated finding is removed or reduced,
        and a stated side stays.

        `site` and `t_category` default to those in `clinical`. Raises `InputError` if they are
        given, and neither `clinical` nor a primary GTV supplies the side.
        """
        clinical = replace(clinical, tumour=self._merge_tumour(clinical.tumour, site, t_category))
        findings, stated_burdens = clinical.findings, clinical.burdens
        has_only_primaries = self.laterality is not None and self.positive is None
        if findings is None and (self.positive or has_only_primaries):
            findings = Findings.of((), Modality.CT)
        if findings is not None and findings != clinical.findings:
            clinical = clinical.with_findings(findings)
        if findings is not None and (
            added := (self.positive or frozenset[Level]()) - findings.positive
        ):
            findings = findings.with_status(added, Status.POSITIVE, Modality.CT)
            clinical = clinical.with_findings(findings)
        extranodal = {s: Burden(extranodal=True) for s, b in stated_burdens.items() if b.extranodal}
        clinical = replace(clinical, burdens={**extranodal, **clinical.burdens})
        return fill_burdens(clinical, self.lesions, raise_stated=True)

    def _merge_tumour(
        self, tumour: Tumour | None, site: Site | None, t_category: int | None
    ) -> Tumour | None:
        if tumour is not None:
            crosses_midline = self.crosses_midline or tumour.crosses_midline
            return replace(
                tumour,
                site=site or tumour.site,
                t_category=tumour.t_category if t_category is None else t_category,
                crosses_midline=self.crosses_midline
                if crosses_midline is None
                else crosses_midline,
            )
        if site is None or t_category is None:
            return None
        if self.laterality is None:
            raise InputError("There is no primary GTV.", advice="State the tumour's side.")
        return Tumour(site, t_category, self.laterality, self.crosses_midline)


def propose_findings(state: CaseState, lesions: Sequence[Lesion]) -> Proposal:
    """Infer the positive levels and burdens from the nodes in `lesions`, and the laterality from
    the primary tumours, relative to the levels in `state`.
    """
    levels = state.nonempty_level_masks
    if not levels:
        return Proposal(None, None, None, ())
    nodes = [lesion for lesion in lesions if lesion.role is Role.NODAL_GTV]
    positive = frozenset[Level]().union(*(node.levels for node in nodes)) if nodes else None
    notes = [f"{lesion.name}: {lesion.format_summary()}." for lesion in lesions]
    notes += list_suspected_nodes(state, lesions)
    if lesions and not nodes and state.clinical.findings is None:
        notes.append("There is no nodal GTV: confirming states that no level is positive.")
    laterality, crosses_midline = None, None
    primaries = [lesion.mask for lesion in lesions if lesion.role is Role.PRIMARY_GTV]
    distances_mm = compute_midline_distances_mm(primaries, levels) if primaries else None
    if distances_mm is not None:
        left_fraction = float(np.mean(distances_mm > 0))
        notes.append(f"{100 * left_fraction:.0f} % of the primary GTV lies left of the midline.")
        laterality = Laterality.LEFT if left_fraction > 0.5 else Laterality.RIGHT
        crosses_midline = bool(min(distances_mm.max(), -distances_mm.min()) > MIN_CROSSING_MM)
        if min(left_fraction, 1 - left_fraction) >= MIN_CENTRAL_FRACTION:
            laterality, crosses_midline = Laterality.CENTRAL, True
    proposal = Proposal(positive, laterality, crosses_midline, tuple(notes), tuple(lesions))
    confirmed = proposal.apply_to_clinical(state.clinical)
    is_staged = bool(lesions and confirmed.tumour and confirmed.findings)
    category = derive_n_category(confirmed) if is_staged else None
    return replace(
        proposal,
        burdens=measure_burdens(confirmed, lesions),
        n_category=category.label if category else None,
    )


def measure_burdens(clinical: Clinical, lesions: Iterable[Lesion]) -> dict[Side, Burden]:
    """Return the number and largest size of the nodes in `lesions`, for each side that has nodes
    and a positive level in `clinical`.
    """
    nodes = [lesion for lesion in lesions if lesion.role is Role.NODAL_GTV]
    burdens = {}
    for side in Side:
        positive = clinical.get_positive_levels(side)
        on_side = [node for node in nodes if node.side is side or node.levels & positive]
        if positive and on_side:
            largest_mm = min(max(round(node.largest_mm) for node in on_side), MAX_NODE_MM)
            # Two outlines of one node, as from CT and PET, count once.
            node_count = sum(
                all((node.mask & other.mask).is_empty for other in on_side[:index])
                for index, node in enumerate(on_side)
            )
            burdens[side] = Burden(node_count > 1, float(max(largest_mm, 1)))
    return burdens


def fill_burdens(
    clinical: Clinical, lesions: Sequence[Lesion], *, raise_stated: bool = False
) -> Clinical:
    """Return `clinical` with each side's unstated node count and size measured from `lesions`.

    A side is skipped if a positive level has no node, since that node may be the largest. With
    `raise_stated`, milder stated values are replaced too, and an N category that contradicts the
    result is discarded. Without it, such a category leaves `clinical` unchanged.
    """
    burdens = dict(clinical.burdens)
    outlined_levels = frozenset[Level]().union(*(lesion.levels for lesion in lesions))
    for side, measured in measure_burdens(clinical, lesions).items():
        is_complete = clinical.get_positive_levels(side) <= outlined_levels
        burden = burdens.get(side, Burden())
        for name in ("several", "largest_mm"):
            stated_value, value = getattr(burden, name), getattr(measured, name)
            if is_complete if stated_value is None else raise_stated and value > stated_value:
                burden = burdens[side] = replace(burden, **{name: value})
    filled = replace(clinical, burdens=burdens)
    if filled != clinical and clinical.n_category and find_contradiction(filled):
        return replace(filled, n_category=None) if raise_stated else clinical
    return filled


def find_levels_without_gtv(state: CaseState) -> frozenset[Level]:
    """Return the positive levels in `state` that overlap no nodal GTV."""
    if not state.clinical.positive_levels:
        return frozenset()
    levels = state.nonempty_level_masks
    nodes = (
        node for gtv in state.get_masks(Role.NODAL_GTV) for node in find_connected_components(gtv)
    )
    return state.clinical.positive_levels.difference(
        *(compute_overlaps_cc(node, levels) for node in nodes)
    )
