"""One patient's findings, encoded as calls and likelihoods on the levels of a spread model."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Tumour
from lymphplanner.risk.accuracy import PUBLISHED_ACCURACY, DiagnosticAccuracy
from lymphplanner.risk.findings import Findings, Modality, Status, merge_statuses
from lymphplanner.risk.level_mapping import ModelLevel, has_sublevel_contours
from lymphplanner.risk.spread import Floats, SpreadModel

_CALLS = {
    Status.POSITIVE: 1.0,
    Status.EQUIVOCAL: 0.5,
    Status.NEGATIVE: 0.0,
    Status.NOT_ASSESSED: np.nan,
}
_STATES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
"""`[state, sublevel]`: a healthy level, followed by the `PATTERNS` of an involved one."""


class PatientCalls:
    """The calls of one patient as `[side, level, 1]`, with the ipsilateral side first."""

    def __init__(self, tumour: Tumour, findings: Findings, model: SpreadModel) -> None:
        self._tumour, self._findings = tumour, findings
        self._statuses = {(modality, level): status for modality, level, status in findings.entries}
        ipsi = tumour.laterality.side or Side.LEFT
        self.levels_by_side = [
            [ModelLevel(name, side) for name in model.graph.levels]
            for side in (ipsi, ipsi.opposite_side)[: model.side_count]
        ]
        self._unassessed = np.full((model.side_count, len(model.graph.levels), 1), np.nan)
        self._calls = {
            modality: np.array(
                [[[self._encode_call(modality, k)] for k in row] for row in self.levels_by_side]
            )
            for modality in findings.modalities
        }
        self.scans = {m.value: calls for m, calls in self._calls.items() if m.is_imaging}
        """The calls of each imaging modality, by its name."""

    @cached_property
    def imaging_calls(self) -> Floats:
        return np.fmax.reduce([self._unassessed, *self.scans.values()])

    @cached_property
    def all_calls(self) -> Floats:
        """The merged calls of every modality."""
        return np.fmax.reduce([self._unassessed, *self._calls.values()])

    def encode_sublevel_imaging(self, index: int) -> Floats | None:
        """Return the imaging calls `[side, sublevel, 1]` of the level at `index`.

        Returns None if its sublevels share one contour.
        """
        levels = [row[index] for row in self.levels_by_side]
        if not has_sublevel_contours(levels[0].name):
            return None
        scans = [modality for modality in self._calls if modality.is_imaging]
        calls = [[self._encode_sublevels(m, level) for level in levels] for m in scans]
        return np.fmax.reduce([np.full((len(levels), 2), np.nan), *np.array(calls)])[..., None]

    def compute_direct_likelihoods(self, split_levels: Collection[str]) -> Floats:
        """Return P(non-imaging findings | state) as `[state, side, level]`.

        The states are healthy, followed by the three `PATTERNS`. Findings apply to single sublevels
        only in `split_levels`.
        """
        likelihoods = np.ones((len(_STATES), *self._unassessed.shape[:2]))
        direct_modalities = [modality for modality in self._calls if not modality.is_imaging]
        for side, row in enumerate(self.levels_by_side):
            for index, level in enumerate(row):
                is_split = level.name in split_levels and has_sublevel_contours(level.name)
                for modality in direct_modalities:
                    calls: Sequence[float] = [self._calls[modality][side, index, 0]]
                    if is_split and not self._has_positive_extension(modality, level):
                        calls = self._encode_sublevels(modality, level)
                    likelihoods[:, side, index] *= _compute_state_likelihoods(
                        PUBLISHED_ACCURACY[modality.value], calls
                    )
                for extra in self._findings.extras:
                    if extra.level not in self._get_source_contours(level):
                        continue
                    # A negative node count is the yield of the whole level.
                    calls = [float(extra.positive)]
                    if is_split and extra.positive and extra.level in level.contours:
                        calls = [
                            1.0 if extra.level in k.contours else np.nan for k in level.sublevels
                        ]
                    likelihoods[:, side, index] *= _compute_state_likelihoods(
                        DiagnosticAccuracy(extra.sensitivity, extra.specificity), calls
                    )
        return likelihoods

    def _get_status(self, modality: Modality, contour: Level) -> Status:
        return self._statuses.get((modality, contour), Status.NOT_ASSESSED)

    def _has_positive_extension(self, modality: Modality, level: ModelLevel) -> bool:
        return Status.POSITIVE in (self._get_status(modality, c) for c in level.extension_contours)

    def _get_source_contours(self, level: ModelLevel) -> frozenset[Level]:
        """Return the contours whose findings apply to `level`; midline contours are ipsilateral."""
        sources = level.contours | level.extension_contours
        if level.side is None or self._tumour.is_ipsilateral(level.side):
            return sources
        return frozenset(source for source in sources if source.side is not None)

    def _encode_call(self, modality: Modality, level: ModelLevel) -> float:
        """Return the call of `level`: negative only if all of its primary contours are."""
        statuses = {c: self._get_status(modality, c) for c in self._get_source_contours(level)}
        status = merge_statuses(statuses.values())
        is_partial = any(statuses.get(c) is Status.NOT_ASSESSED for c in level.contours)
        return np.nan if status is Status.NEGATIVE and is_partial else _CALLS[status]

    def _encode_sublevels(self, modality: Modality, level: ModelLevel) -> list[float]:
        """Return the calls of the sublevels of `level`; a negative Ia applies to both sides."""
        sources = self._get_source_contours(level)
        contours = [contour for sublevel in level.sublevels for contour in sublevel.contours]
        statuses = [self._get_status(modality, contour) for contour in contours]
        return [
            _CALLS[status] if contour in sources or status is Status.NEGATIVE else np.nan
            for contour, status in zip(contours, statuses, strict=True)
        ]


def _compute_state_likelihoods(accuracy: DiagnosticAccuracy, calls: Sequence[float]) -> Floats:
    """Return P(`calls` | state), for one call of the whole level or one per sublevel.

    An equivocal call is no evidence.
    """
    definite = np.where(np.equal(calls, _CALLS[Status.EQUIVOCAL]), np.nan, calls)
    states = _STATES if len(calls) == 2 else _STATES.max(axis=1, keepdims=True)
    return accuracy.compute_likelihoods(definite)[states, np.arange(len(calls))].prod(axis=1)
