"""A patient cohort with per-level findings, as arrays whose last axis is the patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lymphplanner.anatomy.tumour import Site, SiteGroup
from lymphplanner.risk.accuracy import PUBLISHED_ACCURACY, DiagnosticAccuracy
from lymphplanner.risk.covariates import Covariate, evaluate_covariates
from lymphplanner.risk.spread import LEVELS, Booleans, Floats, Integers, SpreadModel
from lymphplanner.risk.sublevels import SPLIT_LEVELS

Strings = NDArray[np.str_]

RECORDED = "recorded"
"""A source that mixes clinical and surgical findings: used to fit spread, but not as imaging."""
SOURCES: dict[str, DiagnosticAccuracy] = {
    **PUBLISHED_ACCURACY,
    RECORDED: PUBLISHED_ACCURACY["imaging"],
}
NOT_IMAGING = ("FNA", "pathology", RECORDED)


def get_pooling_group(site: Site) -> str:
    """Return the name of the group within which `site` shares parameters.

    The glottis is a separate group because of its sparse lymphatic drainage.
    """
    return site.name if site.code == "C32.0" or site.group is SiteGroup.OTHER else site.group.value


@dataclass(frozen=True)
class CohortFile:
    name: str
    sha256: str
    patients: int
    series: tuple[str, ...]
    """The lyDATA cohorts among its patients, whose licence then applies."""


@dataclass(frozen=True, eq=False)
class Cohort:
    sites: tuple[Site, ...]
    t_category: Integers
    midline: Integers
    """Values of `Midline`."""
    centre: Strings
    calls: Mapping[str, Floats]
    """By source (a key of `SOURCES`), `[side, level, patient]`: 1, 0, or NaN if not assessed."""
    files: tuple[CohortFile, ...] = ()
    notes: tuple[str, ...] = ()
    """Assumptions, corrections and exclusions made while parsing."""
    sublevel_calls: Mapping[str, Floats] = field(default_factory=dict)
    """By source, `[side, level, sublevel, patient]` for `SPLIT_LEVELS`."""
    covariate_inputs: Mapping[Covariate, Floats] = field(default_factory=dict)
    """The value per patient that each covariate is derived from; NaN if unknown."""

    def __len__(self) -> int:
        return len(self.sites)

    @staticmethod
    def from_cohorts(parts: Sequence[Cohort]) -> Cohort:
        """Concatenate the cohorts in `parts` along the patient axis."""
        sources = [source for source in SOURCES if any(source in part.calls for part in parts)]
        return Cohort(
            tuple(site for part in parts for site in part.sites),
            np.concatenate([part.t_category for part in parts]),
            np.concatenate([part.midline for part in parts]),
            np.concatenate([part.centre for part in parts]),
            {s: np.concatenate([part.get_calls(s) for part in parts], axis=2) for s in sources},
            tuple(file for part in parts for file in part.files),
            tuple(note for part in parts for note in part.notes),
            {s: np.concatenate([p.get_sublevel_calls(s) for p in parts], axis=3) for s in sources},
            {
                each: np.concatenate(
                    [part.covariate_inputs.get(each, np.full(len(part), np.nan)) for part in parts]
                )
                for each in Covariate
            },
        )

    def select_patients(self, patient_mask: Booleans) -> Cohort:
        """Return the cohort of the patients for which `patient_mask` is true."""
        return replace(
            self,
            sites=tuple(site for site, keep in zip(self.sites, patient_mask, strict=True) if keep),
            t_category=self.t_category[patient_mask],
            midline=self.midline[patient_mask],
            centre=self.centre[patient_mask],
            calls={source: calls[..., patient_mask] for source, calls in self.calls.items()},
            sublevel_calls={
                s: calls[..., patient_mask] for s, calls in self.sublevel_calls.items()
            },
            covariate_inputs={c: each[patient_mask] for c, each in self.covariate_inputs.items()},
        )

    @cached_property
    def subsite(self) -> Strings:
        return np.array([site.subsite for site in self.sites], dtype=str)

    @cached_property
    def pooling_group(self) -> Strings:
        return np.array([get_pooling_group(site) for site in self.sites], dtype=str)

    @cached_property
    def site_group(self) -> Strings:
        return np.array([site.group.value for site in self.sites], dtype=str)

    def get_calls(self, name: str) -> Floats:
        """Return the calls `[side, level, patient]` of the source `name`; NaN if it is absent."""
        calls = self.calls.get(name)
        return np.full((2, len(LEVELS), len(self)), np.nan) if calls is None else calls

    @cached_property
    def imaging_calls(self) -> Floats:
        """The merged imaging calls `[side, level, patient]`: positive if any modality is."""
        scans = [calls for name, calls in self.calls.items() if name not in NOT_IMAGING]
        return np.fmax.reduce([self.get_calls("imaging"), *scans])

    def get_sublevel_calls(self, name: str) -> Floats:
        """Return `[side, level, sublevel, patient]` of the source `name`; NaN if it is absent."""
        calls = self.sublevel_calls.get(name)
        return np.full((2, len(SPLIT_LEVELS), 2, len(self)), np.nan) if calls is None else calls

    @cached_property
    def imaging_sublevel_calls(self) -> Floats:
        """The merged imaging calls `[side, level, sublevel, patient]` for `SPLIT_LEVELS`."""
        scans = [calls for name, calls in self.sublevel_calls.items() if name not in NOT_IMAGING]
        return np.fmax.reduce([self.get_sublevel_calls("imaging"), *scans])

    def evaluate_covariates(self, covariates: Sequence[Covariate]) -> Floats:
        """Return the indicators `[covariate, patient]` of `covariates`."""
        return evaluate_covariates(
            covariates,
            self.covariate_inputs,
            site_group=self.site_group,
            midline=self.midline,
            imaging=self.imaging_calls,
        )

    @property
    def pathology_calls(self) -> Floats:
        return self.get_calls("pathology")

    @cached_property
    def consensus_calls(self) -> Floats:
        """The maximum-likelihood state per level under published accuracy; pathology overrides."""
        healthy, involved = self.compute_state_likelihoods(states=2)
        assessed = np.any([calls == calls for calls in self.calls.values()], axis=0)
        return np.where(assessed, involved > healthy, np.nan)

    def compute_state_likelihoods(self, states: int) -> Floats:
        """Return P(calls | state) as `[states, side, level, patient]`, with independent sources."""
        likelihoods = [
            SOURCES[name].compute_state_likelihoods(calls, states)
            for name, calls in self.calls.items()
        ]
        return np.prod(likelihoods, axis=0)

    @cached_property
    def evaluable_mask(self) -> Booleans:
        """Mask `[side, level, patient]` of the dissected imaging-negative levels, excluding VII."""
        counted = np.array([name != "VII" for name in LEVELS])[:, None]
        return (self.imaging_calls == 0) & ~np.isnan(self.pathology_calls) & counted


def select_model_levels(model: SpreadModel, values: np.ndarray) -> np.ndarray:
    """Return the sides and levels of `values[side, level, ...]` that `model` includes."""
    return values[: model.side_count, [LEVELS.index(name) for name in model.graph.levels]]
