"""An immutable view of a case state, with the selection and the targets derived from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.clinical import Clinical, Intent
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import Preset
from lymphplanner.planning.selection.combinations import Suggestion
from lymphplanner.planning.selection.overrides import Selection, resolve_selection
from lymphplanner.planning.stale_targets import find_stale_target_names
from lymphplanner.planning.state import CaseState
from lymphplanner.planning.structures.naming import make_unique_name
from lymphplanner.planning.structures.structure import Role, Structure
from lymphplanner.planning.suggestion_cache import SuggestionCache
from lymphplanner.planning.targets.builder import Target, TargetBuilder
from lymphplanner.planning.targets.dose_levels import compute_level_doses_gy
from lymphplanner.planning.targets.gtv_analysis import (
    Proposal,
    find_levels_without_gtv,
    propose_findings,
)
from lymphplanner.planning.targets.lesions import Lesion, find_lesions
from lymphplanner.planning.targets.mask_cache import MaskCache
from lymphplanner.planning.targets.tissue import TissueMap
from lymphplanner.planning.undo.audit import AuditEntry
from lymphplanner.risk.assessment import Assessment, Estimate
from lymphplanner.segmentation.result import ModelInfo


class CaseSnapshot:
    """One `state` with its `audit` trail and `hidden` names. Any thread may read it.

    Derived values are computed on first use. Those of `previous`, an earlier snapshot of the same
    CT, are reused while their inputs are the same objects.
    """

    def __init__(
        self,
        state: CaseState,
        audit: Iterable[AuditEntry] = (),
        hidden: frozenset[str] = frozenset(),
        previous: CaseSnapshot | None = None,
    ) -> None:
        self.state, self.audit, self.hidden = state, tuple(audit), hidden
        self.ct, self.volume, self.grid = state.ct, state.ct.volume, state.grid
        self.tissue: TissueMap = previous.tissue if previous else TissueMap(self.volume)
        self._builder: TargetBuilder = previous._builder if previous else TargetBuilder(self.tissue)
        self.suggestion_cache: SuggestionCache = (
            previous.suggestion_cache if previous else SuggestionCache()
        )
        self._mask_cache: MaskCache = previous._mask_cache if previous else MaskCache()
        self._cache: dict[str, tuple[tuple[Any, ...], Any]] = (
            previous._cache.copy() if previous else {}
        )

    def with_state(
        self, state: CaseState, audit: Sequence[AuditEntry], hidden: frozenset[str]
    ) -> CaseSnapshot:
        """Return a snapshot of `state`, `audit` and `hidden`: this one if they are unchanged."""
        if state is self.state and hidden is self.hidden and len(audit) == len(self.audit):
            return self
        return CaseSnapshot(state, audit, hidden, self)

    def snapshot(self) -> CaseSnapshot:
        """Return this snapshot, so that a function can accept a `Case` or a `CaseSnapshot`."""
        return self

    @property
    def policy(self) -> Policy:
        return self.state.policy

    @property
    def preset(self) -> Preset:
        return self.state.preset

    @property
    def clinical(self) -> Clinical:
        return self.state.clinical

    @property
    def segmentation_model(self) -> ModelInfo | None:
        """The model that predicted the levels, or None before segmentation."""
        return self.state.segmentation_model

    @property
    def reviewer(self) -> str:
        return self.state.reviewer

    @property
    def structures(self) -> Mapping[str, Structure]:
        return self.state.structures

    @property
    def level_masks(self) -> dict[Level, Mask]:
        return {level: s.mask for s in self.structures.values() if (level := s.level)}

    def get_masks(self, role: Role) -> list[Mask]:
        return self.state.get_masks(role)

    def find_level_at(self, index_zyx: tuple[int, int, int]) -> Level | None:
        """Return the level that contains the voxel `index_zyx`, or None."""
        return next(
            (k for k, mask in self.level_masks.items() if mask.contains_voxel(index_zyx)), None
        )

    def compute_volume_cc(self, levels: Iterable[Level]) -> float:
        """Return the volume of the union of `levels` in cc, before cropping and margins."""
        masks = self.level_masks
        return Mask.from_union(self.grid, (masks[k] for k in levels if k in masks)).volume_cc

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        """The connected components of the GTVs, including those whose role is a guess."""
        return self._get_cached(
            "lesions", lambda _: find_lesions(self.state, self._mask_cache), self.structures
        )

    def proposal(self, *, include_guesses: bool = True) -> Proposal:
        """Return the findings that the GTVs imply; those without a role only if
        `include_guesses`.
        """
        lesions = [lesion for lesion in self.lesions if include_guesses or lesion.is_confirmed]
        return self._get_cached(
            f"proposal-{include_guesses}",
            lambda *_: propose_findings(self.state, lesions),
            self.structures,
            self.clinical,
        )

    @property
    def suggestion(self) -> Suggestion | None:
        """The risks and the combinations; None until the tumour and the findings are stated."""
        state = self.state
        if state.clinical.tumour is None or state.clinical.findings is None:
            return None
        return self._get_cached(
            "suggestion", self.suggestion_cache.get_suggestion, state.clinical, state.policy
        )

    @property
    def level_selection(self) -> Selection:
        return self._get_cached(
            "selection", resolve_selection, self.state.overrides, self.clinical, self.suggestion
        )

    @property
    def selected(self) -> frozenset[Level]:
        return self.level_selection.levels

    @property
    def combination_name(self) -> str:
        """The name of the combination to which the level overrides apply."""
        return self.level_selection.name

    @property
    def departures(self) -> tuple[str, ...]:
        return self.level_selection.departures

    def reason(self, level: Level) -> str:
        """Return why `level` is or is not selected."""
        return self.level_selection.reasons[level]

    @property
    def residual(self) -> Estimate | None:
        """The risk of occult disease in the unselected levels, or None without a risk model."""
        assessment = self.suggestion and self.suggestion.assessment
        if assessment is None:
            return None
        return self._get_cached("residual", Assessment.residual, assessment, self.selected)

    @property
    def targets(self) -> tuple[Target, ...]:
        if self.suggestion is None:
            return ()
        return self._get_cached(
            "targets", self._builder.build_targets, self.state, self.level_selection
        )

    def build_targets_for(self, levels: Iterable[Level]) -> tuple[Target, ...]:
        """Return the targets that selecting `levels` would give."""
        selection = replace(self.level_selection, levels=frozenset(levels))
        return self._builder.build_targets(self.state, selection)

    def find_target(self, name: str) -> Target | None:
        """Return the target `name`, or None. An editable structure with that name hides it."""
        if (structure := self.structures.get(name)) and not structure.read_only:
            return None
        return next((target for target in self.targets if target.name == name), None)

    def get_mask(self, name: str) -> Mask:
        """Return the mask of the target or structure `name`. Raises `InputError` if unknown."""
        if found := self.find_target(name) or self.structures.get(name):
            return found.mask
        known = ", ".join((*(target.name for target in self.targets), *self.structures)) or "none"
        raise InputError(f"There is no structure called {name!r}.", advice=f"Found: {known}.")

    @property
    def level_doses_gy(self) -> dict[Level, float]:
        """The dose of each selected level."""
        return compute_level_doses_gy(self.state, self.selected)

    @property
    def treated_levels(self) -> frozenset[Level]:
        """The selected levels that have a contour, and are therefore in a target."""
        return self.selected.intersection(self.state.nonempty_level_masks)

    @property
    def positive_levels_without_gtv(self) -> frozenset[Level]:
        """The positive levels without a nodal GTV; empty for a post-operative case."""
        definitive = self.clinical.intent is Intent.DEFINITIVE
        return find_levels_without_gtv(self.state) if definitive else frozenset()

    @property
    def export_names(self) -> dict[str, str]:
        """The unique ROI name of each exported structure. Targets, then predicted structures,
        have priority in a name collision.
        """
        used_names = [self.policy.get_export_name(target.name) for target in self.targets]
        names, stale_names = {}, find_stale_target_names(self.state)
        for name, structure in self.structures.items():
            if structure.exported and (structure.imported or not structure.mask.is_empty):
                imported_name = structure.imported.name if structure.imported else None
                names[name] = make_unique_name(
                    stale_names.get(name) or imported_name or self.policy.get_export_name(name),
                    used_names,
                )
                used_names.append(names[name])
        return names

    def prepare_targets(self) -> None:
        """Fill the target builder's cache for every level. Thread-safe."""
        self._builder.prefill_cache(self.state)

    def _get_cached[T](self, name: str, compute: Callable[..., T], *inputs: Any) -> T:
        """Return `compute(*inputs)`, cached under `name` by the identity of `inputs`."""
        cached = self._cache.get(name)
        if cached is None or any(
            old is not new for old, new in zip(cached[0], inputs, strict=True)
        ):
            cached = self._cache[name] = inputs, compute(*inputs)
        return cached[1]
